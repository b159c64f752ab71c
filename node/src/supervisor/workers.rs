//! The workers that are running, by their IDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::mpsc;
use tracing::error;

use crate::cni::Netns;
use crate::metrics::METRICS;
use crate::options::Options;
use crate::pod::Pod;
use crate::state::{Report, State, WorkerId};
use crate::store::PodFiles;
use crate::worker::{Handle, Task};

pub struct Workers {
    options: Arc<Options>,
    running: BTreeMap<WorkerId, (Arc<Pod>, Handle)>,
    /// A task reports once for each thing that it was asked, and once at its end, so the queue stays short.
    report_sender: mpsc::UnboundedSender<(WorkerId, Report)>,
    reports: mpsc::UnboundedReceiver<(WorkerId, Report)>,
}

impl Workers {
    pub fn new(options: Arc<Options>) -> Self {
        let (report_sender, reports) = mpsc::unbounded_channel();
        Self { options, running: BTreeMap::new(), report_sender, reports }
    }

    pub fn start(&mut self, id: WorkerId, files: PodFiles, pod: Arc<Pod>, netns: Netns) {
        let (options, reports) = (self.options.clone(), self.report_sender.clone());
        let handle = Task { id, pod: pod.clone(), netns, files, options, reports }.spawn();
        self.running.insert(id, (pod, handle));
    }

    pub fn handle(&self, id: WorkerId) -> Option<Handle> {
        self.running.get(&id).map(|(_, handle)| handle.clone())
    }

    pub fn redirect(&self, id: WorkerId) {
        if let Some((_, handle)) = self.running.get(&id) {
            handle.redirect();
        }
    }

    pub fn stop(&mut self, id: WorkerId) {
        if let Some((_, handle)) = self.running.remove(&id) {
            handle.kill();
        }
    }

    pub async fn finish_all(&self) {
        join_all(self.running.values().map(|(_, handle)| handle.finish())).await;
    }

    /// No report is lost if this is cancelled.
    pub async fn next_report(&mut self, state: &State) -> (WorkerId, Report) {
        // The channel never closes, since this holds a sender.
        let Some((id, report)) = self.reports.recv().await else { return std::future::pending().await };
        if let Report::Ended(fault) = &report
            && let Some((pod, _)) = self.running.remove(&id)
            && state.is_failure(id, fault)
        {
            METRICS.worker_failures.inc();
            error!(namespace = pod.id.namespace, pod = pod.id.name, pod_uid = %pod.id.uid, "{fault}");
        }
        (id, report)
    }
}
