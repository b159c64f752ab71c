//! The two listeners, and the agent's life from first bind to drained exit.

mod admin;
mod allow_list;
mod call;
mod connections;
mod forward;
pub mod reply;
mod router;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tracing::{error, info};

use crate::cache::EXCHANGE_DEADLINE;
use crate::config::Config;
pub use allow_list::AllowList;
pub use call::Call;
use connections::Port;
pub use router::Router;

const MOST_CONNECTIONS: usize = 512;
const MOST_ADMIN_CONNECTIONS: usize = 16;
const LONGEST_FINISH: Duration = EXCHANGE_DEADLINE.saturating_add(Duration::from_secs(1));

pub async fn run(config: Config) -> io::Result<()> {
    config.cloud_problems.iter().for_each(|problem| error!("{problem}; that cloud is off"));
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let (proxy_port, admin_port, drain) = (config.proxy_port, config.admin_port, config.drain);
    let admin_listener = admin_port.map(listen_everywhere).transpose()?;
    let listener = listen((Ipv4Addr::LOCALHOST, proxy_port).into())?;

    let router = Rc::new(Router::new(config));
    let clouds = router.clouds.iter().map(|cloud| cloud.name()).collect::<Vec<_>>().join(",");
    info!(version = env!("CARGO_PKG_VERSION"), proxy_port, admin_port, clouds, "listening");
    router.clouds.iter().for_each(|cloud| cloud.prefetch());

    let (most, most_admin) = connection_limits();
    if let Some(listener) = admin_listener {
        let port = Port::new("admin", most_admin, admin::Admin::new(router.clone()));
        tokio::task::spawn_local(async move { port.accept(listener).await });
    }
    let port = Port::new("proxy", most, router.clone());
    tokio::select! {
        () = port.accept(listener) => {}
        () = router.quit.notified() => {}
        () = async {
            next(&mut signals).await;
            info!(drain_seconds = drain.as_secs(), "asked to stop");
            tokio::select! { () = sleep(drain) => {}, () = next(&mut signals) => {} }
        } => {}
    }
    tokio::select! { _ = timeout(LONGEST_FINISH, port.finish()) => {}, () = next(&mut signals) => {} }
    Ok(())
}

async fn next([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
}

/// Under a low descriptor limit, leaves enough for exchanges and forwarding.
fn connection_limits() -> (usize, usize) {
    use nix::sys::resource::{Resource, getrlimit};
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize);
    (MOST_CONNECTIONS.min(descriptors / 2), MOST_ADMIN_CONNECTIONS.min(descriptors / 16).max(1))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let attempt = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit this.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    attempt().map_err(|cause| {
        io::Error::new(cause.kind(), format!("cannot listen on {address}: {cause}; choose another port"))
    })
}

fn listen_everywhere(port: u16) -> io::Result<TcpListener> {
    listen((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|_| listen((Ipv4Addr::UNSPECIFIED, port).into()))
}
