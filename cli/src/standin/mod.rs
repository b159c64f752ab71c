//! Strict stand-ins for Entra, AWS STS and Google's token services, shared by the demo and the tests.
//!
//! Each verifies the assertion's signature, issuer, subject, audience and expiry, and refuses in its own cloud's
//! words. What they issue is good for nothing.

mod aws;
mod entra;
mod google;
pub mod jwt;
pub mod server;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use hyper::{Request, Response};
use serde::Serialize;
use serde_json::Value;

use jwt::Flaw;

pub const TENANT: &str = "11111111-1111-4111-8111-111111111111";
pub const AWS_ROLE: &str = "arn:aws:iam::123456789012:role/demo";
pub const GCP_PROVIDER: &str = "projects/123456789/locations/global/workloadIdentityPools/demo-pool/providers/cluster";
pub const GCP_ACCOUNT: &str = "demo-app@demo-project.iam.gserviceaccount.com";

pub struct AzureIdentity {
    pub client_id: &'static str,
    pub object_id: &'static str,
    /// An app registration has none.
    pub resource_id: Option<&'static str>,
}

pub const AZURE_IDENTITIES: [AzureIdentity; 2] = [
    AzureIdentity {
        client_id: "22222222-2222-4222-8222-222222222222",
        object_id: "aaaaaaaa-2222-4222-8222-222222222222",
        resource_id: Some(
            "/subscriptions/demo/resourcegroups/demo/providers/Microsoft.ManagedIdentity/userAssignedIdentities/app",
        ),
    },
    AzureIdentity {
        client_id: "33333333-3333-4333-8333-333333333333",
        object_id: "bbbbbbbb-3333-4333-8333-333333333333",
        resource_id: None,
    },
];

/// What the clouds have been told to trust.
#[derive(Clone, serde::Deserialize)]
pub struct Trust {
    pub issuer: String,
    /// The issuer's JSON Web Key Set.
    pub keys: Value,
    pub subjects: Vec<String>,
    pub azure_audience: String,
}

#[derive(Clone, Serialize)]
pub struct Exchange {
    pub cloud: &'static str,
    pub status: u16,
    /// The scope or role that was asked for.
    pub asked: String,
    pub host: String,
    pub path: String,
}

pub struct Clouds {
    trust: Mutex<Trust>,
    exchanges: Mutex<Vec<Exchange>>,
}

type Form = HashMap<String, String>;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn field<'a>(form: &'a Form, name: &str) -> &'a str {
    form.get(name).map_or("", String::as_str)
}

pub fn respond(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response<Bytes> {
    Response::builder().status(status).header("content-type", content_type).body(body.into()).unwrap_or_default()
}

pub fn respond_json(status: u16, body: &Value) -> Response<Bytes> {
    respond(status, "application/json; charset=utf-8", body.to_string())
}

impl Clouds {
    pub fn new(trust: Trust) -> Self {
        Self { trust: trust.into(), exchanges: Mutex::default() }
    }

    pub fn trust(&self) -> MutexGuard<'_, Trust> {
        locked(&self.trust)
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        locked(&self.exchanges).clone()
    }

    pub fn answer(&self, request: &Request<Bytes>) -> Response<Bytes> {
        let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_form = header("content-type").starts_with("application/x-www-form-urlencoded");
        let form: Form = form_urlencoded::parse(if is_form { request.body() } else { &[] }).into_owned().collect();
        let (path, trust) = (request.uri().path(), self.trust().clone());
        let (cloud, asked, response) = if request.method() != "POST" {
            return respond(405, "text/plain", "POST only");
        } else if let Some(tenant) = path.strip_suffix("/oauth2/v2.0/token").and_then(|it| it.rsplit('/').next()) {
            ("azure", field(&form, "scope"), entra::token(tenant, &form, &trust))
        } else if path == "/" {
            ("aws", field(&form, "RoleArn"), aws::assume_role(&form, &trust))
        } else if path == "/v1/token" {
            ("gcp", field(&form, "scope"), google::exchange(&form, header("authorization"), &trust))
        } else if let Some(call) = path.strip_prefix("/v1/projects/-/serviceAccounts/") {
            ("gcp", call, google::impersonate(call, header("authorization"), request.body()))
        } else {
            return respond(404, "text/html", "<html>Not Found</html>");
        };
        let status = response.status().as_u16();
        locked(&self.exchanges).push(Exchange {
            cloud,
            status,
            asked: asked.into(),
            host: header("host").into(),
            path: path.into(),
        });
        response
    }
}

impl Trust {
    fn check(&self, assertion: &str, audiences: &[&str]) -> Result<Value, Flaw> {
        let claims = jwt::verify(assertion, &self.keys)?;
        let presented = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        if claims["iss"] != self.issuer {
            Err(Flaw::Issuer)
        } else if !presented.iter().any(|it| audiences.iter().any(|audience| it == audience)) {
            Err(Flaw::Audience)
        } else if !self.subjects.iter().any(|subject| claims["sub"] == *subject) {
            Err(Flaw::Subject)
        } else {
            Ok(claims)
        }
    }
}
