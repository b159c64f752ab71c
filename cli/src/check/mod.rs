//! `sidekey check`: the preflight, and the doctor.

mod cluster;
mod findings;
mod probe;
mod replicas;
mod targets;
mod workload;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use sidekey_injector::cluster::Cluster;
use sidekey_injector::{Facts, Settings, pod};

use crate::classes::Classes;
use crate::connection::Connection;
use crate::inject::SettingsFlags;
use crate::manifest::{self, Format};
use crate::{install, output};
use findings::{Findings, Status};

const EXAMPLES: &str = "Examples:
  sidekey check                              every workload in the current namespace
  sidekey check -n team deploy/app --probe   also get a real token
  sidekey check sa/app -o json               a service account, with no workload yet";

/// Find why a pod gets no token, or would not, with the rights of one namespace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// KIND/NAME or NAME [default: all that ask for sidekey]
    workload: Option<String>,
    /// Run a short-lived pod as the service account, and get a real token, which is never printed
    #[arg(long)]
    probe: bool,
    /// How long to wait for that pod
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = install::parse_duration)]
    timeout: Duration,
    /// Leave out the checks that need cluster-wide rights
    #[arg(long)]
    namespaced: bool,
    /// Output format [default: a list]
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    settings: SettingsFlags,
}

/// What the checks share.
struct Scene {
    cluster: Cluster,
    namespace: String,
    /// Of the namespace; each workload adds its service account.
    facts: Facts,
    classes: Classes,
    settings: Settings,
    pods: Vec<Value>,
}

pub async fn run(arguments: &Arguments, connection: &Connection) -> Result<ExitCode> {
    let (cluster, namespace) = (connection.cluster().await?, connection.current_namespace());
    let mut findings = Findings::new(&namespace);
    if let Some(minor) = cluster::version(&cluster, &mut findings).await {
        let facts = Facts { kubernetes_minor: Some(minor), ..cluster.policy(&namespace).await };
        let settings = arguments.settings.resolve((!arguments.namespaced).then_some(&cluster)).await?;
        let classes = if arguments.namespaced { Classes::default() } else { Classes::read(&cluster).await };
        examine(Scene { cluster, namespace, facts, classes, settings, pods: Vec::new() }, arguments, &mut findings)
            .await?;
    }
    output::print(&match arguments.output {
        Some(format) => manifest::write(&[serde_json::json!(findings)], format)?,
        None => findings.to_string(),
    })?;
    Ok(if findings.any(Status::Fail) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn examine(mut scene: Scene, arguments: &Arguments, findings: &mut Findings) -> Result<()> {
    if !cluster::namespace(&scene, findings) {
        return Ok(());
    }
    let registered = if arguments.namespaced { None } else { cluster::registration(&scene, findings).await };
    if !arguments.namespaced {
        cluster::rivals(&scene, findings).await;
    }
    if let Some(trial) = cluster::webhook(&scene, registered, findings).await {
        scene.settings.defaults.extend(cluster::defaults_seen_in(&trial));
    }
    scene.pods = cluster::pods(&scene, findings).await;

    let targets = match &arguments.workload {
        Some(name) => targets::named(&scene, name, findings).await?,
        None => targets::all(&scene, arguments.probe, findings).await,
    };
    let mut probed = BTreeSet::new();
    for target in &targets {
        let Some(injected) = workload::examine(&scene, target, findings).await else { continue };
        if arguments.probe && probed.insert(pod::service_account(&injected).to_owned()) {
            probe::run(&scene, &target.title, &injected, arguments.timeout, findings).await?;
        }
    }
    Ok(())
}
