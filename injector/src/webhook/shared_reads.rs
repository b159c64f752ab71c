//! Lets the admissions of a burst share one reading of their namespace's policy.
//!
//! This is no cache: a reading serves only requests that had arrived before it began, so each still sees every
//! change that was made before it was sent.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use crate::Facts;

const MOST_KEPT: usize = 8;

#[derive(Default)]
pub struct SharedReads(Mutex<VecDeque<(String, Instant, Facts)>>);

impl SharedReads {
    pub fn since(&self, namespace: &str, arrived: Instant) -> Option<Facts> {
        let readings = self.0.lock().ok()?;
        readings.iter().find(|(name, began, _)| name == namespace && *began > arrived).map(|(.., facts)| facts.clone())
    }

    pub fn offer(&self, namespace: &str, began: Instant, facts: &Facts) {
        if let (Ok(mut readings), true) = (self.0.lock(), facts.gaps.is_empty()) {
            readings.truncate(MOST_KEPT - 1);
            readings.push_front((namespace.into(), began, facts.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_reading_serves_only_earlier_arrivals_in_its_namespace() {
        let (reads, earlier) = (SharedReads::default(), Instant::now());
        let began = earlier + Duration::from_millis(1);
        reads.offer("team", began, &Facts::default());
        assert!(reads.since("team", earlier).is_some());
        assert!(reads.since("team", began).is_none() && reads.since("other", earlier).is_none());
    }
}
