//! What admission gives a pod from its RuntimeClass and the default PriorityClass. The webhook is sent a pod that has
//! it already; a manifest or a template does not, and quotas count it all the same.

use std::collections::BTreeMap;

use serde_json::Value;
use sidekey_injector::cluster::Cluster;
use sidekey_injector::pod::{self, items};

#[derive(Default)]
pub struct Classes {
    runtime: Known,
    priority: Known,
}

/// The objects of one kind.
#[derive(Default)]
struct Known {
    by_name: BTreeMap<String, Value>,
    /// Why the cluster's are not among them.
    unread: Option<String>,
}

impl From<Result<Vec<Value>, String>> for Known {
    fn from(listed: Result<Vec<Value>, String>) -> Self {
        let unread = listed.as_ref().err().cloned();
        Self { by_name: listed.into_iter().flatten().map(|it| (pod::name(&it).to_owned(), it)).collect(), unread }
    }
}

impl Classes {
    /// A failure is kept until a pod needs what could not be read.
    pub async fn read(cluster: &Cluster) -> Self {
        let list = async |path| Known::from(cluster.list(path).await.map_err(|cause| cause.message));
        let (runtime, priority) = tokio::join!(
            list("/apis/node.k8s.io/v1/runtimeclasses"),
            list("/apis/scheduling.k8s.io/v1/priorityclasses")
        );
        Self { runtime, priority }
    }

    pub fn unread(why: &str) -> Self {
        Self { runtime: Err(why.to_owned()).into(), priority: Err(why.to_owned()).into() }
    }

    /// Replaces the class of that name. Other kinds are ignored.
    pub fn learn(&mut self, kind: &str, object: &Value) {
        let known = match kind {
            "RuntimeClass" => &mut self.runtime,
            "PriorityClass" => &mut self.priority,
            _ => return,
        };
        known.by_name.insert(pod::name(object).into(), object.clone());
    }

    /// The pod as the webhook would be sent it, and what is unknown of that, where it matters to one of `quotas`.
    /// The injector's patch touches neither field, so it also fits the original.
    pub fn fill_in(&self, pod: &Value, quotas: &[Value]) -> (Value, Vec<String>) {
        let (mut pod, mut gaps) = (pod.clone(), Vec::new());
        let Some(spec) = pod.get_mut("spec").filter(|it| it.is_object()) else { return (pod, gaps) };
        let named = |field: &str| spec[field].as_str().filter(|name| !name.is_empty()).map(str::to_owned);
        let (runtime, priority) = (named("runtimeClassName"), named("priorityClassName"));

        if let Some(name) = runtime {
            if let Some(class) = self.runtime.by_name.get(&name) {
                spec["overhead"] = class["overhead"]["podFixed"].clone();
            } else if let (Some(why), false) = (&self.runtime.unread, quotas.is_empty()) {
                gaps.push(format!("the overhead of RuntimeClass {name:?} is unknown, and quotas count it: {why}"));
            }
        }
        if priority.is_none() {
            // Should two be marked, Kubernetes takes the lower.
            let defaults = self.priority.by_name.values().filter(|it| it["globalDefault"] == true);
            if let Some(class) = defaults.min_by_key(|it| it["value"].as_i64()) {
                spec["priorityClassName"] = pod::name(class).into();
            } else if let (Some(why), Some(quota)) = (&self.priority.unread, quotas.iter().find(|it| by_priority(it))) {
                let quota = pod::name(quota);
                gaps.push(format!(
                    "the default PriorityClass is unknown, and ResourceQuota {quota} is scoped on it: {why}"
                ));
            }
        }
        (pod, gaps)
    }
}

fn by_priority(quota: &Value) -> bool {
    let selected = items(&quota["spec"]["scopeSelector"]["matchExpressions"]).map(|it| &it["scopeName"]);
    items(&quota["spec"]["scopes"]).chain(selected).any(|scope| scope == "PriorityClass")
}
