//! Self-managed certificates: one Secret that the replicas share, and our registration's CA bundle.
//!
//! Every write names the version that it read, so of two racing replicas one wins and the other reads again.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use hyper::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::rotation::{Rotation, renewal_time};
use super::{Identity, Serving, expiry_of, parse_pem, unix_now};
use crate::cluster::{ApiError, Cluster, REGISTRATIONS, core_path, segment};
use crate::pod::items;

const LONGEST_REST: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);
const MANAGER: &str = "sidekey-webhook";

pub struct Managed {
    pub namespace: String,
    pub secret: String,
    pub service: String,
    pub registration: String,
    pub lifetime: Duration,
}

/// What one pass leaves to wait for.
struct Rest {
    time: Duration,
    secret_version: Value,
    registration_version: Value,
}

fn decoded(field: &Value) -> Vec<u8> {
    field.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default()
}

fn version(object: &Value) -> Value {
    object["metadata"]["resourceVersion"].clone()
}

fn problem(message: String) -> ApiError {
    ApiError { status: 0, message }
}

impl Managed {
    pub(super) async fn keep_current(&self, cluster: &Cluster, serving: &Serving) {
        let mut rotation = Rotation::default();
        let secrets = core_path(&self.namespace, "secrets");
        loop {
            match self.reconcile(cluster, serving, &mut rotation).await {
                Ok(rest) => tokio::select! {
                    () = sleep(rest.time) => {}
                    () = changed(cluster, &secrets, &self.secret, &rest.secret_version) => {}
                    () = changed(cluster, REGISTRATIONS, &self.registration, &rest.registration_version) => {}
                },
                Err(ApiError { status: 409, .. }) => sleep(RETRY / 10).await,
                Err(cause) => {
                    serving.report(format!("cannot keep the certificate current: {cause}"));
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn reconcile(&self, cluster: &Cluster, serving: &Serving, rotation: &mut Rotation) -> Result<Rest, ApiError> {
        let (identity, ca, secret_version) = self.stored(cluster).await?;
        let registration_version = self.register(cluster, &ca, rotation).await?;
        let renewal = (renewal_time(identity.not_before, identity.not_after) - unix_now()).max(1).unsigned_abs();
        let mut time = rotation.wait_before_serving(&ca, Instant::now());
        if time.is_zero() {
            serving.serve(identity);
            time = LONGEST_REST.min(Duration::from_secs(renewal));
        }
        Ok(Rest { time, secret_version, registration_version })
    }

    /// The Secret's certificate and CA, replaced first if they are missing, unusable or due.
    async fn stored(&self, cluster: &Cluster) -> Result<(Identity, Vec<u8>, Value), ApiError> {
        let path = format!("{}/{}", core_path(&self.namespace, "secrets"), segment(&self.secret));
        let name = format!("{}.{}.svc", self.service, self.namespace);
        let read = |secret: &Value| {
            let [ca, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|key| decoded(&secret["data"][key]));
            let identity = Identity::from_pem(&certificate, &key)?;
            identity.verify(&ca, &name)?;
            Ok::<_, String>((identity, parse_pem(&ca)?[0].to_vec(), version(secret)))
        };
        let secret = match cluster.get(&path).await? {
            Some(secret) => secret,
            // Created by an apply, since RBAC can limit that to one name, and a plain create it cannot.
            None => {
                let metadata = json!({ "name": self.secret, "labels": { "app.kubernetes.io/name": "sidekey" } });
                cluster
                    .apply(&path, MANAGER, &json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata }))
                    .await?
            }
        };
        if let Some(stored) =
            read(&secret).ok().filter(|(it, ..)| unix_now() < renewal_time(it.not_before, it.not_after))
        {
            return Ok(stored);
        }
        let issued = Identity::issue(std::slice::from_ref(&name), unix_now(), self.lifetime.as_secs() as i64);
        let [ca, certificate, key] =
            issued.map_err(|cause| problem(cause.to_string()))?.map(|pem| BASE64_STANDARD.encode(pem));
        let data = json!({ "ca.crt": ca, "tls.crt": certificate, "tls.key": key });
        let change = json!({ "metadata": { "resourceVersion": version(&secret) }, "data": data });
        let secret = cluster.merge(&format!("{path}?fieldManager={MANAGER}"), &change).await?;
        info!(secret = self.secret, "issued a certificate");
        read(&secret).map_err(problem)
    }

    /// Returns the registration's version.
    async fn register(&self, cluster: &Cluster, ca: &[u8], rotation: &Rotation) -> Result<Value, ApiError> {
        let path = format!("{REGISTRATIONS}/{}", segment(&self.registration));
        let missing = || problem(format!("there is no MutatingWebhookConfiguration named {}", self.registration));
        let registration = cluster.get(&path).await?.ok_or_else(missing)?;
        let bundles: Vec<_> =
            items(&registration["webhooks"]).map(|it| decoded(&it["clientConfig"]["caBundle"])).collect();
        let registered = bundles.iter().flat_map(|pem| parse_pem(pem).unwrap_or_default());
        let unexpired: Vec<_> =
            registered.filter(|it| expiry_of(it) > Some(unix_now())).map(|it| it.to_vec()).collect();
        let wanted: String = rotation.bundle(ca, &unexpired, Instant::now()).iter().map(|der| to_pem(der)).collect();
        if bundles.iter().all(|bundle| bundle == wanted.as_bytes()) {
            return Ok(version(&registration));
        }
        let set = |path: String, value: Value| json!({ "op": "add", "path": path, "value": value });
        let each = (0..bundles.len()).map(|index| {
            set(format!("/webhooks/{index}/clientConfig/caBundle"), BASE64_STANDARD.encode(&wanted).into())
        });
        let patch: Value = each.chain([set("/metadata/resourceVersion".into(), version(&registration))]).collect();
        let path = format!("{path}?fieldManager={MANAGER}");
        Ok(version(&cluster.call(Method::PATCH, &path, Some(("application/json-patch+json", &patch))).await?))
    }
}

fn to_pem(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// Returns soon after the named object leaves the `known` version, or the watch ends.
async fn changed(cluster: &Cluster, collection: &str, name: &str, known: &Value) {
    let path = format!("{collection}?watch=true&fieldSelector=metadata.name%3D{}", segment(name));
    if let Ok(request) = hyper::Request::get(path).body(Vec::new())
        && let Ok(events) = cluster.0.request_events::<Value>(request).await
    {
        let mut events = std::pin::pin!(events);
        while matches!(events.next().await, Some(Ok(kube::core::WatchEvent::Added(object))) if version(&object) == *known)
        {
        }
    }
    sleep(RETRY / 2).await;
}
