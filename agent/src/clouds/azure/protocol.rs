//! What Azure's clients send, and what they need back.

use std::borrow::Cow;
use std::io::Write;
use std::time::UNIX_EPOCH;

use hyper::StatusCode;
use serde_json::{Value, json};

use super::identity::{Selector, SelectorKind};
use crate::cache::Lease;
use crate::failure::{Failure, Kind};
use crate::server::Call;
use crate::server::reply::{self, Reply};

const LONGEST_PARAMETER: usize = 1024;
/// The real service dates `not_before` this long before a token's issue.
const BACKDATING_SECONDS: u64 = 300;

#[derive(Clone, Copy)]
pub(super) enum Protocol<'a> {
    Imds {
        strict: bool,
    },
    /// The 2019 and 2017 forms, and Terraform's mixture of the first with the metadata service's.
    AppService {
        secret: &'a str,
    },
}

impl Protocol<'_> {
    pub fn route(self) -> &'static str {
        match self {
            Self::Imds { .. } => "azure_imds",
            Self::AppService { .. } => "azure_app_service",
        }
    }

    /// Refuses what a forged request could send. SDKs probe with such a request, and expect this answer at once.
    pub fn turn_away(self, call: &Call<'_>) -> Option<Reply> {
        let metadata = call.header("metadata").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let (status, why) = match self {
            Self::Imds { strict: true } if !metadata => {
                (StatusCode::BAD_REQUEST, "Required metadata header not specified")
            }
            _ if call.was_proxied() => (StatusCode::BAD_REQUEST, "A request with an X-Forwarded-For header is refused"),
            Self::Imds { strict: false } => return None,
            _ if !call.reads() => (StatusCode::METHOD_NOT_ALLOWED, "Only GET is supported"),
            Self::Imds { .. } => return None,
            Self::AppService { secret } => {
                // Terraform sends only the Metadata header, which a forged request cannot set either.
                let given =
                    ["x-identity-header", "secret"].into_iter().find_map(|name| call.header_matches(name, secret));
                if given.unwrap_or(metadata) {
                    return None;
                }
                (StatusCode::UNAUTHORIZED, "Send the value of IDENTITY_HEADER in the X-IDENTITY-HEADER header")
            }
        };
        Some(reply::json(status, &self.error_body(status, "invalid_request", why)))
    }

    pub fn failure(self, failure: &Failure) -> Reply {
        let error = match (failure.kind, failure.code.as_str()) {
            (Kind::Refused, "AADSTS500011" | "AADSTS70011") => "invalid_resource",
            (Kind::Refused, _) => "invalid_request",
            (Kind::Throttled, _) => "too_many_requests",
            (Kind::Unavailable, _) => "temporarily_unavailable",
        };
        let mut body = self.error_body(failure.status(), error, &failure.message);
        if let Some(code) = failure.code.strip_prefix("AADSTS").and_then(|number| number.parse::<u64>().ok()) {
            body["error_codes"] = json!([code]);
        }
        reply::failure(failure, &body)
    }

    fn error_body(self, status: StatusCode, error: &str, description: &str) -> Value {
        let mut body = json!({ "error": error, "error_description": description });
        if let Self::AppService { .. } = self {
            body["statusCode"] = status.as_u16().into();
            body["message"] = description.into();
            body["correlationId"] = random_guid().into();
        }
        body
    }
}

fn random_guid() -> String {
    let hex = |digits: usize| (0..digits).map(|_| fastrand::digit(16)).collect::<String>();
    [8, 4, 4, 4, 12].map(hex).join("-")
}

pub struct Ask<'a> {
    pub resource: Cow<'a, str>,
    pub scope: String,
    pub(super) selector: Option<Selector<'a>>,
    /// In lower-case hexadecimal.
    pub rejected_sha256: Option<String>,
}

