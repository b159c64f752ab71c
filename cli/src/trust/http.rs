//! Calls to a cloud's management API, retried within bounds.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::{Client, Request, Url};
use serde_json::Value;

use super::variable;

const ATTEMPTS: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A listing with more pages than this is going round in circles.
pub const MOST_PAGES: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Refusal {
    /// 0 when nothing answered.
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl Refusal {
    fn is_transient(&self) -> bool {
        matches!(self.status, 0 | 408 | 429 | 500..) || self.code.contains("Throttl")
    }
}

pub fn refusal_of<T>(result: &Result<T>) -> Option<&Refusal> {
    result.as_ref().err()?.downcast_ref()
}

/// `None` where the thing does not exist.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    if refusal_of(&result).is_some_and(|it| it.status == 404) { Ok(None) } else { result.map(Some) }
}

pub fn client() -> Result<Client> {
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(30));
    builder.user_agent(concat!("sidekey/", env!("CARGO_PKG_VERSION"))).build().context("cannot make an HTTPS client")
}

/// The first of these variables that is set, else the default.
pub fn endpoint(variables: &[&str], default: &str) -> Result<Url> {
    let set = variables.iter().find_map(|name| Some((*name, variable(name)?)));
    let (name, url) = set.unwrap_or(("the default endpoint", default.into()));
    url.parse().map_err(|_| anyhow!("{name} is not a URL"))
}

pub struct Call<'a> {
    /// The cloud's name for the right that this call needs.
    pub permission: &'a str,
    /// Codes that mean that an earlier change has not spread yet.
    pub patient_with: &'a [&'a str],
    /// Takes an error's code and message from its body.
    pub read_error: fn(&str) -> Option<(String, String)>,
}

impl Call<'_> {
    /// `request` is made anew for each attempt, since a signature holds the time.
    pub async fn send(&self, client: &Client, request: impl AsyncFn() -> Result<Request>) -> Result<String> {
        let mut attempt = 1;
        loop {
            let (refusal, asked_pause) = match self.attempt(client, request().await?).await {
                Ok(body) => return Ok(body),
                Err(failed) => failed,
            };
            if attempt == ATTEMPTS || !(refusal.is_transient() || self.patient_with.contains(&refusal.code.as_str())) {
                let lacks_right = refusal.status == 403
                    && ["Denied", "DENIED", "Authorization"].iter().any(|it| refusal.code.contains(it));
                let context = if lacks_right {
                    format!("you lack the permission {}", self.permission)
                } else {
                    format!("{} failed", self.permission)
                };
                return Err(refusal).context(context);
            }
            tokio::time::sleep(asked_pause.unwrap_or(pause(attempt)).min(LONGEST_PAUSE)).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, client: &Client, request: Request) -> Result<String, (Refusal, Option<Duration>)> {
        let unanswered = |cause| {
            (
                Refusal { status: 0, code: "no answer".into(), message: format!("{:#}", anyhow::Error::from(cause)) },
                None,
            )
        };
        let response = client.execute(request).await.map_err(unanswered)?;
        let status = response.status();
        let asked_pause = response
            .headers()
            .get("retry-after")
            .and_then(|it| it.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        let body = response.text().await.map_err(unanswered)?;
        if status.is_success() {
            return Ok(body);
        }
        let (code, message) = (self.read_error)(&body)
            .unwrap_or((status.to_string(), "the reply is not the API's; check the endpoint".into()));
        Err((Refusal { status: status.as_u16(), code, message }, asked_pause))
    }

    /// JSON both ways, with a bearer token, as ARM and Google speak it.
    pub async fn send_json(
        &self,
        client: &Client,
        method: &str,
        url: Url,
        token: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let request = async || {
            let request = client
                .request(method.parse()?, url.clone())
                .bearer_auth(token)
                .header("content-type", "application/json");
            if method == "GET" {
                return Ok(request.build()?);
            }
            // reqwest leaves out the length of an empty body, and Google answers that with 411.
            let body = body.map(Value::to_string).unwrap_or_default();
            Ok(request.header("content-length", body.len()).body(body).build()?)
        };
        let text = self.send(client, request).await?;
        if text.is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_str(&text).with_context(|| format!("{}: the reply is not JSON", self.permission))
        }
    }
}

pub fn pause(attempt: u32) -> Duration {
    FIRST_PAUSE * 2u32.pow(attempt - 1)
}

/// Google's code is in `status`, and ARM's in `code`.
pub fn json_error(body: &str) -> Option<(String, String)> {
    let error = &serde_json::from_str::<Value>(body).ok()?["error"];
    Some((
        error["status"].as_str().or(error["code"].as_str())?.into(),
        error["message"].as_str().unwrap_or_default().into(),
    ))
}
