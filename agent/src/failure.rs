//! Why a caller gets no credential, in terms that every cloud shares.

use std::time::Duration;

use hyper::StatusCode;

const LONGEST_MESSAGE: usize = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Retrying cannot mend it.
    Refused,
    Throttled,
    Unavailable,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    /// The provider's own code, or ours for what went wrong on the way.
    pub code: String,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(kind: Kind, code: &str, message: impl Into<String>) -> Self {
        let code = code.chars().filter(|it| it.is_ascii_alphanumeric() || *it == '_').take(48).collect();
        Self { kind, code, message: clip(message.into(), LONGEST_MESSAGE), retry_after: None }
    }

    pub fn unavailable(code: &str, message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, code, message)
    }

    /// One of the agent's own limits was reached.
    pub fn busy(message: &str) -> Self {
        Self { retry_after: Some(Duration::from_secs(1)), ..Self::new(Kind::Throttled, "busy", message) }
    }

    pub fn status(&self) -> StatusCode {
        match self.kind {
            Kind::Refused => StatusCode::BAD_REQUEST,
            Kind::Throttled => StatusCode::TOO_MANY_REQUESTS,
            Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

pub fn clip(mut text: String, longest: usize) -> String {
    if text.len() > longest {
        text.truncate(text.floor_char_boundary(longest));
        text.push_str("...");
        text.shrink_to_fit();
    }
    text
}
