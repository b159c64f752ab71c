//! What the cache lets in, and what it throws out.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

use super::entry::{Entry, Now};

pub const MOST_ENTRIES: usize = 128;
pub const MOST_BYTES: usize = 1 << 20;
pub const NEW_KEY_BURST: u32 = 64;
const NEW_KEY_INTERVAL: Duration = Duration::from_millis(50);

/// Limits how fast keys that have never worked reach the provider.
#[derive(Default)]
pub struct Allowance {
    full_again: Option<Instant>,
}

impl Allowance {
    pub fn take(&mut self, now: Instant) -> bool {
        let full_again = self.full_again.map_or(now, |time| time.max(now)) + NEW_KEY_INTERVAL;
        let allowed = full_again <= now + NEW_KEY_INTERVAL * NEW_KEY_BURST;
        if allowed {
            self.full_again = Some(full_again);
        }
        allowed
    }
}

/// Evicts until `extra` more entries fit, and says whether they do.
pub fn make<K: Clone + Eq + Hash, T>(entries: &mut HashMap<K, Entry<T>>, extra: usize, now: Now) -> bool {
    while entries.len() + extra > MOST_ENTRIES || entries.values().map(Entry::bytes).sum::<usize>() > MOST_BYTES {
        let Some(key) = victim(entries, now).cloned() else { return false };
        entries.remove(&key);
    }
    true
}

/// Entries without a valid credential go first; then the least recently used of the younger half. Sparing the
/// older half means that a flood of new keys displaces only itself, however rarely the app asks for its own.
fn victim<K, T>(entries: &HashMap<K, Entry<T>>, now: Now) -> Option<&K> {
    let mut by_age: Vec<_> = entries.iter().collect();
    by_age.sort_unstable_by_key(|(_, entry)| entry.created);
    let spared = by_age.len() / 2;
    let candidates = by_age.into_iter().enumerate().filter_map(|(position, (key, entry))| {
        let valid = entry.lease(now).is_some();
        let safe = entry.pinned || entry.flight.is_some() || (valid && position < spared);
        (!safe).then_some((key, (valid, entry.last_request)))
    });
    candidates.min_by_key(|(_, rank)| *rank).map(|(key, _)| key)
}
