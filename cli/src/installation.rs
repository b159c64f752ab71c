//! Finds the sidekey that runs in a cluster, however it was installed.

use anyhow::{Context, Result};
use serde_json::Value;
use sidekey_injector::Settings;
use sidekey_injector::cluster::{ApiError, Cluster, segment};

use crate::manifest;

pub const NAME: &str = "sidekey";
pub const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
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

/// The installed settings, if there are any and the user may read them.
pub async fn settings(cluster: &Cluster) -> Option<Settings> {
    let registration = registration(cluster).await.ok()??;
    let deployment = cluster.get(&deployment_path(namespace_of(&registration)?)).await.ok()??;
    let text = deployment["spec"]["template"]["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str()?;
    settings_from(&manifest::parse_one(text).ok()?).ok()
}

pub fn settings_from(values: &Value) -> Result<Settings> {
    serde_json::from_value(Settings::part_of(values)).context("bad settings")
}
