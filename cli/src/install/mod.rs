//! `sidekey install`.

mod objects;
mod record;
mod render;
mod supplied;
mod transition;
pub mod uninstall;
mod values;
mod wait;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use sidekey_injector::cluster::{Cluster, namespace_path};

use crate::connection::Connection;
use crate::manifest::{self, Format};
use crate::{WrongCall, installation, note, output};
use record::Record;
use wait::Deadline;
pub use wait::parse_duration;

const DEFAULT_NAMESPACE: &str = "sidekey-system";
const MANAGER: &str = "sidekey-install";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const EXAMPLES: &str = "Examples:
  sidekey install --tenant-id $TENANT --image $REGISTRY/sidekey:0.1.0 --proxy-image $REGISTRY/sidekey-proxy:0.1.0 --wait
  sidekey install --upgrade --set defaults.proxy-memory-limit=48Mi
  sidekey install --dry-run -o yaml --values values.yaml";

/// Install or upgrade the webhook, without Helm (in sidekey-system, unless -n says otherwise)
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    values: values::Flags,
    #[command(flatten)]
    certificate: supplied::Flags,
    /// Change an installation, keeping the settings that are not given again
    #[arg(long)]
    upgrade: bool,
    /// Like --upgrade, even to an older version
    #[arg(long)]
    force_upgrade: bool,
    /// Print the objects, and use no cluster
    #[arg(long)]
    dry_run: bool,
    /// The format of --dry-run
    #[arg(short, long, value_enum, requires = "dry_run")]
    output: Option<Format>,
    /// Return only when a trial pod comes back injected
    #[arg(long)]
    wait: bool,
    /// How long to wait, such as 90s or 5m
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = wait::parse_duration)]
    timeout: Duration,
}

/// What is wanted, checked in full before anything is applied.
struct Plan {
    /// The user's own values. Only these are kept, so that an upgrade brings its own defaults.
    overrides: Value,
    values: Value,
    objects: Vec<Value>,
}

impl Plan {
    fn new(arguments: &Arguments, namespace: &str, earlier: Value) -> Result<Self> {
        let supplied = arguments.certificate.load(namespace)?;
        let mut overrides = arguments.values.over(earlier)?;
        supplied.iter().for_each(|it| values::overlay(&mut overrides, &it.values));
        let values = values::complete(&overrides)?;
        let objects = supplied.map(|it| it.secret).into_iter().chain(render::render(&values, namespace)?).collect();
        Ok(Self { overrides, values, objects })
    }
}

fn namespace_object(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })
}

pub async fn run(arguments: &Arguments, connection: &Connection) -> Result<()> {
    let asked = connection.namespace.as_deref();
    if arguments.dry_run {
        let namespace = asked.unwrap_or(DEFAULT_NAMESPACE);
        let objects = [vec![namespace_object(namespace)], Plan::new(arguments, namespace, json!({}))?.objects].concat();
        return output::print(&manifest::write(&objects, arguments.output.unwrap_or_default())?);
    }
    let cluster = connection.cluster().await?;
    let earlier = Record::find(&cluster, asked).await?;
    let upgrading = arguments.upgrade || arguments.force_upgrade;
    let deadline = Deadline::after(arguments.timeout);
    let mut record = match earlier {
        Some(record) if asked.is_some_and(|it| it != record.namespace) && (upgrading || !record.complete) => {
            bail!(WrongCall(format!("sidekey is in the namespace {}; uninstall it to move it", record.namespace)))
        }
        Some(record) if record.complete && !upgrading => {
            note!(
                "sidekey {} is already installed in {}; nothing was changed. Use --upgrade to change it.",
                record.version,
                record.namespace
            );
            return if arguments.wait {
                wait::until_admitting(&cluster, &record.namespace, deadline).await
            } else {
                Ok(())
            };
        }
        Some(record) if record.is_newer_than(VERSION) && !arguments.force_upgrade => {
            bail!(
                "sidekey {} is installed, which is newer than this {VERSION}; use --force-upgrade to go back",
                record.version
            )
        }
        Some(record) => record,
        None => Record::new(asked.unwrap_or(DEFAULT_NAMESPACE)),
    };
    let plan = Plan::new(arguments, &record.namespace, record.values.clone())?;
    for rival in
        installation::rivals(&cluster).await?.iter().filter(|rival| rival.is_azure && plan.values["azureLabel"] == true)
    {
        note!("warning: {}", rival.describe());
    }
    converge(&cluster, &mut record, plan, deadline).await?;
    if arguments.wait {
        wait::until_admitting(&cluster, &record.namespace, deadline).await?;
    }
    note!("sidekey {VERSION} is {} in {}", if arguments.wait { "ready" } else { "applied" }, record.namespace);
    Ok(())
}

