//! The life of the worker in one network namespace.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::pod::Pod;

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// A worker that lasted this long starts again after the shortest wait.
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// Each start gets a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkerId(u64);

impl WorkerId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Debug)]
pub enum Report {
    /// The worker listens, and the redirect leads to it.
    Serving,
    /// The worker is no more, or never started.
    Ended(Fault),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The runtime's record has outlived its namespace, as it does after a reboot.
    #[error("the pod's network namespace is gone")]
    NoSandbox,
    /// containerd sets up a sandbox's interfaces side by side, so a new pod may have its network before its loopback.
    #[error("the pod has no address 127.0.0.1 for its worker; bring the pod's loopback interface up")]
    NoLoopback,
    /// The pod caused it, with its ports or its settings.
    #[error("{0}")]
    Pod(String),
    #[error("{0}")]
    Node(String),
}

#[derive(Debug, PartialEq)]
pub enum Phase {
    StartDue,
    Starting,
    Serving,
    RedirectDue,
    Redirecting,
    Failed { fault: Fault, retry_at: Instant },
    NoSandbox,
}

pub struct Slot {
    pub pod: Arc<Pod>,
    pub phase: Phase,
    /// The latest that was started here.
    pub worker: WorkerId,
    started_at: Option<Instant>,
    retry_after: Duration,
}

impl Slot {
    pub fn new(pod: Arc<Pod>) -> Self {
        Self { pod, phase: Phase::StartDue, worker: WorkerId::default(), started_at: None, retry_after: FIRST_RETRY }
    }

    pub fn start(&mut self, worker: WorkerId, now: Instant) {
        self.worker = worker;
        self.started_at = Some(now);
        self.phase = Phase::Starting;
    }

    pub fn note(&mut self, report: Report, now: Instant) {
        self.phase = match report {
            Report::Serving => Phase::Serving,
            Report::Ended(Fault::NoSandbox) => Phase::NoSandbox,
            Report::Ended(fault) => {
                if self.started_at.is_some_and(|started_at| now >= started_at + LONGEST_RETRY) {
                    self.retry_after = FIRST_RETRY;
                }
                let retry_at = now + self.retry_after;
                self.retry_after = LONGEST_RETRY.min(self.retry_after * 2);
                Phase::Failed { fault, retry_at }
            }
        };
    }

    /// Whether the quick retries are used up, which takes about six seconds.
    pub fn keeps_failing(&self) -> bool {
        self.retry_after == LONGEST_RETRY
    }

    pub fn check_again(&mut self) {
        match self.phase {
            Phase::Serving => self.phase = Phase::RedirectDue,
            Phase::NoSandbox => self.phase = Phase::StartDue,
            _ => {}
        }
    }

    pub fn is_due_to_start(&self, now: Instant) -> bool {
        self.phase == Phase::StartDue || self.retry_time().is_some_and(|retry_at| now >= retry_at)
    }

    pub fn retry_time(&self) -> Option<Instant> {
        match self.phase {
            Phase::Failed { retry_at, .. } => Some(retry_at),
            _ => None,
        }
    }

    pub fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Serving | Phase::RedirectDue | Phase::Redirecting)
    }

    pub fn has_process(&self) -> bool {
        self.is_serving() || self.phase == Phase::Starting
    }

    pub fn why_not_taken_over(&self) -> Option<String> {
        let (namespace, name) = (&self.pod.id.namespace, &self.pod.id.name);
        match &self.phase {
            Phase::StartDue | Phase::Starting => Some(format!("starting the worker of {namespace}/{name}")),
            Phase::Failed { fault: Fault::Node(cause), .. } => {
                Some(format!("cannot serve {namespace}/{name}: {cause}"))
            }
            _ => None,
        }
    }
}
