//! No reply makes a reader panic, pass on a token that needs escaping, or repeat the pod's own token.

#![no_main]

use hyper::{HeaderMap, StatusCode};
use sidekey_agent::clouds::{aws, azure, gcp};
use sidekey_agent::provider::{Answer, Assertion};

const PROJECTED: &str = "PROJECTEDTOKEN0123456789";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, body)) = data.split_first() else { return };
    let status = StatusCode::from_u16([200, 400, 429, 500][usize::from(choice % 4)]).unwrap();
    let (answer, assertion) = (Answer::new(status, &HeaderMap::new(), body.into()), Assertion(PROJECTED.into()));
    for read in [
        azure::entra::read(&answer, &assertion).map(|it| it.secret),
        aws::sts::read(&answer, &assertion).map(|it| it.secret.session_token),
        gcp::exchange::read_sts(&answer, &assertion).map(|it| it.secret),
        gcp::exchange::read_iam(&answer, &assertion, &assertion).map(|it| it.secret),
    ] {
        match read {
            Ok(token) => assert!(!token.is_empty() && serde_json::json!(token).to_string().len() == token.len() + 2),
            Err(failure) => assert!(!failure.message.contains(PROJECTED) && failure.message.len() < 2000),
        }
    }
});
