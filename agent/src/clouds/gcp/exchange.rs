//! The exchange at Google's STS, the optional impersonation after it, and the reading of their replies.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};

use crate::cache::{Grant, Source};
use crate::failure::{Failure, Kind};
use crate::provider::{self, Answer, Assertion, TokenFile, Transport, claims, seconds};

pub(super) const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";
/// STS states no lifetime for some subjects; this is short enough for any.
const UNSTATED_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Sorted, and joined by spaces.
    Access {
        scopes: String,
    },
    Identity {
        audience: String,
    },
}

pub(super) struct Google {
    pub audience: String,
    pub account: Option<String>,
    pub sts: Url,
    pub iam: Url,
    pub token_file: TokenFile,
    pub transport: Rc<Transport>,
}

fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

impl Source for Google {
    const CLOUD: &'static str = "gcp";
    type Key = Key;
    type Secret = String;

    async fn exchange(&self, key: &Key) -> Result<Grant<String>, Failure> {
        let assertion = self.token_file.read().await?;
        // When impersonating, the caller's scopes belong to the second call.
        let scope = match (key, &self.account) {
            (Key::Access { scopes }, None) => scopes,
            _ => CLOUD_PLATFORM,
        };
        let fields = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
            ("subject_token", &assertion.0),
            ("audience", &self.audience),
            ("scope", scope),
        ];
        let federated =
            read_sts(&self.transport.post_form(&under(&self.sts, "/v1/token"), &fields).await?, &assertion)?;
        let Some(account) = &self.account else { return Ok(federated) };

        let (method, body) = match key {
            Key::Access { scopes } => {
                ("generateAccessToken", json!({ "scope": scopes.split(' ').collect::<Vec<_>>() }))
            }
            Key::Identity { audience } => ("generateIdToken", json!({ "audience": audience, "includeEmail": true })),
        };
        let url = under(&self.iam, &format!("/v1/projects/-/serviceAccounts/{account}:{method}"));
        let request = self.transport.client(&url)?.post(url).bearer_auth(&federated.secret);
        let answer = provider::send(request.header("content-type", "application/json").body(body.to_string())).await?;
        read_iam(&answer, &assertion, &Assertion(federated.secret))
    }
}

fn grant(token: &Value, lifetime: Option<Duration>) -> Option<Grant<String>> {
    let secret = Answer::plain_token(token.as_str())?;
    Some(Grant { bytes: secret.len(), secret, lifetime: lifetime?, refresh_in: None })
}

pub fn read_sts(answer: &Answer, assertion: &Assertion) -> Result<Grant<String>, Failure> {
    let body = answer.json();
    let unreadable = || answer.unreadable("Google STS");
    if answer.status.is_success() {
        let lifetime = body.get("expires_in").map_or(Some(UNSTATED_LIFETIME), seconds);
        return grant(&body["access_token"], lifetime).ok_or_else(unreadable);
    }
    let code = assertion.quote(body["error"].as_str().or(body["error"]["status"].as_str()).ok_or_else(unreadable)?);
    let words = body["error_description"].as_str().or(body["error"]["message"].as_str()).unwrap_or_default();
    let mut message = format!("{code}: {}", assertion.quote(words));
    let kind = match code.as_str() {
        "server_error" | "internal_failure" | "temporarily_unavailable" => Kind::Unavailable,
        "quota_exceeded" => Kind::Throttled,
        _ => answer.kind(),
    };
    if kind == Kind::Refused && code != "invalid_scope" {
        let mend = "Check the provider's name, issuer, allowed audiences and attribute condition.";
        message = assertion.explain(&message, mend);
    }
    Err(answer.failure(kind, &code, message))
}

pub fn read_iam(answer: &Answer, assertion: &Assertion, federated: &Assertion) -> Result<Grant<String>, Failure> {
    let body = answer.json();
    let unreadable = || answer.unreadable("Google IAM Credentials");
    if answer.status.is_success() {
        let until = |time: Option<Timestamp>| time.map(|time| answer.time_until(time));
        let access = || grant(&body["accessToken"], until(body["expireTime"].as_str()?.parse().ok()));
        let expiry = || Timestamp::from_second(claims(body["token"].as_str()?)["exp"].as_i64()?).ok();
        return access().or_else(|| grant(&body["token"], until(expiry()))).ok_or_else(unreadable);
    }
    let code = federated.quote(body["error"]["status"].as_str().ok_or_else(unreadable)?);
    let mut message = format!("{code}: {}", federated.quote(body["error"]["message"].as_str().unwrap_or_default()));
    if code == "PERMISSION_DENIED" {
        let mend = "Check that this subject has roles/iam.workloadIdentityUser on the Google service account.";
        message = assertion.explain(&message, mend);
    }
    Err(answer.failure(answer.kind(), &code, message))
}
