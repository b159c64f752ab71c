//! Finds the sidekey that runs in a cluster, however it was installed.

use anyhow::{Context, Result};
use serde_json::Value;
use sidekey_injector::cluster::{ApiError, Cluster, REGISTRATIONS, segment};
use sidekey_injector::{Settings, keys, pod};

use crate::manifest;

pub const NAME: &str = "sidekey";
/// On the webhook's pod template, from where the downward API hands it over as a file.
pub const SETTINGS_ANNOTATION: &str = "sidekey.dev/settings";

pub async fn registration(cluster: &Cluster) -> Result<Option<Value>, ApiError> {
    cluster.get(&format!("{REGISTRATIONS}/{NAME}")).await
}

pub fn namespace_of(registration: &Value) -> Option<&str> {
    registration["webhooks"][0]["clientConfig"]["service"]["namespace"].as_str()
}

pub fn deployment_path(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{}/deployments/{NAME}", segment(namespace))
}

/// `None` if sidekey is not installed.
pub async fn settings(cluster: &Cluster) -> Result<Option<Settings>> {
    let Some(registration) = registration(cluster).await? else { return Ok(None) };
    let deployment =
        cluster.get(&deployment_path(namespace_of(&registration).unwrap_or_default())).await?.unwrap_or_default();
    let text = deployment["spec"]["template"]["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str();
    text.map(|text| settings_from(&manifest::parse_one(text)?)).transpose()
}

pub fn settings_from(values: &Value) -> Result<Settings> {
    serde_json::from_value(Settings::part_of(values)).context("bad settings")
}

/// Another webhook that gives pods a cloud identity.
pub struct Rival {
    name: String,
    pub is_azure: bool,
}

impl Rival {
    pub fn describe(&self) -> String {
        if self.is_azure {
            format!(
                "Azure's own webhook ({}) is active and acts on the same label; remove it, or set azureLabel=false",
                self.name
            )
        } else {
            format!(
                "EKS's webhook ({}) routes apps round sidekey if their service account has {}; use {}",
                self.name,
                keys::EKS_ROLE,
                keys::AWS_ROLE
            )
        }
    }
}

pub async fn rivals(cluster: &Cluster) -> Result<Vec<Rival>, ApiError> {
    let rival = |registration: &Value| {
        let has = |part: &str| {
            pod::items(&registration["webhooks"]).any(|it| it["name"].as_str().is_some_and(|name| name.contains(part)))
        };
        let is_azure = has("azure-workload-identity");
        (is_azure || has("iam-for-pods") || has("pod-identity-webhook"))
            .then(|| Rival { name: pod::name(registration).into(), is_azure })
    };
    Ok(cluster.list(REGISTRATIONS).await?.iter().filter_map(rival).collect())
}
