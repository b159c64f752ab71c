//! One worker from its start to its exit.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use sidekey_init::Redirect;
use sidekey_model::node::{ForwardLimit, control};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tracing::warn;

use super::control::Control;
use super::handle::{Handle, Request};
use super::{command, conntrack, log};
use crate::cni::Netns;
use crate::guard::METADATA_ADDRESS;
use crate::netns;
use crate::options::Options;
use crate::pod::{Pod, PodRef};
use crate::state::{Fault, Report, WorkerId};
use crate::store::PodFiles;

const PING_INTERVAL: Duration = Duration::from_secs(30);
/// The agent's exit code for settings that it refuses.
const BAD_SETTINGS: i32 = 2;

/// Bounds the threads that are in pods' networks at once, when a whole node is taken over.
static THREADS: Semaphore = Semaphore::const_new(8);

pub struct Task {
    pub id: WorkerId,
    pub pod: Arc<Pod>,
    pub netns: Netns,
    pub files: PodFiles,
    pub options: Arc<Options>,
    pub reports: mpsc::UnboundedSender<(WorkerId, Report)>,
}

struct Process {
    child: Child,
    control: Control,
    port: u16,
}

impl Task {
    pub fn spawn(self) -> Handle {
        let (sender, requests) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            if let Err(fault) = self.run(requests).await {
                self.report(Report::Ended(fault));
            }
        });
        Handle(sender)
    }

    fn report(&self, report: Report) {
        // This fails only while the supervisor exits.
        let _ = self.reports.send((self.id, report));
    }

    /// The process has exited when this returns, so its port is free for the next.
    async fn run(&self, mut requests: mpsc::UnboundedReceiver<Request>) -> Result<(), Fault> {
        let mut process = self.start().await?;
        let outcome = self.serve(&mut process, &mut requests).await;
        let Process { mut child, control, .. } = process;
        if !matches!(outcome, Ok(Request::Finish)) {
            let _ = child.start_kill();
        }
        // A worker finishes its calls and exits when this closes.
        drop(control);
        let _ = child.wait().await;
        outcome.map(drop)
    }

    async fn start(&self) -> Result<Process, Fault> {
        let limit = ForwardLimit(&self.options.allowed_forward_paths);
        let mut command = Command::from(command::build(&self.options.agent, &self.pod, &self.files, limit));
        let (control, workers_end) = Control::new().map_err(cannot("make the worker's socket"))?;
        // Leaving UID 0 also leaves every capability.
        command.uid(self.pod.user).gid(self.pod.user).stdin(workers_end).stdout(Stdio::null()).stderr(Stdio::piped());

        let ports = self.pod.settings.ports;
        let start = move || {
            let port = free_port(ports)?;
            let child = command.arg(format!("--proxy-port={port}")).spawn().map_err(cannot("start the worker"))?;
            Ok((child, port))
        };
        let (mut child, port) = self.in_pods_network(start).await?;
        if let Some(stderr) = child.stderr.take() {
            tokio::spawn(log::copy(stderr, self.pod.id.clone()));
        }
        Ok(Process { child, control, port })
    }

    /// Returns the request that ended it.
    async fn serve(
        &self,
        process: &mut Process,
        requests: &mut mpsc::UnboundedReceiver<Request>,
    ) -> Result<Request, Fault> {
        // A predecessor's worker keeps the pod's calls until this one listens.
        if let Err(cause) = process.control.read_answer().await {
            return Err(process.fault_after(cause).await);
        }
        self.redirect(process.port).await?;

        let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                status = process.child.wait() => return Err(exited(status)),
                _ = pings.tick() => drop(process.ask(control::PING).await?),
                request = requests.recv() => match request.unwrap_or(Request::Kill) {
                    Request::Redirect => self.redirect(process.port).await?,
                    Request::Metrics(reply) => drop(reply.send(process.ask(control::METRICS).await?)),
                    last @ (Request::Kill | Request::Finish) => return Ok(last),
                },
            }
        }
    }

    async fn redirect(&self, port: u16) -> Result<(), Fault> {
        let pod = self.pod.clone();
        let install = move || {
            let is_new = redirect_to(port, pod.user, pod.settings.ports).map_err(cannot_redirect)?;
            // New calls are served even if this fails.
            if is_new && let Err(cause) = conntrack::forget_waiting_calls(pod.settings.ports) {
                let PodRef { namespace, name, uid } = &pod.id;
                warn!(namespace, pod = name, pod_uid = %uid, "calls that waited for the redirect may time out: {cause}");
            }
            Ok(())
        };
        self.in_pods_network(install).await?;
        self.report(Report::Serving);
        Ok(())
    }

    async fn in_pods_network<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let _permit = THREADS.acquire().await;
        netns::run_in(self.open_netns()?, work).await.map_err(cannot("enter the pod's network"))?
    }

    fn open_netns(&self) -> Result<File, Fault> {
        let path = self.options.netns_dir.join(self.netns.file_name());
        netns::open(&path).map_err(cannot("open the pod's network namespace"))?.ok_or(Fault::NoSandbox)
    }
}

