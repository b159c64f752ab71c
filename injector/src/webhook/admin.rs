//! The plain HTTP port: health and metrics.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::{Reply, Webhook, reply, text};

/// The oldest connection makes room for a new one, so idle ones cannot lock the kubelet out.
const MOST_CONNECTIONS: usize = 32;

pub async fn serve(listener: TcpListener, webhook: &Arc<Webhook>) {
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        open.drain(..open.len().saturating_sub(MOST_CONNECTIONS - 1)).for_each(|oldest| oldest.abort());
        let webhook = webhook.clone();
        let service = service_fn(move |request| ready(Ok::<_, Infallible>(answer(request.uri().path(), &webhook))));
        open.push_back(tokio::spawn(
            http1::Builder::new().max_buf_size(8 << 10).serve_connection(TokioIo::new(stream), service),
        ));
    }
}

fn answer(path: &str, webhook: &Webhook) -> Reply {
    match path {
        "/healthz" => text(StatusCode::OK, "ok"),
        "/readyz" => {
            webhook.not_ready().map_or(text(StatusCode::OK, "ok"), |why| text(StatusCode::SERVICE_UNAVAILABLE, why))
        }
        "/metrics" => match webhook.metrics.render(webhook.serving.expiry()) {
            Ok(metrics) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, metrics),
            Err(cause) => text(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()),
        },
        _ => text(StatusCode::NOT_FOUND, "this port serves /metrics, /healthz and /readyz"),
    }
}
