//! The supervisor's one loop. It hands each event to the [`State`], and carries out the actions that follow.

mod volumes;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::Signal;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tracing::{error, info};

use crate::admin::{ServedPod, Status};
use crate::cgroups::Cgroups;
use crate::cni::{self, Change, Watch};
use crate::csi::{Call, Sockets};
use crate::options::Options;
use crate::ownership::{self, Ownership};
use crate::state::{Action, State};
use crate::sys;
use volumes::Volumes;
use workers::Workers;

/// How often every pod's guard and redirect are checked.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
const MAX_QUEUED_CALLS: usize = 64;

/// [`crate::ownership`] says how two supervisors take turns.
enum Role {
    /// It would lose a pod that its predecessor serves, as it may after a downgrade. So it waits for that pod or that
    /// supervisor to go.
    Unable {
        reason: String,
    },
    /// It has just started, and asks any predecessor to give way.
    Claimant,
    Owner,
    /// It has seen a successor, and is finishing the redirects that it had begun.
    Leaving,
    /// Its workers serve on until its successor has replaced them.
    Standby,
}

pub struct Supervisor {
    options: Arc<Options>,
    state: State,
    role: Role,
    /// A sweep has begun, and the redirects that it checks have not all been reported on.
    is_sweeping: bool,
    ownership: Ownership,
    /// They stay open when it gives way, so the kubelet finds no gap before the successor's sockets replace them.
    sockets: Option<Sockets>,
    volumes: Volumes,
    workers: Workers,
    /// The kubelet's answer to the driver's registration.
    registration: Result<(), String>,
    status: watch::Sender<Status>,
}

impl Supervisor {
    pub fn new(options: Arc<Options>, cgroups: Cgroups, status: watch::Sender<Status>) -> Result<Self> {
        let volumes = Volumes::new(options.clone(), cgroups)?;
        Ok(Self {
            state: State::default(),
            role: first_role(&volumes)?,
            is_sweeping: false,
            ownership: Ownership::open(&options.state_dir).context("cannot open the locks in --state-dir")?,
            sockets: None,
            volumes,
            workers: Workers::new(options.clone()),
            registration: Err("waiting for the kubelet to register the driver; check node.kubeletDir".into()),
            status,
            options,
        })
    }

    pub async fn run(mut self, mut terminate: Signal) -> Result<()> {
        // The folder is watched before it is read, so no record falls between the two.
        let records = Watch::new(&self.options.cni_results_dir).context("cannot watch --cni-results-dir")?;
        self.state.note_records(Change::All(cni::read_all(&self.options.cni_results_dir)?));
        let (call_sender, mut calls) = mpsc::channel(MAX_QUEUED_CALLS);
        let [mut role_checks, mut sweeps] = [ownership::POLL_INTERVAL, SWEEP_INTERVAL].map(interval);
        role_checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);

