//! `AssumeRoleWithWebIdentity`, and the reading of its replies.

use std::rc::Rc;

use reqwest::Url;
use serde::Deserialize;

use super::role::Role;
use crate::cache::{Grant, Source};
use crate::failure::{Failure, Kind};
use crate::provider::{Answer, Assertion, TokenFile, Transport};

pub(super) struct Sts {
    pub role: Role,
    pub endpoint: Url,
    pub session_name: String,
    pub duration: Option<u32>,
    pub token_file: TokenFile,
    pub transport: Rc<Transport>,
}

impl Source for Sts {
    const CLOUD: &'static str = "aws";
    type Key = ();
    type Secret = Credentials;

    async fn exchange(&self, (): &()) -> Result<Grant<Credentials>, Failure> {
        let assertion = self.token_file.read().await?;
        let duration = self.duration.map(|seconds| seconds.to_string());
        let mut fields = vec![
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.role.arn),
            ("RoleSessionName", &self.session_name),
            ("WebIdentityToken", &assertion.0),
        ];
        fields.extend(duration.as_deref().map(|seconds| ("DurationSeconds", seconds)));
        read(&self.transport.post_form(&self.endpoint, &fields).await?, &assertion)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: String,
    expiration: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    assume_role_with_web_identity_result: Option<Success>,
    error: Option<Error>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Success {
    credentials: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Error {
    code: String,
    #[serde(default)]
    message: String,
}

pub fn read(answer: &Answer, assertion: &Assertion) -> Result<Grant<Credentials>, Failure> {
    let document: Document = quick_xml::de::from_reader(&answer.body[..]).unwrap_or_default();
    if let Some(error) = document.error {
        return Err(classify(answer, &error, assertion));
    }
    let grant = || {
        let secret = document.assume_role_with_web_identity_result.filter(|_| answer.status.is_success())?.credentials;
        let parts = [&secret.access_key_id, &secret.secret_access_key, &secret.session_token];
        let bytes = parts.iter().map(|part| Some(Answer::plain_token(Some(part))?.len())).sum::<Option<_>>()?;
        let lifetime = answer.time_until(secret.expiration.trim().parse().ok()?);
        Some(Grant { secret, bytes, lifetime, refresh_in: None })
    };
    grant().ok_or_else(|| answer.unreadable("AWS STS"))
}

/// By code, since STS sends some transient errors with status 400.
fn classify(answer: &Answer, error: &Error, assertion: &Assertion) -> Failure {
    let code = assertion.quote(&error.code);
    let words = format!("{code}: {}", assertion.quote(&error.message));
    let presented = |mend: &str| assertion.explain(&words, mend);
    let (kind, message) = match code.as_str() {
        "AccessDenied" | "IDPRejectedClaim" => {
            (Kind::Refused, presented("Check that the role exists, and that its trust policy names exactly these."))
        }
        // STS also uses this code when it could not fetch the issuer's keys just then.
        "InvalidIdentityToken" if words.contains("retrieve verification key") => (Kind::Unavailable, words),
        "InvalidIdentityToken" => {
            (Kind::Refused, presented("Check that the account has an OIDC provider with this issuer and audience."))
        }
        "IDPCommunicationError" | "ExpiredTokenException" | "RequestTimeout" => (Kind::Unavailable, words),
        _ if code.contains("Throttl") || code == "RequestLimitExceeded" => (Kind::Throttled, words),
        _ => (answer.kind(), words),
    };
    answer.failure(kind, &code, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, body: String) -> Result<Grant<Credentials>, Failure> {
        let date = [(hyper::header::DATE, "Mon, 01 Jan 2024 00:00:00 GMT".parse().unwrap())].into_iter().collect();
        read(&Answer::new(status.try_into().unwrap(), &date, body.into()), &Assertion("projected".into()))
    }

    #[test]
    fn the_lifetime_counts_from_the_providers_clock() {
        let body = |key: &str| {
            format!(
                "<R><AssumeRoleWithWebIdentityResult><New>x</New><Credentials><AccessKeyId>{key}</AccessKeyId>\
                 <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
                 <Expiration>2024-01-01T01:00:00.123456Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>"
            )
        };
        assert_eq!(reply(200, body("k")).ok().unwrap().lifetime.as_secs(), 3600);
        assert_eq!(reply(200, body("")).err().unwrap().code, "bad_reply");
    }

    #[test]
    fn errors_are_classed_by_code() {
        for (status, code, expected) in [
            (403, "AccessDenied", 400),
            (400, "InvalidIdentityToken", 400),
            (400, "ValidationError", 400),
            (400, "IDPCommunicationError", 503),
            (400, "ExpiredTokenException", 503),
            (400, "Throttling", 429),
            (500, "InternalFailure", 503),
        ] {
            let body = format!(
                "<ErrorResponse><Error><Code>{code}</Code><Message>projected</Message></Error></ErrorResponse>"
            );
            let failure = reply(status, body).err().unwrap();
            assert_eq!((failure.status().as_u16(), failure.code.as_str()), (expected, code));
            assert!(!failure.message.contains("projected"));
        }
    }
}
