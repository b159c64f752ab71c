//! Waiting, with progress, and with the reason when time runs out.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use sidekey_injector::cluster::{Cluster, core_path};
use sidekey_injector::keys;
use sidekey_injector::pod::{self, items};
use sidekey_injector::settings::Selector;
use tokio::time::{Instant, sleep};

use crate::trial::{self, Webhook};
use crate::{installation, note};

const STEP: Duration = Duration::from_millis(250);
/// A ready pod is usually unreachable for a moment, until kube-proxy has caught up.
const SERVICE_DELAY: Duration = Duration::from_secs(10);

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    let spelt = || {
        Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok().filter(|it| it.as_secs() <= u32::MAX.into())
    };
    seconds.or_else(spelt).ok_or("write it as 90s or 5m")
}

#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time)
    }

    /// `obstacle` says what is still in the way, if anything.
    pub async fn wait(self, what: &str, obstacle: impl AsyncFn() -> Result<Option<String>>) -> Result<()> {
        let mut said = String::new();
        while let Some(why) = obstacle().await? {
            if Instant::now() >= self.0 {
                bail!("timed out waiting for {what}: {why}");
            }
            if why != said {
                note!("waiting for {what}: {why}");
                said = why;
            }
            sleep(STEP).await;
        }
        Ok(())
    }
}

/// Until every pod is a new one and ready, and the old ones have drained.
pub async fn until_rolled(cluster: &Cluster, namespace: &str, deadline: Deadline) -> Result<()> {
    deadline.wait("the webhook's pods", async || rollout_obstacle(cluster, namespace).await).await
}

async fn rollout_obstacle(cluster: &Cluster, namespace: &str) -> Result<Option<String>> {
    let deployment = cluster
        .get(&installation::deployment_path(namespace))
        .await?
        .context("the Deployment is gone; use --upgrade")?;
    let pods = cluster.list(&format!("{}?labelSelector={}", core_path(namespace, "pods"), keys::WEBHOOK_LABEL)).await?;
    let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
    let leaving = pods.iter().filter(|it| it["metadata"].get("deletionTimestamp").is_some()).count();
    let counted = ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted);
    if counted && leaving == 0 && status["observedGeneration"] == deployment["metadata"]["generation"] {
        return Ok(None);
    }
    let not_created =
        items(&status["conditions"]).find(|it| it["type"] == "ReplicaFailure").and_then(|it| it["message"].as_str());
    let mut stuck = not_created.map(str::to_owned).or_else(|| pods.iter().find_map(trial::why_stuck));
    let running_unready = |it: &&serde_json::Value| {
        it["status"]["phase"] == "Running" && it["status"]["containerStatuses"][0]["ready"] == false
    };
    if let Some(unready) = pods.iter().find(running_unready).filter(|_| stuck.is_none()) {
        let log = trial::log(cluster, namespace, pod::name(unready)).await.unwrap_or_default();
        let warning = log.iter().rfind(|line| line["level"] == "WARN").and_then(|line| line["message"].as_str());
        stuck = warning.map(|message| format!("pod {} says: {message}", pod::name(unready)));
    }
    let count = |name: &str| status[name].as_u64().unwrap_or(0);
    let progress = format!(
        "{} of {wanted} new, {} ready, {leaving} leaving",
        count("updatedReplicas"),
        count("availableReplicas")
    );
    Ok(Some(stuck.map_or(progress.clone(), |why| format!("{progress}; {why}"))))
}

pub async fn until_admitting(cluster: &Cluster, namespace: &str, deadline: Deadline) -> Result<()> {
    until_rolled(cluster, namespace, deadline).await?;
    let registration = installation::registration(cluster).await?.context("the registration is gone; use --upgrade")?;
    let selector = Selector::deserialize(&registration["webhooks"][0]["namespaceSelector"]).unwrap_or_default();
    let mut served = cluster.list("/api/v1/namespaces").await?;
    served.retain(|it| selector.matches(&it["metadata"]["labels"]) && it["status"]["phase"] == "Active");
    served.sort_by_key(|it| pod::name(it) != namespace);
    let served =
        served.first().map(pod::name).context("namespaceSelector matches no namespace, so no trial pod can be sent")?;
    // Early enough that a time-out has the real reason.
    let quiet_until = Instant::now() + SERVICE_DELAY.min(deadline.0.saturating_duration_since(Instant::now()) / 2);
    let obstacle = async || {
        Ok(match trial::ask_webhook(cluster, served).await {
            Webhook::Injected(_) => None,
            Webhook::NotCalled => Some("it was admitted without being injected".into()),
            Webhook::Unreachable(_) if Instant::now() < quiet_until => Some("the webhook is not reachable yet".into()),
            Webhook::Unreachable(why) => {
                Some(format!("{why}; if the API server cannot reach pod addresses, use --net-host"))
            }
            Webhook::Answered(why) | Webhook::Unknown(why) => Some(why.message),
        })
    };
    deadline.wait("a trial pod to come back injected", obstacle).await
}
