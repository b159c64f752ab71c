//! `--probe`: runs the agent by itself, as the workload's service account, for one exchange with each cloud.

use std::time::Duration;

use anyhow::{Result, bail};
use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::cluster::{ApiError, core_path};
use sidekey_injector::pod::{self, items};
use sidekey_injector::sidecar::AGENT;
use sidekey_injector::{inject, keys};
use tokio::time::{Instant, sleep};

use super::Scene;
use super::findings::{Findings, Status, missing_right};
use super::workload::UNKNOWN_TENANT;
use crate::trial::{self, Webhook};
use crate::{interruption, note};

pub async fn run(
    scene: &Scene,
    title: &str,
    injected: &Value,
    timeout: Duration,
    findings: &mut Findings,
) -> Result<()> {
    let check = format!("{title} probe");
    let Some(pods) = candidates(injected, &with_agent(scene, injected).await, timeout) else {
        findings.add(
            Status::Skipped,
            &check,
            "the installation's tenant or image is not known",
            "give --tenant-id and --proxy-image",
        );
        return Ok(());
    };
    // The name is ours before the pod exists, so it is removed even if Ctrl-C comes during its creation.
    let name = format!("sidekey-probe-{:08x}", fastrand::u32(..));
    let interrupted = interruption()?;
    let outcome = match create(scene, &name, pods).await {
        Ok(()) => {
            note!("running the pod {name} in {}", scene.namespace);
            let outcome =
                tokio::select! { lines = finish(scene, &name, timeout) => Some(lines), () = interrupted => None };
            let path = format!("{}/{name}?gracePeriodSeconds=0", core_path(&scene.namespace, "pods"));
            if let Err(cause) = scene.cluster.call(Method::DELETE, &path, None).await {
                findings.add(Status::Warn, &check, format!("the pod {name} was not removed: {cause}"), "delete it");
            }
            let Some(outcome) = outcome else { bail!("interrupted") };
            outcome
        }
        Err(cause) => Err(cause.message),
    };
    match outcome {
        Ok(verdicts) => verdicts.iter().for_each(|verdict| report(verdict, &check, findings)),
        Err(why) if missing_right(&why).is_some() => findings.unread(&check, &why),
        Err(why) => {
            findings.add(Status::Fail, &check, why, "the workload's own sidecar would meet the same; mend that first")
        }
    }
    Ok(())
}

fn report(verdict: &Value, check: &str, findings: &mut Findings) {
    let cloud = verdict["cloud"].as_str().unwrap_or_default();
    match verdict["error"].as_str() {
        None => findings.pass(check, format!("{cloud} gave a credential")),
        Some(error) => {
            let parts = error.find(" Check ").map(|at| error.split_at(at)).or(error.rsplit_once("; "));
            let (cause, mend) = parts.unwrap_or((error, "see docs/troubleshooting.md"));
            findings.add(Status::Fail, check, format!("{cloud}: {cause}"), mend.trim());
        }
    }
}

/// A pod that has only Azure's variables has no agent, so it is injected again with our label.
async fn with_agent(scene: &Scene, injected: &Value) -> Value {
    let mut pod = injected.clone();
    if pod::container(&pod, AGENT).is_some() {
        return pod;
    }
    if let Webhook::Injected(admitted) = trial::ask_about(&scene.cluster, &scene.namespace, &pod).await {
        return admitted;
    }
    pod["metadata"]["labels"] = json!({ keys::INJECT_LABEL: "true" });
    if let Ok(injection) = inject(&pod, &scene.facts, &scene.settings) {
        let _ = json_patch::patch(&mut pod, &injection.patch);
    }
    pod
}

/// The same pod with different resources, smallest first: alone, the agent may be under a LimitRange's Pod minimum.
/// It has none of the workload's labels, so that no Service or controller takes it for one of its own.
fn candidates(workload: &Value, with_agent: &Value, timeout: Duration) -> Option<Vec<Value>> {
    let known = |agent: &&Value| pod::variable(agent, "AZURE_TENANT_ID").is_none_or(|it| it["value"] != UNKNOWN_TENANT);
    let mut agent = pod::container(with_agent, AGENT).filter(known)?.clone();
    let arguments: Vec<_> = items(&agent["args"]).cloned().chain(["--check".into()]).collect();
    json_patch::merge(
        &mut agent,
        &json!({ "args": arguments, "restartPolicy": null, "lifecycle": null, "ports": null }),
    );
    let mounted = |volume: &&Value| items(&agent["volumeMounts"]).any(|mount| mount["name"] == volume["name"]);
    let volumes: Value = items(&with_agent["spec"]["volumes"]).filter(mounted).cloned().collect();
    let mut spec =
        json!({ "restartPolicy": "Never", "serviceAccountName": pod::service_account(workload), "volumes": volumes });
    for field in trial::PLACEMENT {
        spec[field] = with_agent["spec"][field].clone();
    }
    // Should this program be killed, the pod still ends.
    let deadline = json!(timeout.as_secs() + 60);
    let sizes = [agent["resources"].clone(), json!({})]
        .into_iter()
        .chain(items(&workload["spec"]["containers"]).map(|it| it["resources"].clone()));
    let variant = |(resources, deadline): (Value, &Value)| {
        let (mut spec, mut agent) = (spec.clone(), agent.clone());
        (agent["resources"], spec["activeDeadlineSeconds"]) = (resources, deadline.clone());
        spec["containers"] = json!([agent]);
        spec
    };
    Some(sizes.flat_map(|size| [(size.clone(), &deadline), (size, &Value::Null)]).map(variant).collect())
}

async fn create(scene: &Scene, name: &str, specs: Vec<Value>) -> Result<(), ApiError> {
    let mut first_refusal = None;
    for spec in specs {
        let pod = json!({ "metadata": { "name": name, "labels": { "app.kubernetes.io/name": "sidekey-probe" } }, "spec": spec });
        match trial::create(&scene.cluster, &scene.namespace, &pod, false).await {
            Ok(_) => return Ok(()),
            Err(cause) => first_refusal = first_refusal.or(Some(cause)),
        }
    }
    first_refusal.map_or(Ok(()), Err)
}

/// The agent's verdict on each cloud.
async fn finish(scene: &Scene, name: &str, timeout: Duration) -> Result<Vec<Value>, String> {
    let (path, deadline) = (format!("{}/{name}", core_path(&scene.namespace, "pods")), Instant::now() + timeout);
    loop {
        let pod = scene.cluster.get(&path).await.map_err(|it| it.message)?.ok_or("the pod was deleted")?;
        if pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed" {
            let log = trial::log(&scene.cluster, &scene.namespace, name).await.map_err(|it| it.message)?;
            let verdicts: Vec<_> = log.iter().filter(|line| line.get("ok").is_some()).cloned().collect();
            let said: Vec<_> = log.iter().filter_map(|line| line["message"].as_str()).collect();
            return if verdicts.is_empty() {
                Err(format!("the agent did not start: {}", said.join("; ")))
            } else {
                Ok(verdicts)
            };
        }
        let stuck = trial::why_stuck(&pod);
        // A cluster may yet add a node for an unschedulable pod.
        if Instant::now() >= deadline || (stuck.is_some() && pod["spec"]["nodeName"].is_string()) {
            return Err(stuck.unwrap_or(format!("the pod did not finish in {timeout:?}")));
        }
        sleep(Duration::from_millis(250)).await;
    }
}
