//! Decides who answers a request on the proxy port: a cloud, the node, or nobody.

use std::mem;

use hyper::body::Incoming;
use hyper::header::SERVER;
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use sidekey_model::azure;
use sidekey_model::node::CHECK_PATH;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::debug;

use super::allow_list::AllowList;
use super::config::Config;
use super::connections::Handler;
use super::forward::{Forwarder, Forwarding, node_lacks_value};
use crate::check_report::Report;
use crate::cloud::Cloud;
use crate::ec2::{self, Session};
use crate::failure::truncate;
use crate::metrics::{METRICS, RequestMetrics};
use crate::reply::{self, Reply};
use crate::request::{MetadataRequest, find_header};

const MAX_LOGGED_PATH_BYTES: usize = 200;
const NO_IDENTITY_ROUTE: &str = "no_identity";

pub struct Router {
    pub(super) clouds: Vec<Box<dyn Cloud>>,
    cloud_problems: Vec<String>,
    pub(super) quit: Notify,
    allow_quit: bool,
    allow_list: AllowList,
    forwarder: Forwarder,
    metrics: RequestMetrics,
}

impl Router {
    pub fn new(config: Config) -> Self {
        let Config { clouds, cloud_problems, allow_quit, forward: allow_list, metadata_address, .. } = config;
        let forwarder = Forwarder::new(metadata_address);
        let metrics = RequestMetrics::default();
        Self { clouds, cloud_problems, quit: Notify::new(), allow_quit, allow_list, forwarder, metrics }
    }

    /// All of the agent's metrics, in Prometheus's text format.
    pub(super) fn render_metrics(&self) -> prometheus::Result<String> {
        self.metrics.flush();
        for cloud in &self.clouds {
            METRICS.set_expiries(cloud.name(), cloud.first_expiry(), cloud.token_file().expiry());
        }
        METRICS.render()
    }

    /// The route's name and its reply, for all that the agent answers by itself.
    pub async fn answer(&self, request: &MetadataRequest<'_>) -> (&'static str, Reply) {
        // As on EC2, whatever the path. Fluent Bit learns that sessions exist by sending a bad token to the root.
        if Session::of(request) == Session::Invalid && request.path != ec2::SESSION_PATH {
            return (ec2::METADATA_ROUTE, ec2::unauthorized());
        }
        for cloud in &self.clouds {
            if let Some(answer) = cloud.answer(request).await {
                return answer;
            }
        }
        match &*request.path {
            "/readyz" => ("ready", reply::text("ok")),
            CHECK_PATH => {
                let report = Box::pin(Report::gather(&self.clouds, &self.cloud_problems)).await;
                let status = if report.is_ok() { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
                ("check", reply::typed(status, "application/jsonl", report.to_lines()))
            }
            "/quitquitquit" if self.allow_quit && request.method() == Method::POST => {
                self.quit.notify_one();
                ("quit", reply::text("stopping"))
            }
            ec2::SESSION_PATH if self.allow_list.reaches_ec2() => (ec2::SESSION_ROUTE, ec2::open_session(request)),
            // Azure's clients retry a 404. They know this answer from a machine that has no identity.
            azure::TOKEN_PATH => {
                let why = "Identity not found: this pod has no Azure identity; name one on its service account";
                (NO_IDENTITY_ROUTE, reply::error(StatusCode::BAD_REQUEST, "invalid_request", why))
            }
            path if self.clouds.is_empty() && self.allow_list.has_credential_segment(path) => {
                let why = "this pod has no cloud identity, and may not use its node's; name one on its service account";
                (NO_IDENTITY_ROUTE, reply::error(StatusCode::FORBIDDEN, "no_identity", why))
            }
            _ => {
                let why = "sidekey neither serves this path nor forwards it with this method; see --forward";
                ("other", reply::error(StatusCode::NOT_FOUND, "not_found", why))
            }
        }
    }

    /// The node's answer in place of the agent's `own`, if the allow-list permits that.
    async fn prefer_node(&self, head: &Parts, body: Incoming, own: (&'static str, Reply)) -> (&'static str, Reply) {
        let Some(target) = self.allow_list.target(head) else { return own };
        let request = MetadataRequest::new(head);
        let (own_route, own_reply) = &own;

        // The node's session is lent only to a caller who has passed the agent's own guard against forged requests.
        let was_authorized = Session::of(&request) == Session::Open || *own_route == ec2::METADATA_ROUTE;
        let reads_ec2 =
            request.is_get_or_head() && (request.path.is_empty() || ec2::without_version(&request.path).is_some());
        let forwarding = if was_authorized && reads_ec2 { Forwarding::InNodeSession } else { Forwarding::AsSent(body) };
        let reply = self.forwarder.forward(head, target, forwarding).await;

        if reply::is_made_up(own_reply) && node_lacks_value(&reply) {
            return own;
        }
        if self.allow_list.is_platform_identity(&request.path) && is_from_a_plain_vm(&reply) {
            let why = "this node runs no GKE metadata server, and the pod may not use the node's own service account; \
                       turn on Workload Identity for the node pool";
            return (NO_IDENTITY_ROUTE, reply::error(StatusCode::FORBIDDEN, "no_identity", why));
        }
        ("forward", reply)
    }

    fn record(&self, path: &str, route: &'static str, status: StatusCode, received: Instant) {
        self.metrics.record(route, status, received.elapsed());
        debug!(route, status = status.as_u16(), path = truncate(path.to_owned(), MAX_LOGGED_PATH_BYTES), "answered");
    }
}

/// A cloud answers 404 for the paths of its metadata service that it does not serve, and an agent with no identity
/// answers 403 for some. The operator may allow those.
fn node_may_know_better(route: &str, reply: &Reply) -> bool {
    reply.status() == StatusCode::NOT_FOUND || route == NO_IDENTITY_ROUTE || reply::is_made_up(reply)
}

/// Compute Engine's own metadata server names itself so, and serves every caller the node's identity.
fn is_from_a_plain_vm(reply: &Reply) -> bool {
    reply.headers().get(SERVER).is_some_and(|name| name == "Metadata Server for VM")
}

#[async_trait::async_trait(?Send)]
impl Handler for Router {
    fn handle_at_once(&self, head: &mut Parts, received: Instant) -> Option<Reply> {
        // `answer` refuses a bad session on any path.
        if find_header(head, ec2::TOKEN_HEADER).is_some() {
            return None;
        }
        for cloud in &self.clouds {
            if let Some((route, body)) = cloud.answer_from_cache(head, received) {
                let reply = reply::json_reusing(mem::take(&mut head.headers), body);
                self.record(head.uri.path(), route, reply.status(), received);
                return Some(reply);
            }
        }
        None
    }

    async fn handle(&self, head: Parts, body: Incoming, received: Instant) -> Reply {
        let request = MetadataRequest::new(&head);
        let (mut route, mut reply) = self.answer(&request).await;
        if node_may_know_better(route, &reply) {
            // Boxed, so that every request's future does not carry the space that forwarding needs.
            (route, reply) = Box::pin(self.prefer_node(&head, body, (route, reply))).await;
        }
        self.record(&request.path, route, reply.status(), received);
        reply
    }
}
