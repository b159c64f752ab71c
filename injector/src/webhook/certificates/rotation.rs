//! When to renew, when to switch, and which CAs the API server must trust meanwhile. No I/O, and no clock of its own.
//!
//! The Secret holds one certificate. A replica serves it only once its CA has been in the registration for a while,
//! and drops older CAs only after serving it for longer still. So the API server always trusts every replica.

use std::time::Duration;

use tokio::time::Instant;

use super::identity::BACKDATING_SECONDS;

/// For the API server to notice the registration: briefly at start, when nothing is served yet, else with a margin.
const FIRST_SETTLE: Duration = Duration::from_millis(500);
const SETTLE: Duration = Duration::from_secs(5);
const OVERLAP: Duration = Duration::from_secs(600);

/// After two thirds of its life.
pub fn renewal_time(not_before: i64, not_after: i64) -> i64 {
    not_after - (not_after - not_before - BACKDATING_SECONDS) / 3
}

/// One replica's progress. A CA is its DER.
#[derive(Default)]
pub struct Rotation {
    published: Option<(Vec<u8>, Instant)>,
    served: Option<(Vec<u8>, Instant)>,
}

impl Rotation {
    /// The CAs to register, given the Secret's and the unexpired ones registered now.
    pub fn bundle(&self, stored: &[u8], registered: &[Vec<u8>], now: Instant) -> Vec<Vec<u8>> {
        let settled = self.served.as_ref().is_some_and(|(ca, since)| ca == stored && now >= *since + OVERLAP);
        let mut bundle = if settled { Vec::new() } else { registered.to_vec() };
        bundle.extend(self.served.iter().map(|(ca, _)| ca.clone()).chain([stored.to_vec()]));
        bundle.sort();
        bundle.dedup();
        bundle
    }

    /// Notes that the Secret's CA is registered, and says how long to wait before serving its certificate.
    pub fn wait_before_serving(&mut self, stored: &[u8], now: Instant) -> Duration {
        if self.served.as_ref().is_some_and(|(ca, _)| ca == stored) {
            return Duration::ZERO;
        }
        self.published.take_if(|(ca, _)| ca != stored);
        let (_, since) = self.published.get_or_insert((stored.to_vec(), now));
        let wait = (*since + if self.served.is_some() { SETTLE } else { FIRST_SETTLE }).saturating_duration_since(now);
        if wait.is_zero() {
            self.served = Some((stored.to_vec(), now));
        }
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_served_ca_is_always_registered_and_the_old_one_goes_in_the_end() {
        let (mut replicas, mut registered) = ([Rotation::default(), Rotation::default()], Vec::new());
        for second in 0..2000 {
            let stored = if second < 1000 { b"old" } else { b"new" };
            // The second replica is slow to notice anything.
            for index in (0..2).filter(|index| *index == 0 || second % 60 == 59) {
                registered = replicas[index].bundle(stored, &registered, Instant::now());
                replicas[index].wait_before_serving(stored, Instant::now());
                assert!(
                    replicas.iter().flat_map(|it| &it.served).all(|(ca, _)| registered.contains(ca)),
                    "at {second}"
                );
            }
            if second == 1004 {
                assert_eq!(replicas[0].served.as_ref().unwrap().0, b"old", "the API server gets time to notice");
            }
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert_eq!(registered, [b"new"]);
    }

    #[test]
    fn renewal_comes_at_two_thirds() {
        assert_eq!(renewal_time(1000 - BACKDATING_SECONDS, 1900), 1600);
    }
}
