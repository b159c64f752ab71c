//! IMDSv2 session tokens. Each carries its own signed expiry, so callers can ask for any number at no cost in memory.

use std::sync::OnceLock;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE, Engine};
use ring::hmac;
use ring::rand::SystemRandom;
use tokio::time::Instant;

#[derive(Default)]
pub struct Sessions {
    /// The key, and the moment that expiries count from. After a restart old tokens get 401, and SDKs ask anew.
    signer: OnceLock<Option<(hmac::Key, Instant)>>,
}

impl Sessions {
    pub fn open(&self, ttl: Duration) -> Option<String> {
        let generate = || Some((hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).ok()?, Instant::now()));
        let (key, origin) = self.signer.get_or_init(generate).as_ref()?;
        let expiry = ((origin.elapsed() + ttl).as_millis() as u64).to_be_bytes();
        Some(BASE64_URL_SAFE.encode([&expiry, hmac::sign(key, &expiry).as_ref()].concat()))
    }

    pub fn is_open(&self, token: &str) -> bool {
        let (Some(Some((key, origin))), Ok(bytes)) = (self.signer.get(), BASE64_URL_SAFE.decode(token)) else {
            return false;
        };
        bytes.split_first_chunk().is_some_and(|(expiry, tag)| {
            hmac::verify(key, expiry, tag).is_ok()
                && origin.elapsed() < Duration::from_millis(u64::from_be_bytes(*expiry))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_works_until_its_ttl_and_only_here() {
        let (ours, restarted) = (Sessions::default(), Sessions::default());
        let token = ours.open(Duration::from_secs(60)).unwrap();
        restarted.open(Duration::from_secs(60));
        tokio::time::advance(Duration::from_secs(59)).await;
        assert!(ours.is_open(&token) && !restarted.is_open(&token) && !ours.is_open(""));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(!ours.is_open(&token));
    }
}
