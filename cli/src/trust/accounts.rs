//! The Kubernetes side: the issuer, each account's audiences, and the annotations that name its identities.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::cluster::{Cluster, core_path, segment};
use sidekey_injector::pod::{self, entries};
use sidekey_injector::{Facts, Settings, inject, keys};

use super::file::{Account, File, is_issuer};
use super::{Goal, Plan};
use crate::{federation, installation};

/// One object for each account, in the file's order.
pub type Annotations = Vec<Value>;

pub struct Accounts<'a> {
    pub file: &'a File,
    pub issuer: String,
    pub settings: Settings,
    pub each: Vec<Resolved<'a>>,
    cluster: Option<Cluster>,
}

pub struct Resolved<'a> {
    pub account: &'a Account,
    /// By cloud.
    pub audiences: BTreeMap<&'static str, String>,
    pub aws_session_seconds: Option<u32>,
    live: Option<Value>,
}

impl<'a> Accounts<'a> {
    pub async fn resolve(file: &'a File, cluster: Option<Cluster>) -> Result<Self> {
        let issuer = issuer(file, cluster.as_ref()).await?;
        let mut settings = Settings::default();
        if let Some(cluster) = &cluster {
            let installed = installation::settings(cluster).await;
            settings = installed.context("cannot read the installation's settings, which decide the audiences; get that right, or use --offline")?.unwrap_or_default();
        }
        settings.cloud = file.azure_cloud.unwrap_or(settings.cloud);
        let mut each = Vec::new();
        for account in &file.service_accounts {
            let (mut live, mut namespace) = (None, Value::Null);
            if let Some(cluster) = &cluster {
                live = cluster.service_account(&account.namespace, &account.name).await?;
                namespace = cluster.namespace(&account.namespace).await?.unwrap_or_default();
            }
            let pod = injected_pod(account, live.as_ref(), namespace, &settings).with_context(|| account.subject())?;
            let audiences = federation::CLOUDS
                .into_iter()
                .filter_map(|cloud| Some((cloud, federation::audience(&pod, cloud)?.to_owned())));
            let duration = pod::containers(&pod)
                .find_map(|it| pod::variable(it, "AWS_ROLE_SESSION_DURATION")?["value"].as_str()?.parse().ok());
            each.push(Resolved { account, audiences: audiences.collect(), aws_session_seconds: duration, live });
        }
        Ok(Self { file, issuer, settings, each, cluster })
    }

    /// The clouds add what only they know: a role's ARN, and an identity's client ID and tenant.
    pub fn annotations_from_file(&self) -> Annotations {
        self.each.iter().map(|it| from_file(it.account)).collect()
    }

    /// With no cluster, returns the service accounts for the user to apply.
    pub fn plan<'p>(&'p self, annotations: Annotations, goal: Goal, plan: &mut Plan<'p>) -> Vec<Value> {
        let mut to_print = Vec::new();
        for (Resolved { account, live, .. }, wanted) in self.each.iter().zip(annotations) {
            let changes = changes(account, live.as_ref().unwrap_or(&Value::Null), &wanted, goal);
            let metadata = json!({ "name": account.name, "namespace": account.namespace, "annotations": changes });
            let object = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata });
            let Some(cluster) = &self.cluster else {
                to_print.push(object);
                continue;
            };
            let (path, title) = (
                core_path(&account.namespace, "serviceaccounts"),
                format!("service account {}/{}", account.namespace, account.name),
            );
            if live.is_none() && goal == Goal::Present {
                plan.add(format!("+ {title}"), async move {
                    Ok(cluster.call(Method::POST, &path, Some(("application/json", &object))).await.map(drop)?)
                });
            } else if changes != json!({}) {
                let (path, text) =
                    (format!("{path}/{}", segment(&account.name)), format!("~ {title}: annotations {changes}"));
                plan.add(text, async move {
                    Ok(cluster.merge(&path, &json!({ "metadata": { "annotations": changes } })).await.map(drop)?)
                });
            }
        }
        to_print
    }
}

