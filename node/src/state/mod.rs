//! The supervisor's decisions: which pod, which sandbox, which worker, and what to do next. There is no I/O here.
//!
//! The supervisor tells the [`State`] what it has seen, in whatever order that happens, and then asks for
//! [`State::next_actions`]. Those always follow from the whole state, so no order of events can leave a worker running
//! for the wrong pod, or a pod without one.

mod slot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::cni::{Change, Netns, Sandboxes};
use crate::pod::{Pod, PodUid};
pub use slot::{Fault, Report, WorkerId};
use slot::{Phase, Slot};

/// Kubernetes accepts no `runAsUser` this high, so no container can declare a worker's UID.
pub const USERS: Range<u32> = 3_000_000_000..3_000_065_536;
/// How long the tokens of a pod that has no cgroup are kept. The kubelet makes a deleted cgroup again at once, and
/// the pod must then still be known. If it does not, the pod is gone, and its unpublish was missed.
const FORGET_AFTER: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Start a worker in the namespace, and redirect to it.
    Start(WorkerId, Arc<Pod>, Netns),
    /// Make sure that the redirect still leads to this worker.
    Redirect(WorkerId),
    Stop(WorkerId),
    /// Remove the pod from the store.
    Forget(PodUid),
}

/// What a publish is.
#[derive(Debug, PartialEq)]
pub enum Admission {
    New { user: u32 },
    Known(Arc<Pod>),
}

struct Published {
    pod: Arc<Pod>,
    without_cgroup_since: Option<Instant>,
}

#[derive(Default)]
pub struct State {
    pods: BTreeMap<PodUid, Published>,
    sandboxes: Sandboxes,
    slots: BTreeMap<Netns, Slot>,
    /// Only the owner of the node may change a redirect. Any supervisor may stop its own workers.
    is_owner: bool,
    last_worker: WorkerId,
    last_user: u32,
}

impl State {
    /// `pods` are those in the store, which another supervisor may have changed.
    pub fn take_over(&mut self, pods: Vec<Pod>) {
        self.pods.clear();
        for pod in pods {
            self.add_pod(pod);
        }
        self.is_owner = true;
        self.check_all_again();
    }

    pub fn stand_down(&mut self) {
        self.is_owner = false;
    }

    /// Whether no redirect is being written, so that a successor's will not be overwritten.
    pub fn is_settled(&self) -> bool {
        !self.slots.values().any(|slot| matches!(slot.phase, Phase::Starting | Phase::Redirecting))
    }