impl<'a> Ask<'a> {
    pub fn parse(call: &Call<'a>) -> Result<Self, Failure> {
        let invalid = |why: String| Failure::new(Kind::Refused, "invalid_request", why);
        let (mut resource, mut selector, mut rejected_sha256) = (None, None, None);
        for (name, value) in call.parameters().filter(|(_, value)| !value.is_empty()) {
            let too_long = value.len() > LONGEST_PARAMETER;
            let repeated = if name.eq_ignore_ascii_case("resource") {
                resource.replace(value).is_some()
            } else if let Some(kind) = SelectorKind::of(&name) {
                selector.replace(Selector { kind, value }).is_some()
            } else if name == "token_sha256_to_refresh" {
                rejected_sha256.replace(value.replace('-', "").to_ascii_lowercase()).is_some()
            } else {
                continue;
            };
            if repeated {
                return Err(invalid(format!(
                    "{name} repeats an earlier parameter; send one resource and at most one identity"
                )));
            }
            if too_long {
                return Err(invalid(format!("{name} is longer than {LONGEST_PARAMETER} bytes")));
            }
        }
        let resource = resource.ok_or_else(|| invalid("Required query variable 'resource' is missing".into()))?;
        Ok(Self { scope: scope(&resource).map_err(invalid)?, resource, selector, rejected_sha256 })
    }
}

/// Entra takes everything before the last slash as the audience, so a resource's trailing slash stays.
pub fn scope(resource: &str) -> Result<String, String> {
    if resource.is_empty() || resource.bytes().any(|byte| byte <= b' ') {
        return Err("resource must be one URI or application ID, with no spaces".into());
    }
    Ok([resource, if resource.ends_with("/.default") { "" } else { "/.default" }].concat())
}

/// One compact line of strings, in the real service's order: some clients depend on each of those.
pub fn token_body(lease: &Lease<String>, client_id: &str, resource: &str) -> Vec<u8> {
    let expires_in = lease.seconds_left();
    let expires_on = lease.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let not_before = expires_on.saturating_sub(lease.lifetime.as_secs() + BACKDATING_SECONDS);
    let mut body = Vec::with_capacity(lease.secret.len() + client_id.len() + resource.len() + 200);
    // Writing to a Vec cannot fail. The token was checked for characters that need escaping when it arrived.
    let _ = write!(body, r#"{{"access_token":"{}","client_id":"#, lease.secret);
    let _ = serde_json::to_writer(&mut body, client_id);
    let _ = write!(
        body,
        r#","expires_in":"{expires_in}","expires_on":"{expires_on}","ext_expires_in":"{expires_in}","not_before":"{not_before}","resource":"#
    );
    let _ = serde_json::to_writer(&mut body, resource);
    body.extend_from_slice(br#","token_type":"Bearer"}"#);
    body
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_scope_keeps_a_trailing_slash_and_is_not_suffixed_twice() {
        assert_eq!(scope("https://database.windows.net/").unwrap(), "https://database.windows.net//.default");
        assert_eq!(scope("https://vault.azure.net").unwrap(), "https://vault.azure.net/.default");
        assert_eq!(scope("api://x/.default").unwrap(), "api://x/.default");
        assert!(scope("api://x/.default api://y").is_err());
    }

    #[test]
    fn the_body_is_one_line_of_strings_and_users_text_stays_text() {
        let [lifetime, remaining, expires] = [3600, 1000, 1_700_000_000].map(Duration::from_secs);
        let lease = Lease { secret: String::from("abc").into(), lifetime, remaining, expires: UNIX_EPOCH + expires };
        assert_eq!(
            String::from_utf8(token_body(&lease, "c\n", r#"r","x":"\"#)).unwrap(),
            r#"{"access_token":"abc","client_id":"c\n","expires_in":"1000","expires_on":"1700000000","ext_expires_in":"1000","not_before":"1699996100","resource":"r\",\"x\":\"\\","token_type":"Bearer"}"#
        );
    }
}
