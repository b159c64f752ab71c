//! Reads Entra's replies.

use crate::cache::Grant;
use crate::failure::{Failure, Kind};
use crate::provider::{Answer, Assertion, seconds};

pub fn read(answer: &Answer, assertion: &Assertion) -> Result<Grant<String>, Failure> {
    let body = answer.json();
    if answer.status.is_success() {
        let token = Answer::plain_token(body["access_token"].as_str());
        let (secret, lifetime) = token.zip(seconds(&body["expires_in"])).ok_or_else(|| answer.unreadable("Entra"))?;
        return Ok(Grant { bytes: secret.len(), secret, lifetime, refresh_in: seconds(&body["refresh_in"]) });
    }
    let error = body["error"].as_str().ok_or_else(|| answer.unreadable("Entra"))?;
    let words = assertion.quote(body["error_description"].as_str().unwrap_or(error));
    let in_words = || words.strip_prefix("AADSTS")?.split(':').next()?.parse().ok();
    let Some(number) = body["error_codes"][0].as_u64().or_else(in_words) else {
        return Err(answer.failure(answer.kind(), &format!("http_{}", answer.status.as_u16()), words));
    };
    let code = format!("AADSTS{number}");
    let words = if words.contains(&code) { words } else { format!("{code}: {words}") };
    let presented = |mend: &str| assertion.explain(&words, mend);
    let (kind, message) = match number {
        70021 | 700211 | 700212 | 700213 | 7002138 => (
            Kind::Refused,
            presented(
                "Check that a federated credential of the identity has exactly these, letter case and the issuer's \
                 trailing slash included; a new one takes some minutes to work.",
            ),
        ),
        700016 | 7000112 => {
            (Kind::Refused, format!("Identity not found: {words} Check the client ID and the tenant ID."))
        }
        700024 => {
            (Kind::Unavailable, format!("{words} Check the node's clock, and that the kubelet renews the token."))
        }
        700027 => (Kind::Refused, presented("Check that the issuer publishes the cluster's current signing keys.")),
        90061 | 50166 | 900612 => {
            (Kind::Unavailable, presented("Check that the issuer's discovery document is public."))
        }
        90006 | 90012 | 90024 | 90033 | 90090 => (Kind::Unavailable, words),
        90055 => (Kind::Throttled, words),
        _ => (answer.kind(), words),
    };
    Err(answer.failure(kind, &code, message))
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use serde_json::json;

    use super::*;

    fn assertion() -> Assertion {
        let claims = json!({"iss": "https://i.test", "sub": "system:serviceaccount:a:b", "aud": ["api://x"]});
        Assertion(format!("header.{}.signature-0123456789", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())))
    }

    fn reply(status: u16, body: impl ToString) -> Result<Grant<String>, Failure> {
        read(&Answer::new(status.try_into().unwrap(), &Default::default(), body.to_string().into()), &assertion())
    }

    #[test]
    fn durations_may_be_numbers_or_strings() {
        let grant = reply(200, json!({"access_token": "t", "expires_in": "3599", "refresh_in": 60})).unwrap();
        assert_eq!((grant.lifetime.as_secs(), grant.refresh_in.unwrap().as_secs()), (3599, 60));
    }

    #[test]
    fn errors_are_classed_by_code_before_status() {
        for (status, code, expected) in
            [(401, 700213, 400), (400, 70021, 400), (400, 90033, 503), (400, 90055, 429), (401, 1, 400), (500, 1, 503)]
        {
            let body = json!({"error": "e", "error_description": "one\r\ntwo", "error_codes": [code]});
            let failure = reply(status, body).err().unwrap();
            assert_eq!(failure.status(), expected);
            assert!(failure.message.starts_with(&format!("AADSTS{code}: one two")), "{}", failure.message);
        }
    }

    #[test]
    fn a_mismatch_names_what_was_presented_and_never_the_token() {
        let echo = format!("AADSTS700211: no match for {} or signature-0123456789", assertion().0);
        let message = reply(400, json!({"error": "e", "error_description": echo})).err().unwrap().message;
        assert!(
            message.contains(r#"issuer "https://i.test", subject "system:serviceaccount:a:b" and audience "api://x""#)
        );
        assert!(!message.contains("signature") && !message.contains("eyJ"), "{message}");
    }

    #[test]
    fn what_is_not_entras_protocol_is_transient_and_not_quoted() {
        for (status, body) in [
            (200, "{}"),
            (200, ""),
            (200, r#"{"access_token":"","expires_in":1}"#),
            (200, r#"{"access_token":"hunter2","expires_in":-5}"#),
            (200, r#"{"access_token":"hunter2\"","expires_in":5}"#),
            (403, "<html>hunter2</html>"),
            (302, ""),
        ] {
            let failure = reply(status, body).err().unwrap();
            assert_eq!((failure.kind, failure.code.as_str()), (Kind::Unavailable, "bad_reply"));
            assert!(!failure.message.contains("hunter2"));
        }
    }
}