impl Process {
    async fn ask(&mut self, request: &str) -> Result<String, Fault> {
        match self.control.ask(request).await {
            Ok(answer) => Ok(answer),
            Err(cause) => Err(self.fault_after(cause).await),
        }
    }

    /// A worker that has closed its socket is exiting, and its status says why. Killing it does not change that status.
    async fn fault_after(&mut self, cause: io::Error) -> Fault {
        if matches!(cause.kind(), ErrorKind::TimedOut | ErrorKind::InvalidData) {
            return Fault::Node(format!("the worker was killed, since {cause}"));
        }
        let _ = self.child.start_kill();
        exited(self.child.wait().await)
    }
}

/// Sends the calling thread's network to the worker at `port`, and holds calls while either of `ports` is closed.
/// Returns false if that was so already.
pub fn redirect_to(port: u16, user: u32, ports: [u16; 2]) -> Result<bool, sidekey_init::Error> {
    let redirect =
        Redirect { from: METADATA_ADDRESS, to: SocketAddrV4::new(Ipv4Addr::LOCALHOST, port), proxy_uid: user };
    sidekey_init::ensure_with_hold(&redirect, &ports)
}

/// During an upgrade, the predecessor's worker has one of the two.
fn free_port(ports: [u16; 2]) -> Result<u16, Fault> {
    for port in ports {
        // It must not listen, or it would take a waiting call and then reset it.
        let bind = |socket: TcpSocket| socket.set_reuseaddr(true).and(socket.bind((Ipv4Addr::LOCALHOST, port).into()));
        match TcpSocket::new_v4().and_then(bind) {
            Ok(()) => return Ok(port),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            Err(error) if error.kind() == ErrorKind::AddrNotAvailable => return Err(Fault::NoLoopback),
            Err(error) => return Err(Fault::Pod(format!("cannot bind 127.0.0.1:{port} in the pod: {error}"))),
        }
    }
    let [first, second] = ports;
    Err(Fault::Pod(format!(
        "the worker's ports {first} and {second} are both in use in the pod; declare the app's ports, and sidekey will \
         choose others"
    )))
}

fn cannot_redirect(cause: sidekey_init::Error) -> Fault {
    match cause {
        // The supervisor has proved that it may change a firewall, so a process of the pod must own the table.
        sidekey_init::Error::NotPermitted => {
            Fault::Pod("something in the pod has locked sidekey's nftables table".into())
        }
        other => Fault::Node(format!("cannot redirect to the worker: {other}")),
    }
}

fn exited(status: io::Result<ExitStatus>) -> Fault {
    match status {
        Ok(status) if status.code() == Some(BAD_SETTINGS) => Fault::Pod("the worker refused the pod's settings".into()),
        Ok(status) => Fault::Node(format!("the worker ended with {status}")),
        Err(cause) => cannot("wait for the worker")(cause),
    }
}

fn cannot(what: &'static str) -> impl Fn(io::Error) -> Fault {
    move |cause| Fault::Node(format!("cannot {what}: {cause}"))
}
