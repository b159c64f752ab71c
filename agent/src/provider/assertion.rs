//! The pod's projected service-account token.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::failure::{Failure, clip};

const LARGEST_FILE: u64 = 32 * 1024;
/// The kubelet swaps the file through a link, and a reader can fall between the two.
const READS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(25);

pub struct TokenFile(PathBuf);

impl TokenFile {
    pub fn parse(path: &str) -> Result<Self, String> {
        Ok(Self(path.into()))
    }

    pub async fn read(&self) -> Result<Assertion, Failure> {
        for _ in 1..READS {
            match self.read_once() {
                Ok(assertion) => return Ok(assertion),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
        self.read_once().map_err(|cause| {
            let path = self.0.display();
            let message =
                format!("cannot read the projected token at {path}: {cause}; check the pod's volume and mount");
            Failure::unavailable("token_file", message)
        })
    }

    /// In seconds since the epoch.
    pub fn expiry(&self) -> Option<u64> {
        claims(&self.read_once().ok()?.0)["exp"].as_u64()
    }

    fn read_once(&self) -> io::Result<Assertion> {
        // Opening a pipe would block the one thread.
        let metadata = self.0.metadata()?;
        if !metadata.is_file() || metadata.len() > LARGEST_FILE {
            return Err(io::Error::other(format!("it is not a file of at most {LARGEST_FILE} bytes")));
        }
        let mut text = String::new();
        File::open(&self.0)?.take(LARGEST_FILE).read_to_string(&mut text)?;
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(io::Error::other("it is empty")),
            token => Ok(Assertion(token.to_owned())),
        }
    }
}

/// A credential, so it has no `Debug` or `Display`.
pub struct Assertion(pub String);

impl Assertion {
    /// A provider's refusal, then what it must trust, then the mend.
    pub fn explain(&self, refusal: &str, mend: &str) -> String {
        let claims = claims(&self.0);
        let claim = |name: &str| match &claims[name] {
            Value::Array(all) if all.len() == 1 => clip(all[0].to_string(), 250),
            value => clip(value.to_string(), 250),
        };
        let (refusal, [issuer, subject, audience]) = (refusal.trim_end_matches('.'), ["iss", "sub", "aud"].map(claim));
        format!("{refusal}. The pod presented issuer {issuer}, subject {subject} and audience {audience}. {mend}")
    }

    /// A provider's words on one short line, without this token or any other, should it have echoed one.
    pub fn quote(&self, words: &str) -> String {
        let mut words = words.replace(&self.0, "[token]");
        for part in self.0.split('.').filter(|part| part.len() >= 16) {
            words = words.replace(part, "[token]");
        }
        let words = words.split_whitespace().map(|word| if word.contains("eyJ") { "[token]" } else { word });
        clip(words.collect::<Vec<_>>().join(" "), 500)
    }
}

/// A JWT's claims, unverified; null for any other text.
pub fn claims(token: &str) -> Value {
    let payload =
        token.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok());
    payload.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
