//! Adds sidekey to a pod. [`inject`] is a pure function; [`cluster`] gathers the facts that it needs, and
//! [`webhook`] serves it to the API server.

mod annotations;
mod app;
pub mod clouds;
pub mod cluster;
mod facts;
pub mod keys;
mod patcher;
pub mod pod;
pub mod quantity;
pub mod settings;
pub mod sidecar;
pub mod sizing;
pub mod spelling;
mod tolerations;
pub mod webhook;

use serde_json::Value;

use annotations::Annotations;
pub use annotations::Origin;
pub use facts::Facts;
use patcher::Patcher;
use pod::Wants;
pub use settings::Settings;

pub struct Injection {
    pub patch: json_patch::Patch,
    pub warnings: Vec<String>,
    /// Present when containers were sized.
    pub sizing: Option<sizing::Report>,
}

/// Why the pod is denied, and what to change.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// What every step reads, and the warnings that they add to.
struct Context<'a> {
    pod: &'a Value,
    facts: &'a Facts,
    settings: &'a Settings,
    annotations: Annotations<'a>,
    warnings: Vec<String>,
}

/// `pod` is a Pod or a pod template, before or after Kubernetes has filled in its defaults.
pub fn inject(pod: &Value, facts: &Facts, settings: &Settings) -> Result<Injection, Refusal> {
    let wants = Wants::of(pod, settings)?;
    let mut patcher = Patcher::new(pod);
    let annotations = Annotations::new(pod, facts, settings);
    let mut context = Context { pod, facts, settings, annotations, warnings: spelling::check_pod(pod, settings) };
    tolerations::apply(&settings.toleration_rules, &mut patcher)?;

    let mut sizing = None;
    if wants.anything() {
        pod::check_shape(pod)?;
        context.warnings.extend(facts.gaps.iter().cloned());
        context.warnings.extend(spelling::check_surroundings(facts, settings));
        if wants.azure_variables {
            clouds::azure::give_to_app(&mut context, &mut patcher)?;
        }
        sizing = sidecar::add(wants, &mut context, &mut patcher)?;
    }
    Ok(Injection { patch: patcher.finish(), warnings: context.warnings, sizing })
}
