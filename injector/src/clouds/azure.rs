//! Azure: what its own webhook gives the app, and what the agent needs.

use serde_json::{Value, json};

use super::{Endpoint, TOKEN_SECONDS, Wiring, made_of, token_volume, token_volume_name};
use crate::app::{self, from_field, literal, mount};
use crate::patcher::Patcher;
use crate::pod::{self, items, variable};
use crate::{Context, Origin, Refusal, keys};

const TOKEN_FILE: &str = "azure-identity-token";
/// The first is where Azure's webhook now puts the token, the second where it used to. One volume is mounted
/// twice, because a `subPath` mount loses the file when it rotates.
const TOKEN_FOLDERS: [&str; 2] = ["/var/run/secrets/azure/wi/token", "/var/run/secrets/azure/tokens"];
const CA_VOLUME: &str = "sidekey-azure-ca";
const CA_FOLDER: &str = "/var/run/secrets/azure/wi/ca-cert";
const MOST_PREFETCHED: usize = 32;

/// The token, and the variables that say how to exchange it.
fn federation(context: &Context<'_>) -> Result<Wiring, Refusal> {
    let Context { annotations, settings, .. } = context;
    let on_account = |key| annotations.on(Origin::ServiceAccount, key);
    let seconds = annotations.on(Origin::Pod, keys::AZURE_EXPIRATION).or(on_account(keys::AZURE_EXPIRATION));
    let seconds = seconds.map_or(Ok(TOKEN_SECONDS), |found| found.number(3600..=86_400))?;
    let sound_tenant = |text: &str| made_of(text, "-.") && !text.starts_with(['-', '.']);
    let tenant = match on_account(keys::AZURE_TENANT_ID) {
        Some(found) => found.require(sound_tenant(&found.text), "a tenant's ID or domain")?.to_owned(),
        None if settings.tenant_id.is_empty() || sound_tenant(&settings.tenant_id) => settings.tenant_id.clone(),
        None => return Err(Refusal(format!("tenantId: {:?} is not a tenant's ID or domain", settings.tenant_id))),
    };
    let client_id = on_account(keys::AZURE_CLIENT_ID).map(|found| found.text).unwrap_or_default();
    let token_path = format!("{}/{TOKEN_FILE}", TOKEN_FOLDERS[0]);
    let mut variables = vec![
        ("AZURE_CLIENT_ID", &*client_id),
        ("AZURE_TENANT_ID", &tenant),
        ("AZURE_FEDERATED_TOKEN_FILE", &token_path),
        ("AZURE_AUTHORITY_HOST", settings.azure_authority_host()),
    ];

    let custom = settings.custom_endpoint_key().and_then(|key| annotations.on(Origin::Pod, &key));
    let custom =
        (custom.map(|found| found.boolean()).transpose()? == Some(true)).then_some(&settings.custom_token_endpoint);
    let volume = token_volume_name("azure");
    let audience = custom.map_or(settings.azure_audience(), |endpoint| &endpoint.audience);
    let mut volumes = vec![token_volume(&volume, TOKEN_FILE, audience, seconds)];
    let mut mounts: Vec<_> = TOKEN_FOLDERS.iter().map(|folder| mount(&volume, folder)).collect();
    let ca_path = format!("{CA_FOLDER}/ca.crt");
    if let Some(endpoint) = custom {
        variables.push(("AZURE_KUBERNETES_TOKEN_PROXY", &endpoint.azure_kubernetes_token_proxy));
        variables.push(("AZURE_KUBERNETES_SNI_NAME", &endpoint.azure_kubernetes_sni_name));
        let source = match (endpoint.ca_config_map.as_str(), endpoint.ca_signer.as_str()) {
            ("", "") => None,
            ("", signer) => Some(
                json!({ "clusterTrustBundle": { "signerName": signer, "labelSelector": endpoint.ca_selector, "path": "ca.crt" } }),
            ),
            (name, _) => {
                Some(json!({ "configMap": { "name": name, "items": [{ "key": "ca.crt", "path": "ca.crt" }] } }))
            }
        };
        // SDKs refuse to start when they see both the file and the data.
        if let Some(source) = source {
            volumes.push(json!({ "name": CA_VOLUME, "projected": { "sources": [source] } }));
            mounts.push(mount(CA_VOLUME, CA_FOLDER));
            variables.push(("AZURE_KUBERNETES_CA_FILE", &ca_path));
        } else {
            variables.push(("AZURE_KUBERNETES_CA_DATA", &endpoint.azure_kubernetes_ca_data));
        }
    }
    let variables =
        variables.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| literal(name, value));
    Ok(Wiring {
        cloud: "azure",
        volumes,
        agent_mounts: mounts,
        agent_variables: variables.collect(),
        ..Wiring::default()
    })
}

pub(crate) fn give_to_app(context: &mut Context<'_>, patcher: &mut Patcher) -> Result<(), Refusal> {
    let Wiring { volumes, agent_mounts: mounts, agent_variables: variables, .. } = federation(context)?;
    for app in app::all(context, &patcher.pod) {
        variables.iter().try_for_each(|entry| app.add_variable(patcher, entry))?;
        mounts.iter().try_for_each(|mount| app.add_mount(patcher, mount))?;
    }
    if !has(&variables, "AZURE_CLIENT_ID") && named_by_app(context, "AZURE_CLIENT_ID").is_none() {
        warn_of_no_client_id(context);
    }
    volumes.into_iter().try_for_each(|volume| patcher.append_named(&["spec", "volumes"], volume))
}

