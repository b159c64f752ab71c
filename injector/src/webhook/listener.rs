//! The TLS port. It serves a bounded number of connections; a burst waits in the kernel's queue, not in our memory.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use super::{Webhook, certificates};

const MOST_CONNECTIONS: usize = 128;
/// Beyond this many, each connection is closed after its answer, which a client cannot race with.
const MOST_KEPT_ALIVE: usize = 64;
/// When the port has been full for this long, connections that have been idle this long are closed. An API server in
/// the middle of a burst can take a second or two over a handshake, and must not be taken for idle.
const CROWDED: Duration = Duration::from_secs(5);

struct Port {
    tls: TlsAcceptor,
    client_names: Vec<String>,
    webhook: Arc<Webhook>,
    places: Arc<Semaphore>,
    crowded: Notify,
}

pub async fn serve(
    listener: TcpListener,
    tls: ServerConfig,
    client_names: Vec<String>,
    webhook: &Arc<Webhook>,
    connections: &GracefulShutdown,
) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let port = Arc::new(Port {
        tls: Arc::new(tls).into(),
        client_names,
        webhook: webhook.clone(),
        places,
        crowded: Notify::new(),
    });
    loop {
        let Ok(Ok(place)) = timeout(CROWDED, port.places.clone().acquire_owned()).await else {
            port.crowded.notify_waiters();
            continue;
        };
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (port, watcher) = (port.clone(), connections.watcher());
        tokio::spawn(async move {
            let activity = Activity { busy: false.into(), since: Instant::now().into() };
            tokio::select! {
                () = port.converse(stream, watcher, &activity) => {}
                () = async { while { port.crowded.notified().await; !activity.idle_for(CROWDED) } {} } => {}
            }
            drop(place);
        });
    }
}

struct Activity {
    busy: AtomicBool,
    since: Mutex<Instant>,
}

impl Activity {
    fn set_busy(&self, busy: bool) {
        self.busy.store(busy, Relaxed);
        if let Ok(mut since) = self.since.lock() {
            *since = Instant::now();
        }
    }

    fn idle_for(&self, time: Duration) -> bool {
        !self.busy.load(Relaxed) && self.since.lock().is_ok_and(|since| since.elapsed() >= time)
    }
}

impl Port {
    async fn converse(&self, stream: TcpStream, watcher: Watcher, activity: &Activity) {
        let stream = match self.tls.accept(stream).await {
            Ok(stream) if certificates::client_is_named(stream.get_ref().1.peer_certificates(), &self.client_names) => {
                stream
            }
            Ok(_) => return warn!("refused a client whose certificate has none of the allowed names"),
            Err(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                return warn!("TLS handshake failed: {cause}");
            }
            Err(_) => return,
        };
        let service = service_fn(|request| async {
            activity.set_busy(true);
            let mut reply = self.webhook.handle(request).await;
            activity.set_busy(false);
            if MOST_CONNECTIONS - self.places.available_permits() > MOST_KEPT_ALIVE
                || self.webhook.draining.load(Relaxed)
            {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(reply)
        });
        let _ = watcher
            .watch(http1::Builder::new().max_buf_size(16 << 10).serve_connection(TokioIo::new(stream), service))
            .await;
    }
}
