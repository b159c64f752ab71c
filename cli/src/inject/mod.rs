//! `sidekey inject`.

mod explain;
mod sources;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use sidekey_injector::cluster::{Cluster, parse_minor};
use sidekey_injector::pod::{self, Wants};
use sidekey_injector::settings::DEFAULT_PROXY_IMAGE;
use sidekey_injector::{Facts, Settings, inject, keys, spelling};

use crate::connection::Connection;
use crate::manifest::workload::{self, KINDS};
use crate::manifest::{self, Document, Format};
use crate::{installation, note, output};
pub use explain::sizes;
use sources::Sources;

const EXAMPLES: &str = "Examples:
  sidekey inject -f app.yaml | kubectl apply -f -
  helm template ./app | sidekey inject -f - --offline --tenant-id $TENANT --proxy-image $IMAGE
  sidekey inject -f app.yaml --explain";

/// Add sidekey to the labelled pods in manifests, as the webhook would
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// YAML or JSON manifests, or - for standard input (repeatable)
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// Use only the input, never a cluster
    #[arg(long)]
    offline: bool,
    /// The version that the pods will run on, such as 1.31 [default: the cluster's, else a current one]
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| parse_minor(text).ok_or("write it as 1.31"))]
    kubernetes_version: Option<u32>,
    /// Print each value, where it came from and what the pod costs, in place of the manifests
    #[arg(long)]
    explain: bool,
    /// Output format
    #[arg(short, long, value_enum, default_value_t, conflicts_with = "explain")]
    output: Format,
    #[command(flatten)]
    settings: SettingsFlags,
}

#[derive(clap::Args)]
pub struct SettingsFlags {
    /// The Azure tenant, for service accounts that name none
    #[arg(long, value_name = "ID")]
    tenant_id: Option<String>,
    /// The image that holds sidekey-agent and sidekey-init
    #[arg(long, value_name = "IMAGE")]
    proxy_image: Option<String>,
    /// The chart's values [default: those of the sidekey in the cluster]
    #[arg(long, value_name = "FILE", alias = "settings")]
    values: Option<PathBuf>,
}

impl SettingsFlags {
    pub async fn resolve(&self, cluster: Option<&Cluster>) -> Result<Settings> {
        let mut settings = match (&self.values, cluster) {
            (Some(path), _) => installation::settings_from(&manifest::read_one(path)?)?,
            (None, Some(cluster)) => installation::settings(cluster).await.ok().flatten().unwrap_or_default(),
            (None, None) => Settings::default(),
        };
        settings.tenant_id = self.tenant_id.clone().unwrap_or(settings.tenant_id);
        settings.proxy_image = self.proxy_image.clone().unwrap_or(settings.proxy_image);
        settings.validate().map_err(|problems| anyhow!("bad settings: {problems}"))?;
        Ok(settings)
    }
}

pub async fn run(arguments: &Arguments, connection: &Connection) -> Result<()> {
    let mut documents = Vec::new();
    for path in &arguments.filename {
        documents.extend(manifest::read(path)?);
    }
    ensure!(!documents.is_empty(), "the input holds no object");
    if let Some(Document { place, .. }) = documents.iter().find(|it| !it.value["kind"].is_string()) {
        bail!("{place}: this is not a Kubernetes object, since it has no kind");
    }
    let cluster = if arguments.offline { None } else { connection.cluster_if_configured().await? };
    let mut sources = Sources::new(&documents, connection.current_namespace(), cluster, arguments).await;
    let settings = arguments.settings.resolve(sources.cluster()).await?;

    let (mut explanations, mut refusals, mut opted_in) = (Vec::new(), Vec::new(), false);
    for Document { value: document, place } in &mut documents {
        for object in workload::objects(document) {
            let Some(kind) = KINDS.iter().find(|kind| kind.name == object.kind) else { continue };
            let Some(workload) = document.pointer_mut(&object.pointer) else { continue };
            let title = format!("{} {}", kind.name, pod::name(workload));
            match inject_into(workload, kind.template, &mut sources, &settings).await {
                Ok(Outcome { warnings, explanation, concerned }) => {
                    warnings.iter().for_each(|warning| note!("warning: {title}: {warning}"));
                    explanations.extend(explanation.map(|tables| format!("{title}\n\n{tables}")));
                    opted_in |= concerned;
                }
                Err(cause) => refusals.push(format!("{place}: {title}: {cause:#}")),
            }
        }
    }
    // Nothing is printed unless all of it is right, since the next step is usually `kubectl apply`.
    ensure!(refusals.is_empty(), "{}", refusals.join("\nerror: "));
    if !explanations.is_empty() && settings.proxy_image == DEFAULT_PROXY_IMAGE {
        note!("warning: the image is {DEFAULT_PROXY_IMAGE}, which nodes cannot pull; name yours with --proxy-image");
    }
    if !opted_in {
        note!("warning: nothing was injected; label a pod template {}: \"true\"", keys::INJECT_LABEL);
    }
    if arguments.explain {
        return output::print(&explanations.join("\n"));
    }
    output::print(&manifest::write(&documents.into_iter().map(|it| it.value).collect::<Vec<_>>(), arguments.output)?)
}

struct Outcome {
    warnings: Vec<String>,
    explanation: Option<String>,
    concerned: bool,
}

async fn inject_into(
    workload: &mut Value,
    pointer: &str,
    sources: &mut Sources,
    settings: &Settings,
) -> Result<Outcome> {
    let template = workload.pointer(pointer).unwrap_or(&Value::Null);
    let mut warnings =
        if pointer.is_empty() { Vec::new() } else { spelling::check_workload(workload, template, settings) };
    let wanted = Wants::of(template, settings)?.anything();
    let facts = if wanted { sources.facts(workload, pod::service_account(template)).await? } else { Facts::default() };
    let (as_admitted, gaps) = sources.classes.fill_in(template, &facts.quotas);
    let injection = inject(&as_admitted, &facts, settings)?;
    warnings.extend(gaps.into_iter().chain(injection.warnings));
    let explanation = match (&injection.sizing, template["metadata"]["annotations"][keys::STATUS].as_str()) {
        (Some(report), _) => Some(explain::tables(report)),
        (None, status) => status.map(|status| format!("Injected already: {status}\n")),
    };
    if let Some(template) = workload.pointer_mut(pointer) {
        json_patch::patch(template, &injection.patch).context("cannot apply the patch")?;
    }
    Ok(Outcome { warnings, explanation, concerned: wanted || !injection.patch.is_empty() })
}
