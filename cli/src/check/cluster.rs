//! Checks of the cluster, the namespace and the webhook.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sidekey_injector::cluster::{Cluster, core_path};
use sidekey_injector::keys;
use sidekey_injector::pod::{self, Wants, entries, items};
use sidekey_injector::sidecar::{AGENT, AZURE_PROXY};
use sidekey_injector::webhook::certificates::{expiry_of, parse_pem, unix_now};

use super::Scene;
use super::findings::{Findings, Status, missing_right};
use crate::installation;
use crate::trial::{self, Webhook};

pub async fn version(cluster: &Cluster, findings: &mut Findings) -> Option<u32> {
    let minor = findings.read("kubernetes", cluster.kubernetes_minor().await)?.unwrap_or_default();
    match minor {
        32.. => findings.pass("kubernetes", format!("1.{minor}, so the agent is a native sidecar")),
        25.. => findings.add(
            Status::Warn,
            "kubernetes",
            format!(
                "1.{minor}, so the agent is a classic sidecar: init containers get no token, and a Job must end it"
            ),
            "from 1.29, once every node runs it, set sidekey.dev/native-sidecar: \"true\"",
        ),
        _ => findings.add(
            Status::Fail,
            "kubernetes",
            format!("1.{minor} is older than sidekey supports"),
            "upgrade to 1.25 or later",
        ),
    }
    Some(minor)
}

/// Whether there is any point in going on.
pub fn namespace(Scene { facts, namespace, .. }: &Scene, findings: &mut Findings) -> bool {
    facts.gaps.iter().for_each(|gap| findings.unread("policy", gap));
    match facts.pod_security() {
        Some(level) => findings.add(
            Status::Warn,
            "pod security",
            format!("{level} is enforced, so pods get env mode: SDKs work, but a hard-coded 169.254.169.254 reaches the node"),
            "none is needed unless the app hard-codes that address",
        ),
        None if !facts.namespace.is_null() => findings.pass("pod security", "the namespace allows NET_ADMIN, so pods get the redirect"),
        None if facts.gaps.is_empty() => {
            findings.add(Status::Fail, "namespace", format!("there is no namespace {namespace:?}"), "name one with -n");
            return false;
        }
        None => {}
    }
    true
}

