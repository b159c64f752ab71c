//! Puts our containers into a pod, and points the app at them.

mod containers;
mod options;
mod plan;

use serde_json::{Value, json};

use crate::clouds::{self, Wiring, token_volume_name};
use crate::patcher::Patcher;
use crate::pod::{self, Wants, items};
use crate::sizing::{self, Report, Role, Slot};
use crate::{Context, Refusal, app, keys};
use plan::{Mode, Plan};

pub const AGENT: &str = "sidekey-agent";
pub const INIT: &str = "sidekey-init";
/// The containers that Azure's own webhook injects.
pub const AZURE_PROXY: &str = "azwi-proxy";
const AZURE_INIT: &str = "azwi-proxy-init";
const METADATA_IP: &str = "169.254.169.254";

pub(crate) fn add(wants: Wants, context: &mut Context<'_>, patcher: &mut Patcher) -> Result<Option<Report>, Refusal> {
    if pod::container(context.pod, AZURE_PROXY).is_some() {
        return size_azure_proxy(context, patcher);
    }
    if !wants.sidecar {
        return Ok(None);
    }
    let injected_before = pod::container(context.pod, AGENT);
    let plan = match injected_before {
        Some(agent) => Plan::of_injected(context.pod, agent),
        None => Plan::new(wants, context)?,
    };
    let address = format!("127.0.0.1:{}", plan.port);
    let mut wirings = clouds::wire(wants, (plan.mode == Mode::Env).then_some(&address), context)?;
    if let Some(agent) = injected_before {
        // Only containers that other webhooks added since are left to cover, for the clouds that this agent has.
        wirings.retain(|it| items(&agent["volumeMounts"]).any(|mount| mount["name"] == token_volume_name(it.cloud)));
        return point_app_at_agent(&plan, &wirings, context, patcher).map(|()| None);
    }

    point_app_at_agent(&plan, &wirings, context, patcher)?;
    let mut slots = vec![Slot::Proxy { name: AGENT, new: Some(if plan.native { Role::Sidecar } else { Role::App }) }];
    slots.extend((plan.mode == Mode::Redirect).then_some(Slot::Init { name: INIT, new: Some(Role::Init) }));
    let report = sizing::size(&slots, context)?;

    let agent = containers::agent(&plan, &wirings, report.resources(AGENT), context)?;
    patcher.prepend(&["spec", if plan.native { "initContainers" } else { "containers" }], agent)?;
    if plan.mode == Mode::Redirect {
        patcher
            .prepend(&["spec", "initContainers"], containers::init(&plan, report.resources(INIT), context.settings))?;
    }
    let volumes =
        wirings.iter().flat_map(|it| it.volumes.clone()).chain(containers::lock_volume(&plan, context.settings));
    volumes.into_iter().try_for_each(|volume| patcher.append_named(&["spec", "volumes"], volume))?;
    wirings.iter().filter_map(|it| it.host_name).try_for_each(|name| resolve_to_metadata_address(name, patcher))?;
    add_pull_secrets(context, patcher)?;
    annotate(&plan, context, patcher)?;

    let clouds: Vec<_> = wirings.iter().map(|it| it.cloud).collect();
    let mode = if plan.mode == Mode::Env { "env" } else { "redirect" };
    let sidecar = if plan.native { "native" } else { "classic" };
    record(json!({ "mode": mode, "sidecar": sidecar, "port": plan.port, "clouds": clouds }), &report, patcher)?;
    Ok(Some(report))
}

fn point_app_at_agent(
    plan: &Plan,
    wirings: &[Wiring],
    context: &mut Context<'_>,
    patcher: &mut Patcher,
) -> Result<(), Refusal> {
    for app in app::all(context, &patcher.pod) {
        for group in wirings.iter().flat_map(|it| &it.app_variables) {
            app.add_group(patcher, group, &mut context.warnings)?;
        }
        if plan.mode == Mode::Env {
            app.exempt_loopback(patcher)?;
        }
        if !plan.native {
            app.add_variable(
                patcher,
                &app::literal("SIDEKEY_QUIT_URL", &format!("http://127.0.0.1:{}/quitquitquit", plan.port)),
            )?;
        }
    }
    Ok(())
}

