//! Checks of one workload: its keys, its admission, its room in the quota, and what its cloud must trust.

use serde_json::{Value, json};
use sidekey_injector::clouds::subject;
use sidekey_injector::pod::{self, Wants, items};
use sidekey_injector::sizing::{QuotaUse, Report};
use sidekey_injector::{Facts, inject, keys, spelling};

use super::Scene;
use super::findings::{Findings, Status, missing_right};
use super::replicas::Replicas;
use super::targets::Target;
use crate::federation;
use crate::trial::{self, Webhook};

/// Stands in for an installed tenant that the user may not read.
pub const UNKNOWN_TENANT: &str = "unknown";

/// Returns the pod as it would be injected.
pub async fn examine(scene: &Scene, target: &Target, findings: &mut Findings) -> Option<Value> {
    let check = |name: &str| format!("{} {name}", target.title);
    target.misplaced.iter().for_each(|warning| findings.relay(Status::Warn, &check("labels"), warning));
    if Wants::of(&target.template, &scene.settings).is_ok_and(|wants| !wants.anything()) {
        spelling::check_pod(&target.template, &scene.settings)
            .iter()
            .for_each(|it| findings.relay(Status::Warn, &check("labels"), it));
        let mend = format!("label the pod template {}: \"true\"", keys::INJECT_LABEL);
        findings.add(Status::Fail, &check("labels"), "its pods do not ask for sidekey", &mend);
        return None;
    }
    let account = pod::service_account(&target.template);
    let Some(service_account) =
        findings.read(&check("service account"), scene.cluster.service_account(&scene.namespace, account).await)?
    else {
        findings.add(Status::Fail, &check("service account"), format!("{account:?} does not exist"), "create it");
        return None;
    };
    let (mut injected, mut settings) = (as_pod(target), scene.settings.clone());
    if settings.tenant_id.is_empty() {
        settings.tenant_id = UNKNOWN_TENANT.into();
    }
    let facts = Facts { service_account, gaps: Vec::new(), ..scene.facts.clone() };
    let (as_admitted, gaps) = scene.classes.fill_in(&injected, &facts.quotas);
    gaps.iter().for_each(|gap| findings.unread(&check("classes"), gap));
    let injection = inject(&as_admitted, &facts, &settings)
        .inspect_err(|it| findings.relay(Status::Fail, &check("injection"), &it.0))
        .ok()?;
    // These two have checks of their own.
    let warnings: Vec<_> = injection
        .warnings
        .iter()
        .filter(|it| !it.contains("Pod Security") && !it.starts_with("ResourceQuota"))
        .collect();
    warnings.iter().for_each(|warning| findings.relay(Status::Warn, &check("annotations"), warning));
    if warnings.is_empty() && target.misplaced.is_empty() {
        findings.pass(&check("annotations"), "all are known, and in their places");
    }
    let plain = injected.clone();
    json_patch::patch(&mut injected, &injection.patch).ok()?;

    // The webhook's own answer is the truth. Where there is none, ours is tried in its place.
    let verdict = match trial::create(&scene.cluster, &scene.namespace, &plain, true).await {
        Ok(pod) if !federation::is_injected(&pod) => {
            trial::create(&scene.cluster, &scene.namespace, &injected, true).await
        }
        verdict => verdict,
    };
    let replicas = Replicas::of(&target.workload, &scene.pods);
    if verdict.is_err()
        && let Webhook::Injected(similar) = trial::ask_about(&scene.cluster, &scene.namespace, &plain).await
    {
        // Its audiences and its agent are still the installation's own.
        injected = similar;
    }
    match verdict {
        Ok(admitted) => {
            findings.pass(&check("admission"), "its pod is admitted with sidekey");
            injected = admitted;
        }
        Err(cause) if missing_right(&cause.message).is_some() => findings.unread(&check("admission"), &cause.message),
        Err(cause) if cause.message.contains(".sidekey.dev") => {
            findings.relay(Status::Fail, &check("admission"), &cause.message)
        }
        // Its running pods may be what fills the quota, and a service account's pod is only an imagined one.
        Err(cause)
            if (cause.message.contains("exceeded quota") && replicas.all_exist()) || target.workload.is_null() => {}
        Err(cause) => findings.add(
            Status::Fail,
            &check("admission"),
            cause.message,
            "change the pod, or the policy that is named",
        ),
    }
    if let Some(report) = injection.sizing.as_ref().filter(|_| !target.workload.is_null()) {
        room(&target.workload, &replicas, report, &check("quota"), findings);
    }
    if let Some((name, variable)) = replicas.outdated(&facts, &settings) {
        let message =
            format!("the pod {name} is older than its service account's identity, and has another {variable} or none");
        let mend = "pods are injected only when created; use `kubectl rollout restart`, or `sidekey inject` again if you use that";
        findings.add(Status::Warn, &check("pods"), message, mend);
    }
    trust(scene, account, &injected, &check("trust"), findings).await;
    Some(injected)
}

