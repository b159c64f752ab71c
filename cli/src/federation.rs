//! The three things that a cloud must trust: issuer, subject and audience.

use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::clouds::token_volume_name;
use sidekey_injector::cluster::{ApiError, Cluster, core_path, segment};
use sidekey_injector::pod::items;

pub const CLOUDS: [&str; 3] = ["azure", "aws", "gcp"];

/// Read from a pod that has been injected, so that it cannot differ from what the injector does.
pub fn audience<'a>(injected: &'a Value, cloud: &str) -> Option<&'a str> {
    let volume = items(&injected["spec"]["volumes"]).find(|it| it["name"] == token_volume_name(cloud))?;
    volume["projected"]["sources"][0]["serviceAccountToken"]["audience"].as_str()
}

pub fn is_injected(pod: &Value) -> bool {
    CLOUDS.iter().any(|cloud| audience(pod, cloud).is_some())
}

pub async fn published_issuer(cluster: &Cluster) -> Result<Option<String>, ApiError> {
    Ok(cluster.get("/.well-known/openid-configuration").await?.and_then(|it| it["issuer"].as_str().map(str::to_owned)))
}

/// For a user who may not read the discovery document. The token is for an audience that nothing accepts.
pub async fn issuer_in_a_token(cluster: &Cluster, namespace: &str, account: &str) -> Result<Option<String>, ApiError> {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    let path = format!("{}/{}/token", core_path(namespace, "serviceaccounts"), segment(account));
    let request = json!({ "spec": { "audiences": ["sidekey-check"], "expirationSeconds": 600 } });
    let answer = cluster.call(Method::POST, &path, Some(("application/json", &request))).await?;
    let claims = answer["status"]["token"]
        .as_str()
        .and_then(|token| BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok());
    Ok(claims.and_then(|it| serde_json::from_slice::<Value>(&it).ok()?["iss"].as_str().map(str::to_owned)))
}