/// A pod that holds Azure's proxy keeps it. Its containers lack only the resources that a quota demands.
fn size_azure_proxy(context: &mut Context<'_>, patcher: &mut Patcher) -> Result<Option<Report>, Refusal> {
    let bare = |name: &str| {
        let container = pod::container(context.pod, name);
        container.is_some_and(|it| {
            ["requests", "limits"].iter().all(|side| pod::entries(&it["resources"][side]).next().is_none())
        })
    };
    let slots = [Slot::Proxy { name: AZURE_PROXY, new: None }, Slot::Init { name: AZURE_INIT, new: None }];
    let slots: Vec<_> = slots.into_iter().filter(|slot| bare(slot.name())).collect();
    if slots.is_empty() {
        return Ok(None);
    }
    let report = sizing::size(&slots, context)?;
    for list in pod::CONTAINER_LISTS {
        for (index, container) in items(&context.pod["spec"][list]).enumerate() {
            let resources = report.resources(container["name"].as_str().unwrap_or_default());
            for (side, values) in pod::entries(&resources) {
                patcher.set(&["spec", list, &index.to_string(), "resources", side], values.clone())?;
            }
        }
    }
    record(json!({ "sidecar": AZURE_PROXY }), &report, patcher)?;
    Ok(Some(report))
}

fn resolve_to_metadata_address(name: &str, patcher: &mut Patcher) -> Result<(), Refusal> {
    let aliases = &patcher.pod["spec"]["hostAliases"];
    if items(aliases).any(|alias| items(&alias["hostnames"]).any(|it| it == name)) {
        return Ok(());
    }
    // The list is keyed by address, so a second entry for one would fail a server-side apply.
    match items(aliases).position(|alias| alias["ip"] == METADATA_IP) {
        Some(index) => patcher.append(&["spec", "hostAliases", &index.to_string(), "hostnames"], name.into()),
        None => patcher.append(&["spec", "hostAliases"], json!({ "ip": METADATA_IP, "hostnames": [name] })),
    }
}

fn add_pull_secrets(context: &Context<'_>, patcher: &mut Patcher) -> Result<(), Refusal> {
    let ours = context.settings.proxy_image_pull_secrets.iter().map(|name| json!({ "name": name }));
    // Kubernetes gives a pod its service account's pull secrets only if the pod has none.
    let hides_inherited = ours.len() > 0 && items(&context.pod["spec"]["imagePullSecrets"]).len() == 0;
    let inherited = items(&context.facts.service_account["imagePullSecrets"]).filter(|_| hides_inherited).cloned();
    inherited.chain(ours).try_for_each(|secret| patcher.append_named(&["spec", "imagePullSecrets"], secret))
}

fn annotate(plan: &Plan, context: &Context<'_>, patcher: &mut Patcher) -> Result<(), Refusal> {
    let mut annotations = Vec::new();
    if !plan.native {
        // Ours is now the first container, which kubectl would pick.
        annotations
            .push(("kubectl.kubernetes.io/default-container", context.pod["spec"]["containers"][0]["name"].clone()));
    }
    let app_is_scraped =
        pod::entries(&context.pod["metadata"]["annotations"]).any(|(key, _)| key.starts_with("prometheus.io/"));
    if let Some(port) = plan.admin_port.filter(|_| context.settings.scrape_annotations && !app_is_scraped) {
        annotations.extend([("prometheus.io/scrape", "true".into()), ("prometheus.io/port", port.to_string().into())]);
    }
    annotations.into_iter().try_for_each(|(key, value)| patcher.set_if_absent(&["metadata", "annotations", key], value))
}

fn record(mut status: Value, report: &Report, patcher: &mut Patcher) -> Result<(), Refusal> {
    for (resource, request) in &report.pod_requests {
        patcher.set(&["spec", "resources", "requests", resource], request.as_str().into())?;
    }
    status["resources"] = report.rows.iter().filter_map(|row| Some((row.key.clone(), row.value.clone()?))).collect();
    let moved: serde_json::Map<_, _> =
        report.rows.iter().filter_map(|row| Some((row.key.clone(), row.moved()?.into()))).collect();
    if !moved.is_empty() {
        status["moved"] = moved.into();
    }
    patcher.set(&["metadata", "annotations", keys::STATUS], status.to_string().into())
}
