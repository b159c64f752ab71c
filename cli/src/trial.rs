//! Pods that are sent only to see what the cluster makes of them.

use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::cluster::{ApiError, Cluster, core_path, segment};
use sidekey_injector::keys;
use sidekey_injector::pod::{self, items};
use sidekey_injector::sidecar::AGENT;

/// The fields that decide where a pod may run, and what it can pull and resolve there.
pub const PLACEMENT: [&str; 7] =
    ["nodeSelector", "tolerations", "imagePullSecrets", "priorityClassName", "hostAliases", "dnsPolicy", "dnsConfig"];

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
    let ask = async |mode: &str| {
        // Google is the one cloud that a pod can name by itself, whatever the installation's settings.
        let provider = "projects/0/locations/global/workloadIdentityPools/trial/providers/trial";
        let annotations = json!({ keys::GCP_PROVIDER: provider, "sidekey.dev/mode": mode });
        ask_about(cluster, namespace, &json!({ "metadata": { "annotations": annotations } })).await
    };
    match ask("env").await {
        // Policy refused it. Only the webhook objects to a bad mode, and it is asked before most policy is.
        Webhook::Unknown(refused) if matches!(ask("trial").await, Webhook::Answered(_)) => Webhook::Answered(refused),
        answer => answer,
    }
}

/// What the webhook makes of a pod with this one's identity, in whichever of a few sizes the namespace admits.
pub async fn ask_about(cluster: &Cluster, namespace: &str, like: &Value) -> Webhook {
    let size = |cpu: [&str; 2], memory: [&str; 2]| json!({ "requests": { "cpu": cpu[0], "memory": memory[0] }, "limits": { "cpu": cpu[1], "memory": memory[1] } });
    let mut answer = Webhook::NotCalled;
    for resources in [size(["1m", "2m"], ["1Mi", "2Mi"]), json!({}), size(["250m"; 2], ["256Mi"; 2])] {
        let (own, mut container) = (&like["spec"]["containers"][0], harmless(resources));
        json_patch::merge(&mut container, &json!({ "env": own["env"], "envFrom": own["envFrom"] }));
        let mut spec = json!({ "serviceAccountName": pod::service_account(like), "containers": [container] });
        PLACEMENT.iter().for_each(|field| spec[field] = like["spec"][field].clone());
        let labels = json!({ keys::INJECT_LABEL: "true" });
        let metadata = json!({ "generateName": "sidekey-trial-", "labels": labels, "annotations": like["metadata"]["annotations"] });
        answer = match create(cluster, namespace, &json!({ "metadata": metadata, "spec": spec }), true).await {
            Ok(pod) if pod::container(&pod, AGENT).is_some() => return Webhook::Injected(pod),
            Ok(_) => return Webhook::NotCalled,
            Err(cause) if cause.message.contains(".sidekey.dev\" denied") => Webhook::Answered(cause),
            Err(cause) if cause.message.contains(".sidekey.dev\": failed to call") => {
                return Webhook::Unreachable(cause.message);
            }
            Err(_) if matches!(answer, Webhook::Answered(_)) => answer,
            Err(cause) => Webhook::Unknown(cause),
        };
    }
    answer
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
