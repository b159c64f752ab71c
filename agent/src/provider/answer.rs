//! A provider's reply, and what any cloud can conclude from its status alone.

use std::time::{Duration, SystemTime};

use hyper::StatusCode;
use hyper::header::{DATE, HeaderMap, RETRY_AFTER};
use jiff::Timestamp;
use serde_json::Value;

use crate::failure::{Failure, Kind};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Option<Duration>,
    /// The provider's time if it gave one, so that our own clock's error changes no lifetime.
    now: Timestamp,
}

impl Answer {
    pub fn new(status: StatusCode, headers: &HeaderMap, body: Vec<u8>) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let date = |text: &str| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
        let now = header(DATE).and_then(date).or_else(|| SystemTime::now().try_into().ok()).unwrap_or_default();
        let mut answer = Self { status, body, retry_after: None, now };
        let wait =
            |text: &str| text.parse().ok().map(Duration::from_secs).or_else(|| Some(answer.time_until(date(text)?)));
        answer.retry_after = header(RETRY_AFTER).and_then(wait).map(|wait| wait.min(LONGEST_RETRY_AFTER));
        answer
    }

    pub fn time_until(&self, time: Timestamp) -> Duration {
        time.duration_since(self.now).try_into().unwrap_or_default()
    }

    /// Null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// For an error whose code says nothing more.
    pub fn kind(&self) -> Kind {
        match self.status.as_u16() {
            429 => Kind::Throttled,
            408 => Kind::Unavailable,
            400..500 => Kind::Refused,
            _ => Kind::Unavailable,
        }
    }

    pub fn failure(&self, kind: Kind, code: &str, message: String) -> Failure {
        Failure { retry_after: self.retry_after, ..Failure::new(kind, code, message) }
    }

    /// Not the provider's protocol at all. The body is never quoted: it could hold a credential.
    pub fn unreadable(&self, provider: &str) -> Failure {
        let kind = if self.kind() == Kind::Throttled { Kind::Throttled } else { Kind::Unavailable };
        let (status, length) = (self.status, self.body.len());
        let message = format!(
            "{provider} answered {status} with {length} bytes that hold neither a usable credential nor an error; \
             check its address, and any proxy on the way"
        );
        self.failure(kind, "bad_reply", message)
    }

    /// A credential that needs no escaping in a JSON string or a header.
    pub fn plain_token(text: Option<&str>) -> Option<String> {
        let plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
        text.filter(|text| !text.is_empty() && text.bytes().all(plain)).map(str::to_owned)
    }
}

/// A count of seconds, which providers send as a number or as a string.
pub fn seconds(value: &Value) -> Option<Duration> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_a_date_and_capped() {
        for (header, expected) in
            [("7", Some(7)), ("Mon, 01 Jan 2024 00:01:30 GMT", Some(90)), ("99999999", Some(3600)), ("-1", None)]
        {
            let headers = [(DATE, "Mon, 01 Jan 2024 00:00:00 GMT"), (RETRY_AFTER, header)];
            let headers = headers.into_iter().map(|(name, value)| (name, value.parse().unwrap())).collect();
            let failure = Answer::new(StatusCode::TOO_MANY_REQUESTS, &headers, Vec::new()).unreadable("it");
            assert_eq!((failure.kind, failure.retry_after), (Kind::Throttled, expected.map(Duration::from_secs)));
        }
    }
}
