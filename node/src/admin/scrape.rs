//! Gathers the metrics of the supervisor and of all its workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use super::merge::Merged;
use super::status::{ServedPod, Status};
use crate::metrics::METRICS;

/// However many callers there are, each worker is asked at most this often.
const REUSE_FOR: Duration = Duration::from_secs(1);
/// A worker that is slower is left out, so that it does not cost the other pods their figures.
const WORKER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Scraper {
    status: watch::Receiver<Status>,
    latest: Arc<Mutex<Option<Bytes>>>,
}

impl Scraper {
    pub fn new(status: watch::Receiver<Status>) -> Self {
        Self { status, latest: Arc::default() }
    }

    pub async fn scrape(&self) -> prometheus::Result<Bytes> {
        let mut latest = self.latest.lock().await;
        if let Some(text) = &*latest {
            return Ok(text.clone());
        }
        let text = Bytes::from(self.gather().await?);
        *latest = Some(text.clone());
        self.forget_later();
        Ok(text)
    }

    /// On a full node the text is hundreds of kilobytes, so it is not kept until the next scrape.
    fn forget_later(&self) {
        let latest = self.latest.clone();
        tokio::spawn(async move {
            sleep(REUSE_FOR).await;
            *latest.lock().await = None;
        });
    }

    async fn gather(&self) -> prometheus::Result<String> {
        let pods = one_for_each_name(&self.status.borrow().pods);
        METRICS.ready.set(self.status.borrow().readiness.is_ok().into());
        for ServedPod { pod, worker } in &pods {
            METRICS.worker_up.with_label_values(&[&pod.id.namespace, &pod.id.name]).set(worker.is_some().into());
        }
        let own = METRICS.render();
        // Each scrape makes these series anew, so that those of deleted pods are gone.
        METRICS.worker_up.reset();
        let mut merged = Merged::default();
        merged.add_own(&own?);

        let texts = join_all(pods.iter().map(metrics_of)).await;
        for (served, text) in pods.iter().zip(texts) {
            merged.add_workers(&text.unwrap_or_default(), &served.pod.id);
        }
        Ok(merged.into_text())
    }
}

async fn metrics_of(served: &ServedPod) -> Option<String> {
    timeout(WORKER_TIMEOUT, served.worker.as_ref()?.metrics()).await.ok()?
}

/// For a moment a pod may have two sandboxes, or a successor of the same name. Prometheus takes only one of them.
fn one_for_each_name(pods: &[ServedPod]) -> Vec<ServedPod> {
    let mut by_name = BTreeMap::new();
    for served in pods {
        let chosen = by_name.entry((&served.pod.id.namespace, &served.pod.id.name)).or_insert(served);
        if chosen.worker.is_none() {
            *chosen = served;
        }
    }
    by_name.into_values().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::Pod;

    fn only_pod(number: u32) -> Status {
        Status { readiness: Ok(()), pods: vec![ServedPod { pod: Arc::new(Pod::sample(number)), worker: None }] }
    }

    #[tokio::test(start_paused = true)]
    async fn a_scrape_is_reused_for_a_second_and_then_nothing_of_it_is_kept() {
        let (status, published) = watch::channel(only_pod(1));
        let scraper = Scraper::new(published);
        let first = scraper.scrape().await.unwrap();
        assert!(String::from_utf8_lossy(&first).contains("app-1"));

        status.send_replace(only_pod(2));
        sleep(REUSE_FOR / 2).await;
        assert_eq!(scraper.scrape().await.unwrap(), first);

        sleep(REUSE_FOR).await;
        assert!(first.is_unique());
        assert!(!METRICS.render().unwrap().contains("app-1"));
        let second = String::from_utf8(scraper.scrape().await.unwrap().into()).unwrap();
        assert!(second.contains("app-2") && !second.contains("app-1"), "{second}");
    }
}