/// Whether sidekey is registered, if that can be known.
pub async fn registration(scene: &Scene, findings: &mut Findings) -> Option<bool> {
    let Some(registration) = findings.read("certificate", installation::registration(&scene.cluster).await)? else {
        return Some(false);
    };
    let home = installation::namespace_of(&registration).unwrap_or_default();
    let decode = |value: &Value| parse_pem(&BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
    let ca_expiry = decode(&registration["webhooks"][0]["clientConfig"]["caBundle"])
        .and_then(|all| all.iter().filter_map(expiry_of).max());
    // A self-managed certificate expires with its CA. Any other is in the Secret that the pods mount.
    let deployment = scene.cluster.get(&installation::deployment_path(home)).await.ok().flatten().unwrap_or_default();
    let mounted =
        items(&deployment["spec"]["template"]["spec"]["volumes"]).find_map(|it| it["secret"]["secretName"].as_str());
    let mut expiry = ca_expiry;
    if let Some(name) = mounted {
        let Some(secret) =
            findings.read("certificate", scene.cluster.get(&format!("{}/{name}", core_path(home, "secrets"))).await)
        else {
            return Some(true);
        };
        expiry = expiry.min(secret.and_then(|it| expiry_of(decode(&it["data"]["tls.crt"])?.first()?)));
    }
    let mend = format!("renew it if you supplied it; else read `kubectl -n {home} logs deployment/sidekey`");
    match expiry.map(|expiry| (expiry - unix_now()).div_euclid(86_400)) {
        Some(days @ 7..) => findings.pass("certificate", format!("valid for {days} more days")),
        Some(days @ 0..) => {
            findings.add(Status::Warn, "certificate", format!("it expires in under {} days", days + 1), &mend)
        }
        Some(_) => findings.add(Status::Fail, "certificate", "it has expired", &mend),
        None => findings.add(Status::Fail, "certificate", "there is none, or the registration has no CA bundle", &mend),
    }
    Some(true)
}

pub async fn rivals(scene: &Scene, findings: &mut Findings) {
    let Some(mut rivals) = findings.read("rival webhook", installation::rivals(&scene.cluster).await) else { return };
    rivals.retain(|rival| !rival.is_azure || scene.settings.azure_label);
    rivals.iter().for_each(|rival| findings.relay(Status::Warn, "rival webhook", &rival.describe()));
    if rivals.is_empty() {
        findings.pass("rival webhook", "none acts on the same pods");
    }
}

/// Returns the trial pod, if it came back injected.
pub async fn webhook(scene: &Scene, registered: Option<bool>, findings: &mut Findings) -> Option<Value> {
    let mut add = |status, message: &str, mend: &str| findings.add(status, "webhook", message, mend);
    match (trial::ask_webhook(&scene.cluster, &scene.namespace).await, registered) {
        (Webhook::Injected(pod), _) => {
            add(Status::Pass, "a trial pod came back injected, so the API server trusts its certificate", "");
            return Some(pod);
        }
        (Webhook::Answered(_), _) => add(Status::Pass, "it answers, so the API server trusts its certificate", ""),
        (Webhook::Unreachable(why), _) => {
            add(Status::Fail, &why, "the operator should look at the webhook's pods and their log")
        }
        (_, Some(false)) => add(Status::Warn, "sidekey is not installed", "run sidekey install, or use sidekey inject"),
        (Webhook::NotCalled, Some(true)) => {
            add(Status::Fail, "it is not called for this namespace", "change the namespaceSelector value")
        }
        (Webhook::NotCalled, None) => add(
            Status::Warn,
            "sidekey is not installed, or not for this namespace",
            "ask the operator, or use sidekey inject",
        ),
        (Webhook::Unknown(cause), _) if missing_right(&cause.message).is_some() => {
            findings.unread("webhook", &cause.message)
        }
        (Webhook::Unknown(cause), _) => add(
            Status::Warn,
            &format!("no sign of it; the trial pod was refused: {cause}"),
            "ask whether sidekey is installed",
        ),
    }
    None
}

/// The installation's default resources, for a user who may not read its settings.
pub fn defaults_seen_in(trial: &Value) -> Vec<(String, Value)> {
    let status: Value =
        serde_json::from_str(trial["metadata"]["annotations"][keys::STATUS].as_str().unwrap_or_default())
            .unwrap_or_default();
    let unmoved = entries(&status["resources"]).filter(|(key, _)| status["moved"][key].is_null());
    unmoved.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Returns the namespace's running pods.
pub async fn pods(scene: &Scene, findings: &mut Findings) -> Vec<Value> {
    let path = format!(
        "{}?fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed",
        core_path(&scene.namespace, "pods")
    );
    let Some(pods) = findings.read("pods", scene.cluster.list(&path).await) else { return Vec::new() };
    let lacks = |pod: &&Value| {
        let wants = Wants::of(pod, &scene.settings).unwrap_or_default();
        let has_sidecar = [AGENT, AZURE_PROXY].iter().any(|name| pod::container(pod, name).is_some());
        let has_token = pod::containers(pod).any(|it| pod::variable(it, "AZURE_FEDERATED_TOKEN_FILE").is_some());
        pod["metadata"]["deletionTimestamp"].is_null()
            && ((wants.sidecar && !has_sidecar) || (wants.azure_variables && !has_token))
    };
    match pods.iter().filter(lacks).map(pod::name).collect::<Vec<_>>()[..] {
        [] => findings.pass("pods", "every labelled pod was injected"),
        ref names => {
            let message =
                format!("{} labelled but not injected: {}", names.len(), names[..names.len().min(5)].join(", "));
            findings.add(
                Status::Warn,
                "pods",
                message,
                "pods are injected only when created; once sidekey is installed, restart them",
            );
        }
    }
    pods
}