async fn issuer(file: &File, cluster: Option<&Cluster>) -> Result<String> {
    let published = match cluster {
        Some(cluster) => federation::published_issuer(cluster).await,
        None => Ok(None),
    };
    let issuer = match (file.issuer.clone(), published) {
        (Some(stated), Ok(Some(real))) if stated != real => {
            bail!(
                "the file's issuer is {stated}, but the cluster's tokens say {real}; correct the file, or use another context or --offline"
            )
        }
        (Some(stated), Ok(_)) => stated,
        (Some(stated), Err(cause)) if cause.status == 403 => stated,
        (None, Ok(Some(real))) => real,
        (None, Ok(None)) => bail!("no cluster gives an issuer; state `issuer` in the file"),
        (_, Err(cause)) => bail!("cannot read the cluster's issuer: {cause}; state it in the file, and use --offline"),
    };
    ensure!(
        is_issuer(&issuer),
        "the cluster's issuer, {issuer}, is not an https URL, so no cloud can trust it; see `sidekey trust issuer`"
    );
    Ok(issuer)
}

fn from_file(Account { aws, gcp, .. }: &Account) -> Value {
    let mut all = Vec::new();
    if let Some(aws) = aws {
        let duration = aws.session_duration.map(|seconds| seconds.to_string());
        all.extend([
            ("sidekey.dev/aws-region", aws.region.clone()),
            ("sidekey.dev/aws-audience", aws.audience.clone()),
            ("sidekey.dev/aws-session-duration", duration),
        ]);
    }
    if let Some(gcp) = gcp {
        all.extend([
            (keys::GCP_PROVIDER, Some(gcp.provider.clone())),
            (keys::GCP_ACCOUNT, Some(gcp.service_account.clone())),
            ("sidekey.dev/gcp-project", gcp.project.clone()),
        ]);
    }
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The annotations that `trust` wrote. The rest are someone else's, and are never removed.
fn written(live: &Value) -> BTreeSet<&str> {
    live["metadata"]["annotations"][keys::TRUST_KEYS].as_str().unwrap_or_default().split_whitespace().collect()
}

/// As a merge patch of the annotations. Another file may speak for the clouds that this account leaves out.
fn changes(account: &Account, live: &Value, wanted: &Value, goal: Goal) -> Value {
    let clouds =
        [("aws-", account.aws.is_some()), ("azure.", account.azure.is_some()), ("gcp-", account.gcp.is_some())];
    let ours = |key: &str| clouds.iter().any(|(mark, listed)| *listed && key.contains(mark));
    let (before, mut changes) = (written(live), json!({}));
    let mut after = before.clone();
    for key in before.iter().filter(|key| ours(key) && (goal == Goal::Absent || wanted[key].is_null())) {
        changes[key] = Value::Null;
        after.remove(key);
    }
    for (key, value) in
        entries(wanted).filter(|(key, value)| goal == Goal::Present && live["metadata"]["annotations"][key] != **value)
    {
        changes[key] = value.clone();
        after.insert(key);
    }
    if after != before {
        changes[keys::TRUST_KEYS] = json!((!after.is_empty()).then(|| Vec::from_iter(after).join(" ")));
    }
    changes
}

/// Asks the injector itself, about a pod of this account as it will be. The identities' names do not bear on that.
fn injected_pod(account: &Account, live: Option<&Value>, namespace: Value, settings: &Settings) -> Result<Value> {
    let mut service_account = live.cloned().unwrap_or_default();
    let role = "arn:aws:iam::000000000000:role/any";
    let placeholders = json!({ keys::AZURE_CLIENT_ID: "any", keys::AZURE_TENANT_ID: "any", keys::AWS_ROLE: role, "sidekey.dev/aws-region": null });
    for annotations in [changes(account, &service_account, &from_file(account), Goal::Present), placeholders] {
        json_patch::merge(&mut service_account, &json!({ "metadata": { "annotations": annotations } }));
    }
    let metadata = json!({ "labels": { keys::INJECT_LABEL: "true" }, "annotations": { "sidekey.dev/mode": "env" } });
    let mut pod = json!({ "metadata": metadata, "spec": { "containers": [{ "name": "app" }] } });
    let patch = inject(&pod, &Facts { service_account, namespace, ..Facts::default() }, settings)?.patch;
    json_patch::patch(&mut pod, &patch)?;
    Ok(pod)
}
