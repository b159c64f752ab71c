//! The two containers, as they appear in the pod.

use serde_json::{Value, json};

use super::plan::{Mode, Plan};
use super::{AGENT, INIT, options};
use crate::app::escaped;
use crate::clouds::Wiring;
use crate::{Context, Refusal, Settings};

const LOCK_VOLUME: &str = "sidekey-iptables-lock";

fn security_context(uid: u32, capabilities: &[&str]) -> Value {
    let mut context = json!({
        "runAsUser": uid,
        "runAsGroup": uid,
        "runAsNonRoot": uid != 0,
        "readOnlyRootFilesystem": true,
        "allowPrivilegeEscalation": false,
        "seccompProfile": { "type": "RuntimeDefault" },
        "capabilities": { "drop": ["ALL"] },
    });
    if !capabilities.is_empty() {
        context["capabilities"]["add"] = capabilities.into();
    }
    context
}

pub fn agent(plan: &Plan, wirings: &[Wiring], resources: Value, context: &Context<'_>) -> Result<Value, Refusal> {
    let arguments =
        options::arguments(plan, context)?.into_iter().chain(wirings.iter().flat_map(|it| it.agent_arguments.clone()));
    let variables = wirings.iter().flat_map(|it| it.agent_variables.clone()).chain(options::variables(context)?);
    let mut agent = json!({
        "name": AGENT,
        "image": context.settings.proxy_image,
        "command": ["/sidekey-agent"],
        "args": arguments.map(|argument| escaped(&argument)).collect::<Value>(),
        "env": variables.collect::<Value>(),
        "resources": resources,
        // The kubelet starts no later container until this returns. A probe would add a second, and cannot reach loopback.
        "lifecycle": { "postStart": { "exec": { "command": ["/sidekey-agent", "--probe", format!("--proxy-port={}", plan.port)] } } },
        "securityContext": security_context(plan.uid, &[]),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": wirings.iter().flat_map(|it| it.agent_mounts.clone()).collect::<Value>(),
    });
    if let Some(port) = plan.admin_port {
        agent["ports"] = json!([{ "name": "sidekey-metrics", "containerPort": port, "protocol": "TCP" }]);
    }
    if plan.native {
        agent["restartPolicy"] = "Always".into();
    }
    Ok(agent)
}

pub fn init(plan: &Plan, resources: Value, settings: &Settings) -> Value {
    let iptables = !settings.iptables_image.is_empty();
    let mut init = json!({
        "name": INIT,
        "image": if iptables { &settings.iptables_image } else { &settings.proxy_image },
        "command": ["/sidekey-init"],
        "args": [format!("--proxy-port={}", plan.port), format!("--proxy-uid={}", plan.uid)],
        "resources": resources,
        "securityContext": security_context(0, if iptables { &["NET_ADMIN", "NET_RAW"] } else { &["NET_ADMIN"] }),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    if iptables {
        init["env"] = json!([{ "name": "XTABLES_LOCKFILE", "value": "/lock/xtables.lock" }]);
        init["volumeMounts"] = json!([{ "name": LOCK_VOLUME, "mountPath": "/lock" }]);
    }
    init
}

/// iptables-legacy must write a lock file, and the root is read-only.
pub fn lock_volume(plan: &Plan, settings: &Settings) -> Option<Value> {
    let needed = plan.mode == Mode::Redirect && !settings.iptables_image.is_empty();
    needed.then(|| json!({ "name": LOCK_VOLUME, "emptyDir": { "medium": "Memory" } }))
}
