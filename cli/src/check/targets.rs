//! Finds the workloads to check.

use anyhow::Result;
use serde_json::{Value, json};
use sidekey_injector::cluster::segment;
use sidekey_injector::pod::{self, Wants};
use sidekey_injector::{keys, spelling};

use super::Scene;
use super::findings::{Findings, Status};
use crate::WrongCall;
use crate::manifest::workload::{KINDS, Kind};

pub struct Target {
    pub title: String,
    /// Null for a service account, whose pod is an imagined one.
    pub workload: Value,
    pub template: Value,
    /// Keys that will do nothing where they are.
    pub misplaced: Vec<String>,
}

impl Target {
    fn new(scene: &Scene, kind: &Kind, mut workload: Value) -> Self {
        workload["kind"] = kind.name.into();
        let template = workload.pointer(kind.template).cloned().unwrap_or_default();
        let misplaced = if kind.name == "Pod" {
            Vec::new()
        } else {
            spelling::check_workload(&workload, &template, &scene.settings)
        };
        Self { title: format!("{}/{}", kind.name.to_lowercase(), pod::name(&workload)), workload, template, misplaced }
    }

    fn of_account(name: &str) -> Self {
        let template = json!({
            "metadata": { "labels": { keys::INJECT_LABEL: "true" } },
            "spec": { "serviceAccountName": name, "containers": [{ "name": "app", "image": "never-pulled" }] },
        });
        Self { title: format!("serviceaccount/{name}"), workload: Value::Null, template, misplaced: Vec::new() }
    }
}

fn collection(scene: &Scene, kind: &Kind) -> String {
    format!("/{}/namespaces/{}/{}", kind.api, segment(&scene.namespace), kind.plural)
}

pub async fn named(scene: &Scene, text: &str, findings: &mut Findings) -> Result<Vec<Target>> {
    let (word, name) = text.split_once('/').unwrap_or(("", text));
    let word = word.split('.').next().unwrap_or_default().to_lowercase();
    if ["sa", "serviceaccount", "serviceaccounts"].contains(&word.as_str()) {
        return Ok(vec![Target::of_account(name)]);
    }
    let kinds: Vec<_> =
        KINDS.iter().filter(|it| ["", &it.name.to_lowercase(), it.plural, it.short].contains(&word.as_str())).collect();
    if kinds.is_empty() || name.is_empty() {
        return Err(
            WrongCall(format!("{text:?} is not a workload; write it as deployment/NAME, pod/NAME or sa/NAME")).into()
        );
    }
    let mut unread = None;
    for kind in kinds {
        match scene.cluster.get(&format!("{}/{}", collection(scene, kind), segment(name))).await {
            Ok(Some(workload)) => return Ok(vec![Target::new(scene, kind, workload)]),
            Err(cause) if kind.name != "PodTemplate" || !word.is_empty() => unread = unread.or(Some(cause)),
            _ => {}
        }
    }
    match unread {
        Some(cause) => findings.unread(text, &cause.message),
        None => findings.add(
            Status::Fail,
            text,
            format!("not found in the namespace {}", scene.namespace),
            "check the name, and -n",
        ),
    }
    Ok(Vec::new())
}

/// Those that ask for sidekey or seem to have meant to, and that nothing else owns.
pub async fn all(scene: &Scene, probe: bool, findings: &mut Findings) -> Vec<Target> {
    let mut targets = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.name != "PodTemplate") {
        let listed = if kind.name == "Pod" {
            Ok(scene.pods.clone())
        } else {
            scene.cluster.list(&collection(scene, kind)).await
        };
        let Some(listed) = findings.read(kind.plural, listed) else { continue };
        let unowned = listed.into_iter().filter(|it| it["metadata"]["ownerReferences"].is_null());
        targets.extend(unowned.map(|workload| Target::new(scene, kind, workload)).filter(|it| {
            let asks = Wants::of(&it.template, &scene.settings).map_or(true, Wants::anything);
            asks || !it.misplaced.is_empty() || !spelling::check_pod(&it.template, &scene.settings).is_empty()
        }));
    }
    if targets.is_empty() {
        findings.pass("workloads", "none asks for sidekey yet");
        targets.extend(probe.then(|| Target::of_account("default")));
    }
    targets
}
