//! The mutating admission webhook: [`crate::inject`] behind TLS, with facts from the API server.

mod admin;
mod admission;
pub mod certificates;
mod listener;
mod metrics;
pub mod review;
mod shared_reads;

use std::error::Error;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::Settings;
use crate::cluster::Cluster;
use certificates::{ClientCheck, Serving, Source};
use metrics::Metrics;

/// The API server gives up on an admission after this long.
const LONGEST_ADMISSION: Duration = Duration::from_secs(10);
const VERSION_INTERVAL: Duration = Duration::from_secs(300);

pub struct Config {
    pub settings: Settings,
    pub port: u16,
    pub admin_port: u16,
    pub certificates: Source,
    pub client_check: Option<ClientCheck>,
    /// How long to keep admitting after SIGTERM, while the Service stops sending here.
    pub drain: Duration,
}

struct Webhook {
    settings: Settings,
    cluster: Cluster,
    serving: Arc<Serving>,
    metrics: Metrics,
    /// Unset until the API server has answered once; then its minor version, if that could be read.
    kubernetes_minor: RwLock<Option<Option<u32>>>,
    draining: AtomicBool,
    shared_reads: shared_reads::SharedReads,
    turns: Semaphore,
    large_bodies: Semaphore,
}

impl Webhook {
    fn kubernetes_minor(&self) -> Option<Option<u32>> {
        self.kubernetes_minor.read().ok().and_then(|minor| *minor)
    }

    /// Why it cannot admit a pod now.
    fn not_ready(&self) -> Option<String> {
        if self.draining.load(Ordering::Relaxed) {
            return Some("stopping".into());
        }
        self.kubernetes_minor().map_or(Some("waiting for the API server".into()), |_| self.serving.not_ready())
    }

    /// The cluster may be upgraded under a running webhook.
    async fn follow_version(&self) {
        loop {
            match (self.cluster.kubernetes_minor().await, self.kubernetes_minor.write()) {
                (Ok(minor), Ok(mut known)) => *known = Some(minor),
                (result, _) => warn!(cause = result.err().map(|it| it.message), "cannot read the Kubernetes version"),
            }
            sleep(if self.kubernetes_minor().is_some() { VERSION_INTERVAL } else { Duration::from_secs(1) }).await;
        }
    }
}

pub async fn run(config: Config, cluster: Cluster) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let serving = Arc::new(Serving::default());
    let tls = certificates::server_config(serving.clone(), config.client_check.as_ref())?;
    let (listener, admin_listener) = (listen(config.port)?, listen(config.admin_port)?);
    let webhook = Arc::new(Webhook {
        settings: config.settings,
        cluster,
        serving,
        metrics: Metrics::new()?,
        kubernetes_minor: RwLock::default(),
        draining: false.into(),
        shared_reads: Default::default(),
        turns: Semaphore::new(admission::TURNS),
        large_bodies: Semaphore::new(admission::LARGE_BODIES),
    });
    info!(version = env!("CARGO_PKG_VERSION"), port = config.port, admin_port = config.admin_port, "listening");

    let connections = GracefulShutdown::new();
    let client_names = config.client_check.map(|check| check.names).unwrap_or_default();
    tokio::select! {
        () = listener::serve(listener, tls, client_names, &webhook, &connections) => {}
        () = admin::serve(admin_listener, &webhook) => {}
        () = config.certificates.keep_current(&webhook.cluster, &webhook.serving) => {}
        () = webhook.follow_version() => {}
        () = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            info!("draining");
            webhook.draining.store(true, Ordering::Relaxed);
            sleep(config.drain).await;
        } => {}
    }
    let _ = timeout(LONGEST_ADMISSION, connections.shutdown()).await;
    Ok(())
}

/// With a long queue, since that is where a burst of admissions waits.
fn listen(port: u16) -> Result<TcpListener, String> {
    let on = |socket: std::io::Result<TcpSocket>, address: SocketAddr| {
        let socket = socket?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    on(TcpSocket::new_v6(), (Ipv6Addr::UNSPECIFIED, port).into())
        .or_else(|_| on(TcpSocket::new_v4(), (Ipv4Addr::UNSPECIFIED, port).into()))
        .map_err(|cause| format!("cannot listen on port {port}: {cause}"))
}

type Reply = hyper::Response<http_body_util::Full<bytes::Bytes>>;

fn reply(status: hyper::StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Reply::new(body.into());
    *reply.status_mut() = status;
    reply.headers_mut().insert("content-type", hyper::header::HeaderValue::from_static(content_type));
    reply
}

fn text(status: hyper::StatusCode, body: impl Into<String>) -> Reply {
    reply(status, "text/plain; charset=utf-8", body.into())
}
