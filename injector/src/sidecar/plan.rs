//! The choices that shape the sidecar: mode, kind, ports and UID.

use std::collections::BTreeSet;

use serde_json::Value;

use super::INIT;
use crate::annotations::Found;
use crate::pod::{self, Wants, containers, items};
use crate::{Context, Origin, Refusal, keys};

const PORT: u32 = 16925;
const AZURE_PORT: u32 = 8000;
const ADMIN_PORT: u32 = 16926;
const UID: u32 = 1501;
/// Native sidecars exist from 1.29, but a kubelet may be three releases older than its API server.
const NATIVE_EXISTS: u32 = 29;
const NATIVE_IS_SAFE: u32 = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Redirect,
    Env,
}

pub struct Plan {
    pub mode: Mode,
    pub native: bool,
    pub port: u32,
    pub admin_port: Option<u32>,
    pub uid: u32,
}

impl Plan {
    pub fn new(wants: Wants, context: &mut Context<'_>) -> Result<Self, Refusal> {
        let pod = context.pod;
        refuse_unfit(pod)?;
        let mut ports = declared_ports(pod);
        let asked = context.annotations.on(Origin::Pod, keys::AZURE_PORT);
        let port = choose_port(asked, if wants.every_cloud { PORT } else { AZURE_PORT }, &mut ports, context)?;
        let admin_port = match context.annotations.get("admin-port") {
            Some(found) if found.is_none() || found.text == "0" => None,
            asked => Some(choose_port(asked, ADMIN_PORT, &mut ports, context)?),
        };
        let users = containers(pod).chain([&pod["spec"]]).filter_map(|it| it["securityContext"]["runAsUser"].as_u64());
        let uid = first_free(UID, &users.collect());
        Ok(Self { mode: mode(context)?, native: native(context)?, port, admin_port, uid })
    }

    /// What an earlier injection chose, as far as the app's containers depend on it.
    pub fn of_injected(pod: &Value, agent: &Value) -> Self {
        let port = items(&agent["args"]).find_map(|it| it.as_str()?.strip_prefix("--proxy-port=")?.parse().ok());
        let mode = if pod::container(pod, INIT).is_some() { Mode::Redirect } else { Mode::Env };
        let native = items(&pod["spec"]["initContainers"]).any(|it| it == agent);
        Self { mode, native, port: port.unwrap_or(AZURE_PORT), admin_port: None, uid: UID }
    }
}

fn refuse_unfit(pod: &Value) -> Result<(), Refusal> {
    let spec = &pod["spec"];
    let why = if spec["hostNetwork"] == true {
        "spec.hostNetwork is true, so the sidecar would serve its credentials to the whole node"
    } else if spec["os"]["name"] == "windows" {
        "spec.os.name is windows, and the sidecar runs only on Linux"
    } else if spec["nodeSelector"]["kubernetes.io/os"] == "windows" {
        "spec.nodeSelector asks for kubernetes.io/os windows, and the sidecar runs only on Linux"
    } else if pod::container(pod, INIT).is_some() {
        "the pod has a container named sidekey-init but none named sidekey-agent"
    } else {
        return Ok(());
    };
    Err(Refusal(format!("{why}; change that, or do not ask for the sidecar")))
}

fn mode(context: &mut Context<'_>) -> Result<Mode, Refusal> {
    let found = context.annotations.get("mode");
    let asked = found.as_ref().map_or(Ok("auto"), |found| found.one_of(&["auto", "redirect", "env"]))?;
    let Some(level) = context.facts.pod_security().filter(|_| asked != "env") else {
        return Ok(if asked == "env" { Mode::Env } else { Mode::Redirect });
    };
    let policy = format!("the namespace enforces Pod Security {level}, which forbids the redirect's NET_ADMIN");
    if let Some(found) = found.filter(|found| asked == "redirect" && found.origin.explicit()) {
        return Err(found.refuse(format!("{policy}; use env or auto")));
    }
    context
        .warnings
        .push(format!("sidekey uses env mode, as {policy}; a hard-coded 169.254.169.254 still reaches the node"));
    Ok(Mode::Env)
}

fn native(context: &mut Context<'_>) -> Result<bool, Refusal> {
    let minor = context.facts.kubernetes_minor.unwrap_or(NATIVE_IS_SAFE);
    let found = context.annotations.get("native-sidecar");
    let asked = found.as_ref().map_or(Ok("auto"), |found| found.one_of(&["auto", "true", "false"]))?;
    if let Some(found) = found.filter(|found| asked == "true" && minor < NATIVE_EXISTS && found.origin.explicit()) {
        return Err(found
            .refuse(format!("Kubernetes 1.{minor} has no native sidecars, so the pod would never start; use auto")));
    }
    let native = asked != "false" && minor >= if asked == "true" { NATIVE_EXISTS } else { NATIVE_IS_SAFE };
    let spec = &context.pod["spec"];
    if !native && items(&spec["initContainers"]).len() > 0 {
        context
            .warnings
            .push("with a classic sidecar, the pod's init containers run before sidekey can serve them".into());
    }
    if !native && (spec["restartPolicy"] == "Never" || spec["restartPolicy"] == "OnFailure") {
        context
            .warnings
            .push("a classic sidecar keeps this pod from completing until the app POSTs to $SIDEKEY_QUIT_URL".into());
    }
    Ok(native)
}

/// A probe's port is in use even where it is not declared.
fn declared_ports(pod: &Value) -> BTreeSet<u64> {
    let of = |container: &Value| {
        let probes = ["startupProbe", "readinessProbe", "livenessProbe"].into_iter();
        let probed =
            probes.flat_map(|probe| ["httpGet", "tcpSocket", "grpc"].map(|kind| &container[probe][kind]["port"]));
        items(&container["ports"])
            .map(|port| &port["containerPort"])
            .chain(probed)
            .filter_map(Value::as_u64)
            .collect::<Vec<_>>()
    };
    containers(pod).flat_map(of).collect()
}

fn choose_port(
    asked: Option<Found<'_>>,
    default: u32,
    taken: &mut BTreeSet<u64>,
    context: &mut Context<'_>,
) -> Result<u32, Refusal> {
    let mut port = asked.as_ref().map_or(Ok(default), |found| found.number(1..=65_535))?;
    if taken.contains(&port.into()) {
        if let Some(found) = asked.as_ref().filter(|found| found.origin.explicit()) {
            return Err(found.refuse(format!("port {port} is already used in this pod; choose another")));
        }
        port = first_free(default.max(PORT), taken);
    }
    if let Some(found) = asked.filter(|_| port < 1024) {
        context
            .warnings
            .push(format!("{}: the agent is not root, so most nodes will not let it bind port {port}", found.name()));
    }
    taken.insert(port.into());
    Ok(port)
}

fn first_free(from: u32, taken: &BTreeSet<u64>) -> u32 {
    (from..).find(|number| !taken.contains(&u64::from(*number))).unwrap_or(from)
}
