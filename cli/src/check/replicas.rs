//! A workload's running pods.

use serde::Deserialize;
use serde_json::{Value, json};
use sidekey_injector::settings::Selector;
use sidekey_injector::sidecar::AGENT;
use sidekey_injector::{Facts, Settings, inject, pod};

use crate::federation;

const IDENTITY_VARIABLES: [&str; 4] =
    ["AZURE_CLIENT_ID", "AWS_ROLE_ARN", "GCP_WORKLOAD_IDENTITY_PROVIDER", "GCP_SERVICE_ACCOUNT"];

pub struct Replicas<'a> {
    pub wanted: u64,
    running: Vec<&'a Value>,
}

impl<'a> Replicas<'a> {
    pub fn of(workload: &Value, pods: &'a [Value]) -> Self {
        let counts = [
            "/spec/replicas",
            "/spec/parallelism",
            "/spec/jobTemplate/spec/parallelism",
            "/status/desiredNumberScheduled",
        ];
        let selector = Selector::deserialize(&workload["spec"]["selector"]).ok();
        let own = |pod: &&Value| {
            selector.as_ref().map_or(pod["metadata"]["uid"] == workload["metadata"]["uid"], |it| {
                it.matches(&pod["metadata"]["labels"])
            })
        };
        Self {
            wanted: counts.iter().find_map(|pointer| workload.pointer(pointer)?.as_u64()).unwrap_or(1),
            running: pods.iter().filter(own).collect(),
        }
    }

    /// How many run without a sidecar, and how many with one.
    pub fn counts(&self) -> (u32, u32) {
        let injected = self.running.iter().filter(|it| pod::container(it, AGENT).is_some()).count();
        ((self.running.len() - injected) as u32, injected as u32)
    }

    pub fn all_exist(&self) -> bool {
        self.running.len() as u64 >= self.wanted
    }

    /// A pod that was injected before its service account got its present identity, and the variable that shows it.
    pub fn outdated(&self, facts: &Facts, settings: &Settings) -> Option<(&'a str, &'static str)> {
        let comparable = |it: &&&Value| {
            pod::service_account(it) == pod::name(&facts.service_account)
                && it["metadata"]["deletionTimestamp"].is_null()
                && federation::is_injected(it)
        };
        let (service_account, namespace) = (facts.service_account.clone(), facts.namespace.clone());
        let without_policy = Facts { service_account, namespace, ..Facts::default() };
        self.running.iter().filter(comparable).find_map(|running| {
            let mut today = json!({ "metadata": running["metadata"], "spec": { "containers": [{ "name": "app" }] } });
            let patch = inject(&today, &without_policy, settings).ok()?.patch;
            json_patch::patch(&mut today, &patch).ok()?;
            let differs = |name: &&str| match (variable(&today, name), variable(running, name)) {
                (Some(wanted), Some(has)) => {
                    // With no agent, the value may be the app's own choice.
                    wanted["value"] != has["value"] && pod::container(running, AGENT).is_some()
                }
                (wanted, _) => wanted.is_some(),
            };
            Some((pod::name(running), IDENTITY_VARIABLES.into_iter().find(differs)?))
        })
    }
}

/// The agent's, or with no agent, an app's.
fn variable<'a>(pod: &'a Value, name: &str) -> Option<&'a Value> {
    match pod::container(pod, AGENT) {
        Some(agent) => pod::variable(agent, name),
        None => pod::containers(pod).find_map(|it| pod::variable(it, name)),
    }
}
