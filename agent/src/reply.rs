//! Builders for replies.

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};
use serde_json::{Value, json};

use crate::failure::Failure;

/// Our own bytes, or the node's as they arrive.
pub type Reply = Response<Either<Full<Bytes>, Incoming>>;

pub const JSON: &str = "application/json; charset=utf-8";

pub fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Either::Left(Full::new(body.into())));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// A [`JSON`] reply in the memory of its request's headers, which saves two allocations.
pub(crate) fn json_reusing(mut headers: HeaderMap, body: Bytes) -> Reply {
    // hyper keeps a reply's map for as long as the connection is idle, so a large one would add to every connection.
    const MAX_REUSED_CAPACITY: usize = 12;
    if headers.capacity() > MAX_REUSED_CAPACITY {
        return typed(StatusCode::OK, JSON, body);
    }
    headers.clear();
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
    let mut reply = Response::new(Either::Left(Full::new(body)));
    *reply.headers_mut() = headers;
    reply
}

pub fn text(body: impl Into<String>) -> Reply {
    typed(StatusCode::OK, "text/plain; charset=utf-8", body.into())
}

/// With no charset, since some clients compare the whole header.
pub fn json(status: StatusCode, body: &Value) -> Reply {
    typed(status, "application/json", body.to_string())
}

pub fn error(status: StatusCode, error: &str, description: &str) -> Reply {
    json(status, &json!({ "error": error, "error_description": description }))
}

#[derive(Clone)]
struct MadeUp;

/// Marks a reply that stands in for a fact about the node. The node's own wins where the path may be forwarded.
pub(crate) fn made_up(mut reply: Reply) -> Reply {
    reply.extensions_mut().insert(MadeUp);
    reply
}

pub(crate) fn is_made_up(reply: &Reply) -> bool {
    reply.extensions().get::<MadeUp>().is_some()
}

/// `body` is the failure in the shape that its cloud's clients read.
pub fn failure(failure: &Failure, body: &Value) -> Reply {
    let mut reply = json(failure.status(), body);
    if let Some(wait) = failure.retry_after {
        reply.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
    }
    reply
}

#[cfg(test)]
mod tests {
    use hyper::header::HeaderName;

    use super::*;

    #[test]
    fn a_reply_keeps_none_of_its_requests_headers_and_no_large_map() {
        for count in [0, 2, 12, 13, 100] {
            let header = |number| (HeaderName::try_from(format!("x-{number}")).unwrap(), HeaderValue::from(number));
            let reply = json_reusing((0..count).map(header).collect(), Bytes::new());
            assert_eq!(reply.headers(), typed(StatusCode::OK, JSON, "").headers(), "{count}");
            assert!(reply.headers().capacity() <= 12, "{count}");
        }
    }
}
