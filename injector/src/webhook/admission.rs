//! Answers one admission request. It only reads from the cluster, so a dry run has no effect.

use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, StatusCode};
use serde_json::Value;
use tokio::time::timeout;
use tracing::{info, warn};

use super::review::Question;
use super::{Reply, Webhook, reply, text};
use crate::cluster::ApiError;
use crate::pod::{self, Wants};
use crate::sidecar::{AGENT, AZURE_PROXY};
use crate::{Facts, inject};

/// The API server's own limit on an object is 3 MiB.
const LARGEST_BODY: u64 = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(3);
/// Admissions worked on at once.
pub const TURNS: usize = 16;
/// A body is read before its turn, so that a slow sender holds none. Large ones are few at a time, to bound memory.
pub const LARGE_BODIES: usize = 2;
const LARGE_BODY: u64 = 64 << 10;

impl Webhook {
    pub(super) async fn handle(&self, request: Request<Incoming>) -> Reply {
        if request.method() != Method::POST || request.uri().path() != "/mutate" {
            return text(StatusCode::NOT_FOUND, "POST an AdmissionReview to /mutate");
        }
        let started = Instant::now();
        let (outcome, reply) = match self.admit(request.into_body(), started).await {
            Ok((outcome, answer)) => (outcome, reply(StatusCode::OK, "application/json", answer.to_string())),
            Err((status, why)) => ("invalid", text(status, why)),
        };
        self.metrics.record_admission(outcome, started.elapsed());
        reply
    }

    async fn admit(&self, body: Incoming, arrived: Instant) -> Result<(&'static str, Value), (StatusCode, String)> {
        let too_large =
            || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body must be whole, and at most {LARGEST_BODY} bytes"));
        let length = body.size_hint().upper().unwrap_or(LARGEST_BODY);
        if length > LARGEST_BODY {
            return Err(too_large());
        }
        let _large = if length > LARGE_BODY { Some(self.large_bodies.acquire().await) } else { None };
        let body = timeout(BODY_TIMEOUT, Limited::new(body, LARGEST_BODY as usize).collect()).await;
        let body = body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into()))?;
        let body = body.map_err(|_| too_large())?.to_bytes();
        let _turn = self.turns.acquire().await;
        let question = Question::parse(&body).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        Ok(Box::pin(self.decide(&question, arrived)).await)
    }

    async fn decide(&self, question: &Question, arrived: Instant) -> (&'static str, Value) {
        if !question.creates_pod() {
            return ("unchanged", question.allow(None));
        }
        let (pod, namespace) = (&question.object, question.namespace.as_str());
        let name = pod["metadata"]["name"].as_str().or(pod["metadata"]["generateName"].as_str());
        let facts = match self.facts(pod, namespace, arrived).await {
            Ok(facts) => facts,
            Err(cause) => {
                warn!(namespace, pod = name, "cannot read the service account: {cause}");
                return (
                    "error",
                    question.deny(503, &format!("sidekey cannot read the pod's service account: {cause}")),
                );
            }
        };
        facts.gaps.iter().for_each(|gap| warn!(namespace, pod = name, "{gap}"));
        match inject(pod, &facts, &self.settings) {
            Ok(injection) => {
                injection.sizing.iter().for_each(|report| self.metrics.record_moves(report));
                (if injection.patch.is_empty() { "unchanged" } else { "injected" }, question.allow(Some(&injection)))
            }
            Err(refusal) => {
                info!(namespace, pod = name, "denied: {refusal}");
                ("denied", question.deny(400, &refusal.0))
            }
        }
    }

    /// Reads only what this pod needs, all at once.
    async fn facts(&self, pod: &Value, namespace: &str, arrived: Instant) -> Result<Facts, ApiError> {
        let wants = Wants::of(pod, &self.settings).unwrap_or_default();
        if !wants.anything() {
            return Ok(Facts::default());
        }
        let policy = async {
            if let Some(facts) = self.shared_reads.since(namespace, arrived) {
                facts
            } else if pod::container(pod, AGENT).is_some() {
                // A reinvocation sizes nothing.
                Facts {
                    namespace: self.cluster.namespace(namespace).await.ok().flatten().unwrap_or_default(),
                    ..Facts::default()
                }
            } else if wants.sidecar || pod::container(pod, AZURE_PROXY).is_some() {
                let began = Instant::now();
                let facts = self.cluster.policy(namespace).await;
                self.shared_reads.offer(namespace, began, &facts);
                facts
            } else {
                Facts::default()
            }
        };
        let (account, facts) = tokio::join!(self.cluster.service_account(namespace, pod::service_account(pod)), policy);
        Ok(Facts {
            service_account: account?.unwrap_or_default(),
            kubernetes_minor: self.kubernetes_minor().flatten(),
            ..facts
        })
    }
}
