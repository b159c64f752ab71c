//! `sidekey uninstall`.

use std::time::Duration;

use anyhow::Result;
use sidekey_injector::cluster::{Cluster, namespace_path, segment};
use sidekey_injector::pod::{self, items};

use super::objects;
use super::record::{self, Record};
use super::wait::{self, Deadline};
use crate::connection::Connection;
use crate::note;

/// Remove what `sidekey install` made. Pods that were injected keep working
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sidekey uninstall --timeout 2m")]
pub struct Arguments {
    /// How long to wait for everything to go
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = wait::parse_duration)]
    timeout: Duration,
}

pub async fn run(arguments: &Arguments, connection: &Connection) -> Result<()> {
    let cluster = connection.cluster().await?;
    let Some(mut record) = Record::find(&cluster, connection.namespace.as_deref()).await? else {
        note!("sidekey is not installed");
        return Ok(());
    };
    record.complete = false;
    record.save(&cluster).await?;
    let deadline = Deadline::after(arguments.timeout);
    let remove = async |path: &str| {
        objects::delete(&cluster, path).await?;
        let why = |object: serde_json::Value| match object["metadata"].get("finalizers") {
            Some(finalizers) => format!("it has the finalizers {finalizers}"),
            None => "Kubernetes is still emptying it".to_owned(),
        };
        let obstacle = async || Ok(cluster.get(path).await?.map(why));
        deadline.wait(&format!("{} to go", objects::title(path)), obstacle).await
    };
    // The registration goes first, so that no pod waits on a webhook that is leaving; then the pods, which would
    // make their Secret again. The binding goes last, since it is how a second run finds the namespace.
    let rank =
        |path: &String| ["/mutatingwebhookconfigurations/", "/deployments/"].iter().position(|it| path.contains(it));
    record.objects.sort_by_key(|path| (path == record::BINDING, rank(path).unwrap_or(usize::MAX)));
    for path in &record.objects {
        remove(path).await?;
    }
    remove(&record.path()).await?;

    let path = namespace_path(&record.namespace);
    if cluster.get(&path).await?.is_some_and(|it| it["metadata"]["annotations"][record::MADE_NAMESPACE] == "true") {
        match stranger_in(&cluster, &record.namespace)
            .await
            .unwrap_or_else(|cause| Some(format!("what cannot be listed ({cause})")))
        {
            Some(stranger) => note!("left the namespace {}, which also holds {stranger}", record.namespace),
            None => remove(&path).await?,
        }
    }
    note!("sidekey is uninstalled");
    Ok(())
}

/// An object that neither we nor Kubernetes made, and that deleting the namespace would take with it.
async fn stranger_in(cluster: &Cluster, namespace: &str) -> Result<Option<String>> {
    let groups = cluster.get("/apis").await?.unwrap_or_default();
    let versions = items(&groups["groups"]).filter_map(|group| group["preferredVersion"]["groupVersion"].as_str());
    for api in ["v1"].into_iter().chain(versions).map(objects::api_path) {
        let resources = cluster.get(&api).await?.unwrap_or_default();
        let deletable = |it: &&serde_json::Value| {
            it["namespaced"] == true && ["list", "delete"].iter().all(|verb| items(&it["verbs"]).any(|it| it == verb))
        };
        for plural in items(&resources["resources"]).filter(deletable).filter_map(|it| it["name"].as_str()) {
            for object in cluster.list(&format!("{api}/namespaces/{}/{plural}", segment(namespace))).await? {
                let built_in = matches!(
                    (plural, pod::name(&object)),
                    ("events", _)
                        | ("serviceaccounts", "default")
                        | ("configmaps", "kube-root-ca.crt")
                        | ("endpoints", "sidekey")
                );
                if !built_in && object["metadata"]["ownerReferences"].is_null() {
                    return Ok(Some(format!("{plural}/{}", pod::name(&object))));
                }
            }
        }
    }
    Ok(None)
}