        loop {
            let retry = self.state.next_retry();
            tokio::select! {
                _ = terminate.recv() => break,
                Some(call) = calls.recv() => self.answer(call),
                changes = records.next() => changes?.into_iter().for_each(|change| self.note_records(change)),
                (id, report) = self.workers.next_report(&self.state) => {
                    self.state.note_worker(id, report, Instant::now());
                }
                () = sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => {}
                _ = sweeps.tick() => self.sweep()?,
                _ = role_checks.tick() => if !self.change_role(&call_sender)? {
                    continue;
                },
            }
            self.act();
            self.update_status();
            self.finish_sweep();
        }
        info!("stopping");
        // The lock is held until the process exits, so a successor's redirects come after the last of ours.
        self.role = Role::Leaving;
        drop(calls);
        if let Some(sockets) = self.sockets.take() {
            sockets.close().await;
        }
        self.workers.finish_all().await;
        Ok(())
    }

    fn is_owner(&self) -> bool {
        matches!(self.role, Role::Owner)
    }

    /// Returns whether the role has changed.
    fn change_role(&mut self, calls: &mpsc::Sender<Call>) -> Result<bool> {
        self.role = match self.role {
            Role::Claimant if self.ownership.claim()? => self.take_over(calls)?,
            Role::Standby | Role::Unable { .. } if self.ownership.take_if_free()? => self.take_over(calls)?,
            Role::Owner if self.ownership.is_claimed()? => {
                info!("giving way to a newer supervisor");
                self.state.stand_down();
                Role::Leaving
            }
            Role::Leaving if self.state.is_settled() => {
                self.ownership.release()?;
                Role::Standby
            }
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn take_over(&mut self, calls: &mpsc::Sender<Call>) -> Result<Role> {
        self.state.take_over(self.volumes.load().context("cannot read the pods in --state-dir")?);
        self.volumes.guard_all(&mut self.state);
        info!(pods = self.state.pods().len(), "serving this node");
        self.sockets = Some(Sockets::open(&self.options, calls).context("cannot listen in --registry-dir")?);
        Ok(Role::Owner)
    }

    /// If the kubelet has stopped waiting for an answer, it will call again.
    fn answer(&mut self, call: Call) {
        match call {
            Call::Registered(result) => {
                self.registration = result.map_err(|reason| {
                    format!("the kubelet, which must be 1.26 or later, refused the driver: {reason}")
                });
                if let Err(reason) = &self.registration {
                    error!("{reason}");
                }
            }
            // The node is being handed over. The kubelet tries again, and then reaches the successor.
            _ if !self.is_owner() => {}
            Call::Publish(request, reply) => drop(reply.send(self.volumes.publish(&request, &mut self.state))),
            Call::Unpublish(request, reply) => drop(reply.send(self.volumes.unpublish(&request, &mut self.state))),
        }
    }

    /// A new sandbox may be in a new cgroup, if someone has deleted the pod's first one.
    fn note_records(&mut self, change: Change) {
        match &change {
            _ if !self.is_owner() => {}
            Change::One(_, Some(record)) => self.volumes.guard_again(&record.pod, &mut self.state),
            Change::One(_, None) => {}
            Change::All(_) => self.volumes.guard_all(&mut self.state),
        }
        self.state.note_records(change);
    }

    fn sweep(&mut self) -> Result<()> {
        match self.role {
            Role::Owner => {
                self.volumes.guard_all(&mut self.state);
                self.state.check_all_again();
            }
            Role::Unable { .. } => self.role = first_role(&self.volumes)?,
            Role::Claimant | Role::Leaving | Role::Standby => {}
        }
        self.is_sweeping = true;
        Ok(())
    }

    /// Checking the redirects takes buffers on several threads, so memory that was released any earlier would be taken
    /// again at once, and kept until the next sweep.
    fn finish_sweep(&mut self) {
        if self.is_sweeping && self.state.is_settled() {
            self.is_sweeping = false;
            sys::release_free_memory();
        }
    }

    fn act(&mut self) {
        for action in self.state.next_actions(Instant::now()) {
            match action {
                Action::Start(id, pod, netns) => self.workers.start(id, self.volumes.files(&pod.id.uid), pod, netns),
                Action::Redirect(id) => self.workers.redirect(id),
                Action::Stop(id) => self.workers.stop(id),
                Action::Forget(uid) => self.volumes.forget(&uid),
            }
        }
    }

    fn update_status(&self) {
        let mut pods = Vec::new();
        for (pod, worker) in self.state.workers() {
            pods.push(ServedPod { pod: pod.clone(), worker: worker.and_then(|id| self.workers.handle(id)) });
        }
        self.status.send_replace(Status { readiness: self.readiness(), pods });
    }

    /// Readiness lets an upgrade stop the predecessor. A supervisor that has been ready stays so, since Kubernetes would
    /// otherwise stop it before its successor is ready.
    fn readiness(&self) -> Result<(), String> {
        if self.status.borrow().readiness.is_ok() {
            return Ok(());
        }
        if let Role::Unable { reason } = &self.role {
            return Err(reason.clone());
        }
        if !self.is_owner() {
            return Err("waiting for the node's other supervisor to give way".into());
        }
        self.registration.clone()?;
        self.state.why_not_taken_over().map_or(Ok(()), Err)
    }
}

fn first_role(volumes: &Volumes) -> Result<Role> {
    let Some(problem) = volumes.unreadable_pod().context("cannot read the pods in --state-dir")? else {
        return Ok(Role::Claimant);
    };
    let reason = format!("{problem}; delete that pod, or go back to the version that serves it");
    error!("{reason}");
    Ok(Role::Unable { reason })
}
