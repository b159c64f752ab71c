//! What AWS's SDKs send, and what they need back.

use std::time::{Duration, SystemTime};

use hyper::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;

use super::Aws;
use crate::server::Call;
use crate::server::reply::{self, Reply};

const TTL_HEADER: &str = "x-aws-ec2-metadata-token-ttl-seconds";
const LONGEST_TTL: u64 = 21_600;

fn error(status: StatusCode, message: &str) -> Reply {
    let code = status.canonical_reason().unwrap_or_default().replace(' ', "");
    reply::json(status, &json!({ "Code": code, "Message": message }))
}

/// In the one form that every SDK parses: whole seconds, with a Z.
fn timestamp(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or_default())
}

impl Aws {
    pub(super) fn open_session(&self, call: &Call<'_>) -> Reply {
        if call.method() != Method::PUT {
            return error(StatusCode::METHOD_NOT_ALLOWED, "a session token is asked for with PUT");
        }
        if call.was_proxied() {
            return error(StatusCode::FORBIDDEN, "a request with an X-Forwarded-For header is refused");
        }
        let ttl =
            call.header(TTL_HEADER).and_then(|text| text.parse().ok()).filter(|ttl| (1..=LONGEST_TTL).contains(ttl));
        let Some(ttl) = ttl else {
            return error(StatusCode::BAD_REQUEST, &format!("send {TTL_HEADER}, from 1 to {LONGEST_TTL}"));
        };
        let Some(token) = self.sessions.open(Duration::from_secs(ttl)) else {
            return error(StatusCode::SERVICE_UNAVAILABLE, "the kernel gave no random bytes");
        };
        let mut reply = reply::text(token);
        // The Go and Rust SDKs reject a token without it.
        reply.headers_mut().insert(TTL_HEADER, ttl.into());
        reply
    }

    pub(super) async fn metadata(&self, call: &Call<'_>, path: &str) -> Reply {
        let session = call.header("x-aws-ec2-metadata-token");
        if !session.map_or(self.allow_v1 && !call.was_proxied(), |token| self.sessions.is_open(token)) {
            return error(StatusCode::UNAUTHORIZED, "send a session token from PUT /latest/api/token, or allow IMDSv1");
        }
        let role = &self.cache.source.role;
        let named_role = path.strip_prefix("meta-data/iam/security-credentials/");
        match (path, &self.region) {
            _ if !call.reads() => error(StatusCode::METHOD_NOT_ALLOWED, "metadata is read with GET"),
            ("meta-data/iam/security-credentials", _) => reply::text(&role.name),
            _ if named_role.is_some_and(|name| name.eq_ignore_ascii_case(&role.name)) => self.credentials().await,
            ("meta-data/placement/region", Some(region)) => reply::text(region),
            // botocore drops the last letter to get the region.
            ("meta-data/placement/availability-zone", Some(region)) => reply::text(format!("{region}a")),
            ("dynamic/instance-identity/document", Some(region)) => reply::json(
                StatusCode::OK,
                &json!({ "accountId": role.account, "region": region, "availabilityZone": format!("{region}a") }),
            ),
            _ => error(
                StatusCode::NOT_FOUND,
                "sidekey serves the role's credentials, and the region if AWS_REGION is set",
            ),
        }
    }

    pub(super) async fn container_credentials(&self, call: &Call<'_>, token: &str) -> Reply {
        if call.header_matches("authorization", token) != Some(true) || call.was_proxied() {
            return error(
                StatusCode::UNAUTHORIZED,
                "send AWS_CONTAINER_AUTHORIZATION_TOKEN as Authorization, and use no proxy",
            );
        }
        if call.reads() { self.credentials().await } else { error(StatusCode::METHOD_NOT_ALLOWED, "use GET") }
    }

    async fn credentials(&self) -> Reply {
        match self.cache.get(&()).await {
            Ok(lease) => reply::json(
                StatusCode::OK,
                &json!({
                    "Code": "Success",
                    "Type": "AWS-HMAC",
                    "AccountId": self.cache.source.role.account,
                    "AccessKeyId": lease.secret.access_key_id,
                    "SecretAccessKey": lease.secret.secret_access_key,
                    "Token": lease.secret.session_token,
                    "LastUpdated": timestamp(lease.expires - lease.lifetime),
                    "Expiration": timestamp(lease.expires),
                }),
            ),
            Err(failure) => reply::failure(&failure, &json!({ "Code": failure.code, "Message": failure.message })),
        }
    }
}
