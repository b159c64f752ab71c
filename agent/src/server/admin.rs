//! The admin port: metrics and health, never a credential.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use tokio::time::{Instant, sleep_until};

use super::connections::Handler;
use super::router::Router;
use crate::reply::{self, Reply};

/// The whole cluster can reach this port, and it shares a CPU limit with the token port. Spacing its
/// connections and requests keeps a flood in the kernel's queue, where it costs the agent nothing.
const SPACING: Duration = Duration::from_millis(20);

pub struct Admin {
    router: Rc<Router>,
    next_turn: Cell<Instant>,
}

impl Admin {
    pub fn new(router: Rc<Router>) -> Self {
        Self { router, next_turn: Instant::now().into() }
    }

    fn metrics(&self) -> Reply {
        match self.router.render_metrics() {
            Ok(text) => reply::typed(StatusCode::OK, prometheus::TEXT_FORMAT, text),
            Err(cause) => reply::error(StatusCode::INTERNAL_SERVER_ERROR, "metrics", &cause.to_string()),
        }
    }
}

#[async_trait::async_trait(?Send)]
impl Handler for Admin {
    async fn handle(&self, head: Parts, _body: Incoming, _received: Instant) -> Reply {
        self.pace().await;
        match head.uri.path() {
            "/metrics" => self.metrics(),
            "/healthz" | "/readyz" => reply::text("ok"),
            _ => reply::error(StatusCode::NOT_FOUND, "not_found", "this port serves /metrics, /healthz and /readyz"),
        }
    }

    async fn pace(&self) {
        let turn = self.next_turn.get().max(Instant::now());
        self.next_turn.set(turn + SPACING);
        sleep_until(turn).await;
    }
}