/// The pod that its controller would create.
fn as_pod(Target { template, workload, .. }: &Target) -> Value {
    let metadata = &template["metadata"];
    let mut pod = json!({
        "metadata": { "generateName": "sidekey-trial-", "labels": metadata["labels"], "annotations": metadata["annotations"] },
        "spec": template["spec"],
    });
    let claims = items(&workload["spec"]["volumeClaimTemplates"]).map(pod::name);
    let claims = claims.map(|name| json!({ "name": name, "persistentVolumeClaim": { "claimName": name } }));
    let volumes: Vec<_> = items(&template["spec"]["volumes"]).cloned().chain(claims).collect();
    json_patch::merge(&mut pod["spec"], &json!({ "volumes": volumes, "ephemeralContainers": null }));
    pod
}

fn room(workload: &Value, pods: &Replicas<'_>, report: &Report, check: &str, findings: &mut Findings) {
    let (replicas, (plain, injected)) = (pods.wanted, pods.counts());
    let uses = report.costs.iter().flat_map(|cost| cost.quotas.iter().map(move |quota| (cost, quota)));
    let spare = |quota: &QuotaUse| quota.room(plain, injected);
    let Some((cost, quota)) = uses.min_by_key(|(_, quota)| spare(quota)) else {
        return findings.pass(check, "no quota counts its CPU, memory or storage");
    };
    let facts = format!(
        "each pod needs {} of {} with sidekey, and {} has {} of {} used",
        cost.after, cost.key, quota.name, quota.used, quota.hard
    );
    let mend = "raise the quota, or lower the app's resources or the sidekey.dev/proxy- ones";
    let fit = if replicas == 1 { "1 replica fits".into() } else { format!("{replicas} replicas fit") };
    match spare(quota).checked_sub(replicas) {
        None => findings.add(
            Status::Fail,
            check,
            format!("only {} of {replicas} replicas fit: {facts}", spare(quota)),
            mend,
        ),
        Some(0) if workload["kind"] == "Deployment" => {
            findings.add(
                Status::Warn,
                check,
                format!("{fit}, but not the extra pod of a rolling update: {facts}"),
                mend,
            );
        }
        Some(_) => findings.pass(check, format!("{fit}: {facts}")),
    }
}

async fn trust(scene: &Scene, account: &str, injected: &Value, check: &str, findings: &mut Findings) {
    let issuer = match federation::published_issuer(&scene.cluster).await {
        Ok(Some(issuer)) => Ok(Some(issuer)),
        _ => federation::issuer_in_a_token(&scene.cluster, &scene.namespace, account).await,
    };
    let issuer = findings.read(check, issuer).flatten();
    let subject = subject(&scene.namespace, account);
    for (cloud, audience) in
        federation::CLOUDS.iter().filter_map(|cloud| Some((cloud, federation::audience(injected, cloud)?)))
    {
        let shown = issuer.as_deref().unwrap_or("(unknown)");
        findings.pass(check, format!("{cloud} must trust issuer {shown}, subject {subject}, audience {audience}; only --probe tests that it does"));
    }
    if let Some(issuer) = issuer.filter(|it| !it.starts_with("https://") || it.contains("kubernetes.default")) {
        let mend = "give the API server a public https --service-account-issuer, and publish what `sidekey trust issuer` writes";
        findings.add(Status::Warn, check, format!("a cloud cannot fetch the keys of the issuer {issuer}"), mend);
    }
}