    pub fn admit(&self, uid: &PodUid, volume_id: &str) -> Result<Admission, &'static str> {
        match self.pods.get(uid) {
            Some(known) if known.pod.volume_id == volume_id => Ok(Admission::Known(known.pod.clone())),
            Some(_) => Err("the pod has two of sidekey's volumes; remove one"),
            None => self.free_user().map(|user| Admission::New { user }).ok_or("the node has too many pods"),
        }
    }

    /// The UIDs are used in turn, so that a new pod does not get that of a worker which has only just been stopped.
    fn free_user(&self) -> Option<u32> {
        let taken: BTreeSet<u32> = self.pods.values().map(|published| published.pod.user).collect();
        let next = self.last_user.saturating_add(1).max(USERS.start);
        (next..USERS.end).chain(USERS).find(|user| !taken.contains(user))
    }

    pub fn add_pod(&mut self, pod: Pod) {
        self.last_user = pod.user;
        self.pods.insert(pod.id.uid.clone(), Published { pod: Arc::new(pod), without_cgroup_since: None });
    }

    /// Whether this is the volume by which the pod is served, and not a second one that was refused.
    pub fn has_volume(&self, uid: &PodUid, volume_id: &str) -> bool {
        self.pod(uid).is_some_and(|pod| pod.volume_id == volume_id)
    }

    pub fn remove_pod(&mut self, uid: &PodUid) {
        self.pods.remove(uid);
    }

    pub fn pod(&self, uid: &PodUid) -> Option<&Arc<Pod>> {
        self.pods.get(uid).map(|published| &published.pod)
    }

    pub fn pods(&self) -> Vec<Arc<Pod>> {
        self.pods.values().map(|published| published.pod.clone()).collect()
    }

    pub fn note_cgroup(&mut self, uid: &PodUid, exists: bool, now: Instant) {
        if let Some(Published { without_cgroup_since: since, .. }) = self.pods.get_mut(uid) {
            *since = if exists { None } else { since.or(Some(now)) };
        }
    }

    pub fn note_records(&mut self, change: Change) {
        match change {
            Change::One(file, Some(record)) => drop(self.sandboxes.0.insert(file, record)),
            Change::One(file, None) => drop(self.sandboxes.0.remove(&file)),
            Change::All(records) => self.sandboxes.0 = records,
        }
    }

    /// The report of a worker that has been stopped already is ignored.
    pub fn note_worker(&mut self, id: WorkerId, report: Report, now: Instant) {
        if let Some(slot) = self.slots.values_mut().find(|slot| slot.worker == id) {
            slot.note(report, now);
        }
    }

    /// Whether a worker's fault is one to log and count. A healthy pod meets some as it starts or ends.
    pub fn is_failure(&self, id: WorkerId, fault: &Fault) -> bool {
        match fault {
            Fault::NoSandbox => false,
            Fault::NoLoopback => self.slots.values().any(|slot| slot.worker == id && slot.keeps_failing()),
            Fault::Pod(_) | Fault::Node(_) => true,
        }
    }

    /// Something else in a pod may have flushed its firewall, and a namespace that was missing may have appeared.
    pub fn check_all_again(&mut self) {
        self.slots.values_mut().for_each(Slot::check_again);
    }

    pub fn next_actions(&mut self, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        if self.is_owner {
            let is_gone = |_: &PodUid, published: &mut Published| {
                published.without_cgroup_since.is_some_and(|since| now >= since + FORGET_AFTER)
            };
            actions.extend(self.pods.extract_if(.., is_gone).map(|(uid, _)| Action::Forget(uid)));
        }

        let wanted = self.wanted_workers();
        let unwanted = self.slots.extract_if(.., |netns, slot| wanted.get(netns) != Some(&slot.pod));
        actions.extend(unwanted.filter(|(_, slot)| slot.has_process()).map(|(_, slot)| Action::Stop(slot.worker)));
        if !self.is_owner {
            return actions;
        }

        for (netns, pod) in wanted {
            let slot = self.slots.entry(netns.clone()).or_insert_with(|| Slot::new(pod));
            if slot.is_due_to_start(now) {
                self.last_worker = self.last_worker.next();
                slot.start(self.last_worker, now);
                actions.push(Action::Start(slot.worker, slot.pod.clone(), netns));
            } else if slot.phase == Phase::RedirectDue {
                slot.phase = Phase::Redirecting;
                actions.push(Action::Redirect(slot.worker));
            }
        }
        actions
    }

    /// A worker belongs in each network namespace of each pod that the kubelet has published.
    fn wanted_workers(&self) -> BTreeMap<Netns, Arc<Pod>> {
        let mut wanted = BTreeMap::new();
        for (netns, uid) in self.sandboxes.owners() {
            if let Some(Published { pod, without_cgroup_since: None }) = self.pods.get(uid) {
                wanted.insert(netns.clone(), pod.clone());
            }
        }
        wanted
    }

    /// When [`Self::next_actions`] will next have a worker to start again.
    pub fn next_retry(&self) -> Option<Instant> {
        self.slots.values().filter_map(Slot::retry_time).min().filter(|_| self.is_owner)
    }

    /// Why the supervisor's predecessor must not be stopped yet. A pod's own fault is no reason, or any tenant could
    /// hold up an upgrade.
    pub fn why_not_taken_over(&self) -> Option<String> {
        self.slots.values().find_map(Slot::why_not_taken_over)
    }

    /// Each pod that has a sandbox, with its worker if that is serving.
    pub fn workers(&self) -> impl Iterator<Item = (&Arc<Pod>, Option<WorkerId>)> {
        let existing = self.slots.values().filter(|slot| slot.phase != Phase::NoSandbox);
        existing.map(|slot| (&slot.pod, slot.is_serving().then_some(slot.worker)))
    }
}