/// The record is written first and completed last, so a run that is cut off anywhere is finished by the next.
async fn converge(cluster: &Cluster, record: &mut Record, plan: Plan, deadline: Deadline) -> Result<()> {
    let mut changes = Vec::new();
    for object in plan.objects {
        let path = objects::path(&object);
        let live = cluster.get(&path).await?;
        match (&live, record.objects.contains(&path), object["kind"] == "ServiceAccount") {
            (Some(_), false, true) => note!("using the existing {}, which uninstall will leave", objects::title(&path)),
            (Some(_), false, false) => {
                bail!("{} exists, and sidekey install did not make it; remove it first", objects::title(&path))
            }
            (None, ..) if !objects::kind_is_served(cluster, &object).await? => {
                bail!(
                    "the cluster has no {} of {}; install its operator, or turn that value off",
                    object["kind"],
                    object["apiVersion"]
                )
            }
            _ => changes.push((path, transition::Change::new(object, live.as_ref(), &plan.values))),
        }
    }
    // A supplied certificate is given once, and stays for as long as the values name it.
    let supplied = supplied::path_if_used(&plan.values, &record.namespace);
    let wanted = |path: &String| changes.iter().any(|(it, _)| it == path) || supplied.as_ref() == Some(path);
    let (mut kept, obsolete): (Vec<_>, Vec<_>) = record.objects.iter().cloned().partition(wanted);
    kept.extend(changes.iter().map(|(path, _)| path.clone()).filter(|path| !record.objects.contains(path)));

    if cluster.namespace(&record.namespace).await?.is_none() {
        let mut namespace = namespace_object(&record.namespace);
        namespace["metadata"]["annotations"] = json!({ record::MADE_NAMESPACE: "true" });
        cluster
            .apply(&namespace_path(&record.namespace), MANAGER, &namespace)
            .await
            .context("cannot create the namespace")?;
    }
    (record.version, record.values, record.complete) = (VERSION.into(), plan.overrides, false);
    record.objects = [kept.clone(), obsolete.clone()].concat();
    record.save(cluster).await?;

    let apply = async |path: &str, object: &Value| {
        cluster
            .apply(path, MANAGER, object)
            .await
            .with_context(|| format!("cannot apply {}; run this again to finish", objects::title(path)))
    };
    for (path, change) in &changes {
        apply(path, change.during_roll.as_ref().unwrap_or(&change.object)).await?;
        note!("applied {}", objects::title(path));
    }
    let unfinished: Vec<_> = changes.iter().filter(|(_, change)| change.during_roll.is_some()).collect();
    if !unfinished.is_empty() || !obsolete.is_empty() {
        wait::until_rolled(cluster, &record.namespace, deadline).await.context("run this again to finish")?;
    }
    for (path, change) in unfinished {
        apply(path, &change.object).await?;
    }
    for path in obsolete.iter().rev() {
        objects::delete(cluster, path).await?;
    }
    (record.objects, record.complete) = (kept, true);
    record.save(cluster).await
}
