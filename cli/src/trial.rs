//! Pods that are sent only to see what the cluster makes of them.

use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::cluster::{ApiError, Cluster, core_path, segment};
use sidekey_injector::keys;
use sidekey_injector::pod::{self, items};
use sidekey_injector::sidecar::AGENT;

pub enum Webhook {
    Injected(Value),
    /// It answered, but the pod was refused.
    Answered(ApiError),
    NotCalled,
    Unreachable(String),
    Unknown(ApiError),
}

pub async fn create(cluster: &Cluster, namespace: &str, pod: &Value, dry_run: bool) -> Result<Value, ApiError> {
    let path = format!("{}{}", core_path(namespace, "pods"), if dry_run { "?dryRun=All" } else { "" });
    cluster.call(Method::POST, &path, Some(("application/json", pod))).await
}

/// What Pod Security's strictest level asks of a container.
fn harmless(resources: Value) -> Value {
    let security = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" },
    });
    json!({ "name": "trial", "image": "never-pulled", "securityContext": security, "resources": resources })
}

/// A server-side dry run, which needs no right outside the namespace.
pub async fn ask_webhook(cluster: &Cluster, namespace: &str) -> Webhook {
    let ask = async |resources: Value, mode: &str| {
        // Google is the one cloud that a pod can name by itself, whatever the installation's settings.
        let provider = "projects/0/locations/global/workloadIdentityPools/trial/providers/trial";
        let annotations = json!({ keys::GCP_PROVIDER: provider, "sidekey.dev/mode": mode });
        let metadata = json!({ "generateName": "sidekey-trial-", "labels": { keys::INJECT_LABEL: "true" }, "annotations": annotations });
        match create(
            cluster,
            namespace,
            &json!({ "metadata": metadata, "spec": { "containers": [harmless(resources)] } }),
            true,
        )
        .await
        {
            Ok(pod) if pod::container(&pod, AGENT).is_some() => Webhook::Injected(pod),
            Ok(_) => Webhook::NotCalled,
            Err(cause) if cause.message.contains(".sidekey.dev\" denied") => Webhook::Answered(cause),
            Err(cause)
                if cause.message.contains("failed calling webhook") && cause.message.contains(".sidekey.dev") =>
            {
                Webhook::Unreachable(cause.message)
            }
            Err(cause) => Webhook::Unknown(cause),
        }
    };
    let small = json!({ "requests": { "cpu": "1m", "memory": "1Mi" }, "limits": { "cpu": "2m", "memory": "2Mi" } });
    let refused = match ask(small, "env").await {
        Webhook::Unknown(refused) => refused,
        known => return known,
    };
    // Policy refused it. A LimitRange's own defaults may do; failing that, only the webhook objects to a bad mode.
    match ask(json!({}), "env").await {
        Webhook::Unknown(_) if matches!(ask(json!({}), "trial").await, Webhook::Answered(_)) => {
            Webhook::Answered(refused)
        }
        other => other,
    }
}

/// Why a pod will not start by itself, if it will not.
pub fn why_stuck(pod: &Value) -> Option<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
    let unschedulable =
        items(&pod["status"]["conditions"]).find(|it| it["reason"] == "Unschedulable").map(|it| text(&it["message"]));
    let failing = |status: &Value| {
        let waiting = &status["state"]["waiting"];
        let reason = waiting["reason"].as_str().filter(|it| !["ContainerCreating", "PodInitializing"].contains(it))?;
        let detail = status["lastState"]["terminated"]["message"]
            .as_str()
            .map_or(text(&waiting["message"]), |it| it.trim().into());
        Some(format!("{reason}: {detail}"))
    };
    let why = unschedulable.or_else(|| items(&pod["status"]["containerStatuses"]).find_map(failing))?;
    Some(format!("pod {}: {why}", pod::name(pod)))
}

/// The last lines that a pod of one container logged as JSON.
pub async fn log(cluster: &Cluster, namespace: &str, name: &str) -> Result<Vec<Value>, ApiError> {
    let path = format!("{}/{}/log?tailLines=50", core_path(namespace, "pods"), segment(name));
    let body = cluster.send(Method::GET, &path, None).await?;
    Ok(body.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
