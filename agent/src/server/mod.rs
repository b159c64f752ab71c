//! The two listeners, and the agent's life from first bind to drained exit.

mod admin;
mod allow_list;
mod config;
mod connections;
mod forward;
mod node_session;
mod router;
mod supervisor;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use nix::sys::prctl::set_dumpable;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tracing::{error, info};

use crate::cache::EXCHANGE_TIMEOUT;
pub use crate::reply;
/// Its name in release 0.1.0.
pub use crate::request::MetadataRequest as Call;
pub use allow_list::AllowList;
pub use config::Config;
use connections::{BACKLOG, Port, SHUTDOWN_GRACE};
pub use router::Router;
use supervisor::Supervisor;

const MAX_CONNECTIONS: usize = 1024;
const MAX_ADMIN_CONNECTIONS: usize = 16;
/// For the admin port, exchanges and forwarding.
const RESERVED_DESCRIPTORS: usize = 128;
/// Long enough for a request that arrives at the last moment, and starts an exchange, to get its reply.
const SHUTDOWN_TIMEOUT: Duration =
    SHUTDOWN_GRACE.saturating_add(EXCHANGE_TIMEOUT).saturating_add(Duration::from_secs(1));
/// The same as a sidecar's default memory limit.
const MAX_WORKER_DATA_BYTES: u64 = 32 << 20;
/// That limit does not count the kernel's buffers, which would grow to megabytes for a caller that never reads.
const WORKER_SOCKET_BUFFER_BYTES: u32 = 16 << 10;

pub async fn run(config: Config) -> io::Result<()> {
    serve(config, None).await
}

/// Serves one pod for `sidekey-node`, until that asks it to stop or has gone.
pub async fn run_as_worker(config: Config) -> io::Result<()> {
    // A node's workers share one container, and running out of memory would kill them all. With a limit of its own, a
    // worker that its pod floods dies alone.
    setrlimit(Resource::RLIMIT_DATA, MAX_WORKER_DATA_BYTES, MAX_WORKER_DATA_BYTES)?;
    // The core dump of such a worker would put its pod's credentials on the node's disk.
    set_dumpable(false)?;
    serve(config, Some(Supervisor::on_standard_input()?)).await
}

async fn serve(config: Config, supervisor: Option<Supervisor>) -> io::Result<()> {
    for problem in &config.cloud_problems {
        error!("{problem}; that cloud is off");
    }
    let mut signals = StopSignals::new()?;
    let Config { proxy_port, admin_port, drain, .. } = config;
    let admin_listener = admin_port.map(listen_everywhere).transpose()?;
    let buffer_bytes = supervisor.is_some().then_some(WORKER_SOCKET_BUFFER_BYTES);
    let listener = listen((Ipv4Addr::LOCALHOST, proxy_port).into(), buffer_bytes)?;

    let router = Rc::new(Router::new(config));
    let clouds = router.clouds.iter().map(|cloud| cloud.name()).collect::<Vec<_>>().join(",");
    info!(version = env!("CARGO_PKG_VERSION"), proxy_port, admin_port, clouds, "listening");
    for cloud in &router.clouds {
        cloud.prefetch();
    }

    let (max_connections, max_admin_connections) = connection_limits(raise_descriptor_limit());
    if let Some(listener) = admin_listener {
        let port = Port::new("admin", max_admin_connections, Rc::new(admin::Admin::new(router.clone())));
        tokio::task::spawn_local(async move { port.accept(&listener).await });
    }
    if let Some(supervisor) = supervisor {
        tokio::task::spawn_local(supervisor.serve(router.clone()));
    }
    let port = Port::new("proxy", max_connections, router.clone());
    tokio::select! {
        () = port.accept(&listener) => {}
        () = router.quit.notified() => {}
        () = wait_for_signal_and_drain(&mut signals, drain) => {}
    }
    // Callers that have connected get their replies, unless another signal comes.
    tokio::select! {
        _ = timeout(SHUTDOWN_TIMEOUT, port.shut_down(listener)) => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// The app may need credentials while it shuts down, so the agent serves on for `drain`, or until a second signal.
async fn wait_for_signal_and_drain(signals: &mut StopSignals, drain: Duration) {
    signals.next().await;
    info!(drain_seconds = drain.as_secs(), "asked to stop");
    tokio::select! {
        () = sleep(drain) => {}
        () = signals.next() => {}
    }
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn new() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Some runtimes start a container with a soft limit of 1024, and let it raise that. Returns the limit in effect.
fn raise_descriptor_limit() -> usize {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return usize::MAX };
    let limit = if setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok() { hard } else { soft };
    limit.try_into().unwrap_or(usize::MAX)
}

/// The limits of the proxy port and the admin port.
fn connection_limits(descriptors: usize) -> (usize, usize) {
    let for_callers = descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2);
    (MAX_CONNECTIONS.min(for_callers), MAX_ADMIN_CONNECTIONS.min(descriptors / 16).max(1))
}

fn listen(address: SocketAddr, buffer_bytes: Option<u32>) -> io::Result<TcpListener> {
    let attempt = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit these.
        socket.set_nodelay(true)?;
        if let Some(bytes) = buffer_bytes {
            socket.set_send_buffer_size(bytes)?;
            socket.set_recv_buffer_size(bytes)?;
        }
        socket.bind(address)?;
        socket.listen(BACKLOG.into())
    };
    attempt().map_err(|cause| {
        io::Error::new(cause.kind(), format!("cannot listen on {address}: {cause}; choose another port"))
    })
}

fn listen_everywhere(port: u16) -> io::Result<TcpListener> {
    listen((Ipv6Addr::UNSPECIFIED, port).into(), None).or_else(|_| listen((Ipv4Addr::UNSPECIFIED, port).into(), None))
}