fn has(variables: &[Value], name: &str) -> bool {
    variables.iter().any(|entry| entry["name"] == name)
}

fn warn_of_no_client_id(context: &mut Context<'_>) {
    let (account, key) = (pod::service_account(context.pod), keys::AZURE_CLIENT_ID);
    let warning = format!(
        "no Azure client ID is known: annotate service account {account:?} with {key}, or every request must name one"
    );
    if !context.warnings.contains(&warning) {
        context.warnings.push(warning);
    }
}

fn app_containers<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Value> {
    let pod = context.pod;
    app::all(context, pod).into_iter().filter(|app| !app.is_init()).map(move |app| app.container(pod))
}

/// An app container's own entry for `name`. A reference is copied, never followed.
fn named_by_app(context: &Context<'_>, name: &str) -> Option<Value> {
    let usable = |entry: &&Value| {
        let reference =
            ["secretKeyRef", "configMapKeyRef", "fieldRef"].iter().any(|kind| entry["valueFrom"][kind].is_object());
        // A value that refers to other variables would mean something else in our container.
        reference || entry["value"].as_str().is_some_and(|text| !text.is_empty() && !text.contains("$("))
    };
    app_containers(context).filter_map(|container| variable(container, name)).find(usable).cloned()
}

/// The one key, if it is there, of the last Secret or ConfigMap that an app container takes whole.
fn perhaps_in_env_from(context: &Context<'_>, name: &str) -> Option<Value> {
    let reference = |source: &Value| {
        let key = name.strip_prefix(source["prefix"].as_str().unwrap_or_default())?;
        let kinds = [("secretRef", "secretKeyRef"), ("configMapRef", "configMapKeyRef")];
        let (object, kind) = kinds.iter().find_map(|(whole, one)| Some((source[whole]["name"].as_str()?, *one)))?;
        Some(json!({ "name": name, "valueFrom": { kind: { "name": object, "key": key, "optional": true } } }))
    };
    app_containers(context).find_map(|container| items(&container["envFrom"]).rev().find_map(reference))
}

/// Azure is on when a client ID is named, or when it is `assumed`.
pub(super) fn wire(
    assumed: bool,
    endpoint: Endpoint<'_>,
    context: &mut Context<'_>,
    incomplete: &mut Vec<String>,
) -> Result<Option<Wiring>, Refusal> {
    let mut wiring = federation(context)?;
    let variables = &mut wiring.agent_variables;
    for name in ["AZURE_CLIENT_ID", "AZURE_TENANT_ID"] {
        if !has(variables, name) {
            variables.extend(named_by_app(context, name));
        }
    }
    let named = has(variables, "AZURE_CLIENT_ID");
    if !named && !assumed {
        return Ok(None);
    }
    if !has(variables, "AZURE_TENANT_ID") {
        let key = keys::AZURE_TENANT_ID;
        incomplete.push(format!(
            "Azure needs a tenant ID: give sidekey --tenant-id, or annotate the service account with {key}"
        ));
        return Ok(None);
    }
    if !named {
        variables.extend(perhaps_in_env_from(context, "AZURE_CLIENT_ID"));
        warn_of_no_client_id(context);
    }
    wiring.agent_arguments = arguments(context)?;
    if let Some(address) = endpoint {
        // The header guards against forged requests and is no secret from the pod, so the pod's UID will do.
        let header = |name| from_field(name, "metadata.uid");
        let url = format!("http://{address}/msi/token");
        wiring.agent_variables.push(header("IDENTITY_HEADER"));
        wiring.app_variables.push(vec![literal("IDENTITY_ENDPOINT", &url), header("IDENTITY_HEADER")]);
        wiring.app_variables.push(vec![literal("MSI_ENDPOINT", &url), header("MSI_SECRET")]);
    }
    Ok(Some(wiring))
}

fn arguments(context: &Context<'_>) -> Result<Vec<String>, Refusal> {
    let mut arguments = Vec::new();
    if let Some(found) = context.annotations.get("require-metadata-header") {
        arguments.push(format!("--require-metadata-header={}", found.boolean()?));
    }
    if let Some(found) = context.annotations.unless_none("prefetch") {
        let sound =
            found.items().count() <= MOST_PREFETCHED && found.items().all(|it| it.bytes().all(|byte| byte > b' '));
        found.require(sound, &format!("a comma-separated list of at most {MOST_PREFETCHED} resources"))?;
        arguments.extend(found.items().map(|resource| format!("--prefetch={resource}")));
    }
    if let Some(found) = context.annotations.unless_none("azure-identities") {
        let pair = |item: &str| {
            item.rsplit_once('=').is_some_and(|(id, client)| !id.is_empty() && made_of(client.trim(), "-"))
        };
        found.require(
            found.items().all(pair),
            "a comma-separated list of OBJECT_ID=CLIENT_ID or RESOURCE_ID=CLIENT_ID",
        )?;
        arguments.extend(found.items().map(|pair| format!("--identity={pair}")));
    }
    Ok(arguments)
}
