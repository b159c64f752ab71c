//! Annotations that become the agent's flags and variables. Each is checked here, since the agent would refuse to
//! start on a bad one, long after `kubectl apply` had succeeded.

use serde_json::{Value, json};

use super::plan::Plan;
use crate::app::literal;
use crate::{Context, Refusal};

const DEFAULT_GRACE_SECONDS: u64 = 30;

pub fn arguments(plan: &Plan, context: &Context<'_>) -> Result<Vec<String>, Refusal> {
    let annotations = context.annotations;
    let mut arguments = vec![format!("--proxy-port={}", plan.port)];
    arguments.extend(plan.admin_port.map(|port| format!("--admin-port={port}")));
    if let Some(found) = annotations.get("log-level") {
        arguments.push(format!("--log-level={}", found.one_of(&["warning", "info", "debug", "trace", "all"])?));
    }
    if let Some(found) = annotations.get("forward") {
        let plain = |path: &str| {
            let characters = path.chars().all(|it| it.is_ascii_alphanumeric() || "/-_.:@".contains(it));
            path.starts_with('/') && characters && path.split('/').all(|segment| !segment.ends_with(['.', ':']))
        };
        let paths: Vec<_> = found.items().filter(|_| !found.is_none()).collect();
        found.require(
            paths.iter().all(|path| plain(path)),
            "none, or a comma-separated list of paths such as /metadata/instance",
        )?;
        arguments.push(format!("--forward={}", paths.join(",")));
    }
    if let Some(found) = annotations.get("forward-methods") {
        let methods: Vec<_> = found.items().map(str::to_ascii_uppercase).collect();
        let known = |method: &String| ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&method.as_str());
        found.require(methods.iter().all(known), "a comma-separated list of HTTP methods")?;
        arguments.push(format!("--forward-methods={}", methods.join(",")));
    }
    let drain = annotations.get("drain-seconds").map(|found| found.number(0..=86_400)).transpose()?;
    if !plan.native {
        // It gets SIGTERM with the app and cannot see the app end, so it stays for all but a second of the grace period.
        let grace = context.pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(DEFAULT_GRACE_SECONDS);
        let seconds = drain.unwrap_or(u32::try_from(grace.saturating_sub(1)).unwrap_or(u32::MAX));
        arguments.extend([format!("--drain-seconds={seconds}"), "--allow-quit".into()]);
    }
    Ok(arguments)
}

/// How the agent reaches its providers.
pub fn variables(context: &Context<'_>) -> Result<Vec<Value>, Refusal> {
    let annotations = context.annotations;
    let mut variables = Vec::new();
    if let Some(found) = annotations.unless_none("https-proxy") {
        let uri = found.text.parse::<hyper::Uri>().ok();
        // Not quoted back, since it may hold a password.
        let sound = |uri: &hyper::Uri| {
            let has_port = uri.authority().is_some_and(|it| !it.as_str().ends_with(it.host()));
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host() != Some("")
                && has_port == uri.port().is_some()
        };
        uri.filter(sound).ok_or_else(|| found.refuse("it is not a URL such as http://proxy.example:3128"))?;
        variables.push(literal("HTTPS_PROXY", &found.text));
    }
    variables.extend(annotations.unless_none("no-proxy").map(|found| literal("NO_PROXY", &found.text)));

    let nearest =
        ["ca-configmap", "ca-bundle"].into_iter().filter_map(|name| annotations.get(name)).min_by_key(|it| it.origin);
    if let Some(found) = nearest.filter(|found| !found.is_none()) {
        variables.push(if found.key.ends_with("ca-bundle") {
            // Not quoted back either: a private key is easily pasted by mistake.
            crate::webhook::certificates::parse_pem(found.text.as_bytes()).map_err(|why| found.refuse(why))?;
            literal("SIDEKEY_CA_DATA", &found.text)
        } else {
            let (name, key) = found.text.split_once('/').unwrap_or((&found.text, "ca.crt"));
            let plain = |text: &str| {
                !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
            };
            found.require(plain(name) && plain(key), "a ConfigMap's NAME, or NAME/KEY")?;
            json!({ "name": "SIDEKEY_CA_DATA", "valueFrom": { "configMapKeyRef": { "name": name, "key": key } } })
        });
    }
    Ok(variables)
}
