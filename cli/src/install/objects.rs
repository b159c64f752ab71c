//! Where an object lives in the API.

use anyhow::{Context, Result};
use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::cluster::{ApiError, Cluster, segment};
use sidekey_injector::pod;

use crate::note;

pub fn api_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" })
}

/// Every kind that we install has a regular plural.
pub fn path(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
    let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    let namespace =
        object["metadata"]["namespace"].as_str().map(|it| format!("/namespaces/{}", segment(it))).unwrap_or_default();
    format!(
        "{}{namespace}/{plural}/{}",
        api_path(object["apiVersion"].as_str().unwrap_or_default()),
        segment(pod::name(object))
    )
}

/// Such as `deployments/sidekey`.
pub fn title(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(index, _)| &path[index + 1..])
}

pub async fn kind_is_served(cluster: &Cluster, object: &Value) -> Result<bool> {
    let api = cluster.get(&api_path(object["apiVersion"].as_str().unwrap_or_default())).await?.unwrap_or_default();
    Ok(pod::items(&api["resources"]).any(|it| it["kind"] == object["kind"]))
}

/// What is gone already is fine. An object stays until what it owns has gone, so waiting for it waits for those too.
pub async fn delete(cluster: &Cluster, path: &str) -> Result<()> {
    let policy = if path.contains("/deployments/") { "Foreground" } else { "Background" };
    match cluster.call(Method::DELETE, path, Some(("application/json", &json!({ "propagationPolicy": policy })))).await
    {
        Err(ApiError { status: 404, .. }) => Ok(()),
        result => {
            result.map(|_| note!("removed {}", title(path))).with_context(|| format!("cannot remove {}", title(path)))
        }
    }
}
