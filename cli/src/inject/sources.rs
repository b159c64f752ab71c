//! Where `inject` gets its facts: the input first, since it is about to be applied, and then the cluster.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use sidekey_injector::cluster::Cluster;
use sidekey_injector::{Facts, pod};

use super::Arguments;
use crate::classes::Classes;
use crate::manifest::{Document, workload};

type ByName = BTreeMap<String, Value>;

pub struct Sources {
    default_namespace: String,
    /// By kind and namespace.
    input: HashMap<(String, String), ByName>,
    cluster: Reach,
    kubernetes_minor: Option<u32>,
    policies: HashMap<String, Facts>,
    pub classes: Classes,
}

enum Reach {
    Connected(Cluster),
    Offline,
    Failed(String),
}

impl Sources {
    pub async fn new(
        documents: &[Document],
        default_namespace: String,
        cluster: Option<Cluster>,
        arguments: &Arguments,
    ) -> Self {
        let (cluster, minor) = match cluster {
            Some(cluster) => match cluster.kubernetes_minor().await {
                Ok(minor) => (Reach::Connected(cluster), minor),
                Err(cause) => (Reach::Failed(cause.message), None),
            },
            None if arguments.offline => (Reach::Offline, None),
            None => (Reach::Failed("no cluster is configured".into()), None),
        };
        let kubernetes_minor = arguments.kubernetes_version.or(minor);
        let classes = match &cluster {
            Reach::Connected(cluster) => Classes::read(cluster).await,
            Reach::Offline | Reach::Failed(_) => Classes::unread("it is not in the input"),
        };
        let (input, policies) = (HashMap::new(), HashMap::new());
        let mut sources = Self { default_namespace, input, cluster, kubernetes_minor, policies, classes };
        for Document { value, .. } in documents {
            for workload::Located { pointer, kind } in workload::objects(value) {
                let Some(object) = value.pointer(&pointer) else { continue };
                let namespace = match kind.as_str() {
                    "Namespace" => pod::name(object).into(),
                    "ServiceAccount" | "LimitRange" | "ResourceQuota" => sources.namespace_of(object),
                    other => {
                        sources.classes.learn(other, object);
                        continue;
                    }
                };
                sources.input.entry((kind, namespace)).or_default().insert(pod::name(object).into(), object.clone());
            }
        }
        sources
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        if let Reach::Connected(cluster) = &self.cluster { Some(cluster) } else { None }
    }

    fn namespace_of(&self, object: &Value) -> String {
        object["metadata"]["namespace"]
            .as_str()
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.default_namespace)
            .to_owned()
    }

    pub async fn facts(&mut self, workload: &Value, account: &str) -> Result<Facts> {
        let namespace = self.namespace_of(workload);
        if let (Reach::Connected(cluster), false) = (&self.cluster, self.policies.contains_key(&namespace)) {
            self.policies.insert(namespace.clone(), cluster.policy(&namespace).await);
        }
        let mut facts = self.policies.get(&namespace).cloned().unwrap_or_default();
        facts.kubernetes_minor = self.kubernetes_minor;
        let given = |kind: &str| self.input.get(&(kind.to_owned(), namespace.clone()));
        overlay(&mut facts.limit_ranges, given("LimitRange"));
        overlay(&mut facts.quotas, given("ResourceQuota"));

        let given_namespace = given("Namespace").and_then(|all| all.get(&namespace));
        let given_account = given("ServiceAccount").and_then(|all| all.get(account));
        if let Some(cluster) = self.cluster() {
            let live = cluster
                .service_account(&namespace, account)
                .await
                .or_else(|cause| given_account.map(|_| None).ok_or(cause));
            facts.service_account =
                live.context("add the service account to the input, or use --offline")?.unwrap_or_default();
        }
        // `kubectl apply` keeps the labels and annotations that a manifest does not mention.
        given_namespace.iter().for_each(|given| json_patch::merge(&mut facts.namespace, given));
        given_account.iter().for_each(|given| json_patch::merge(&mut facts.service_account, given));
        // A new namespace will get an empty default service account; an unreadable one has its warning already.
        let account_missing = facts.service_account.is_null() && !(account == "default" && given_namespace.is_some());
        let namespace_missing = facts.namespace.is_null() && facts.gaps.is_empty();
        for (missing, what) in [
            (account_missing, format!("service account {account:?} of namespace {namespace:?}")),
            (namespace_missing, format!("namespace {namespace:?}")),
        ] {
            match (&self.cluster, missing) {
                (_, false) => {}
                (Reach::Offline, _) => {
                    facts.gaps.push(format!("{what} is not in the input, so what it says of sidekey is unknown"))
                }
                (Reach::Connected(_), _) => {
                    bail!("{what} is neither in the input nor in the cluster; add it, check -n, or use --offline")
                }
                (Reach::Failed(why), _) => bail!("{what} is not in the input, and {why}; add it, or use --offline"),
            }
        }
        if let Reach::Failed(why) = &self.cluster {
            facts.gaps.push(format!(
                "only the input's LimitRanges and quotas are known, since {why}; --offline says that this is meant"
            ));
        }
        Ok(facts)
    }
}

/// The input's objects replace the cluster's of the same name, but what a quota has spent stays spent.
fn overlay(objects: &mut Vec<Value>, given: Option<&ByName>) {
    for (name, object) in given.into_iter().flatten() {
        match objects.iter_mut().find(|it| pod::name(it) == name) {
            Some(existing) => existing["spec"] = object["spec"].clone(),
            None => objects.push(object.clone()),
        }
    }
}
