//! Keeps the cache within its limits, without letting a flood push out the credentials that the app depends on.
//!
//! A caller chooses the key, by naming a resource or a scope, so a buggy or hostile one can make any number of them.
//! The agent has a small memory limit, so the cache must evict. Evicting the least recently used entry would be the
//! wrong choice: an app may ask for its token once an hour, so during a flood its entry is always the least recently
//! used. What sets the app's entries apart is that they were there first. The rules are therefore:
//!
//! 1. A pinned entry stays, because the operator asked for it. So does one whose exchange is under way, because
//!    callers are waiting on it.
//! 2. An entry with no valid credential goes first, whatever its age. Only the memory of a failure is lost with it.
//! 3. Otherwise the older half of the entries is spared, and the least recently used of the younger half goes. So
//!    the keys that were cached before a flood are safe, up to half of the limit. A key that the app first uses during a
//!    flood may be evicted, and is then fetched again.
//!
//! When these rules leave nothing to evict, the new key is refused and its caller is told to retry.

use std::hash::Hash;

use foldhash::HashMap;
use tokio::time::Instant;

use super::entry::{Entry, Now};

pub const MAX_ENTRIES: usize = 1024;
pub const MAX_BYTES: usize = 2 << 20;

/// What the rules need to know of one entry.
struct Candidate {
    /// Its position when iterating over the map.
    index: usize,
    created: Instant,
    last_request: Instant,
    is_valid: bool,
    must_stay: bool,
}

/// Evicts until `extra` more entries fit, and says whether they do.
pub fn evict_to_fit<K: Clone + Eq + Hash, T>(entries: &mut HashMap<K, Entry<T>>, extra: usize, now: Now) -> bool {
    while entries.len() + extra > MAX_ENTRIES || entries.values().map(Entry::bytes).sum::<usize>() > MAX_BYTES {
        let mut candidates = Vec::with_capacity(entries.len());
        for (index, entry) in entries.values().enumerate() {
            candidates.push(Candidate {
                index,
                created: entry.created,
                last_request: entry.last_request,
                is_valid: entry.lease(now).is_some(),
                must_stay: entry.pinned || entry.pending.is_some(),
            });
        }
        let Some(index) = choose_victim(candidates) else { return false };
        let Some(key) = entries.keys().nth(index).cloned() else { return false };
        entries.remove(&key);
    }
    true
}

/// This is not generic over the cache's types, so the binary holds one copy of the sort and not one for each cloud.
fn choose_victim(mut candidates: Vec<Candidate>) -> Option<usize> {
    candidates.sort_unstable_by_key(|candidate| candidate.created);
    let (older, younger) = candidates.split_at(candidates.len() / 2);
    let victim = older
        .iter()
        .filter(|candidate| !candidate.is_valid)
        .chain(younger)
        .filter(|candidate| !candidate.must_stay)
        // `false` sorts before `true`, so an entry with no valid credential comes first.
        .min_by_key(|candidate| (candidate.is_valid, candidate.last_request))?;
    Some(victim.index)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Four valid entries, oldest first. In order of use they are 0, 1, 3 and 2.
    fn candidates() -> Vec<Candidate> {
        let start = Instant::now();
        let candidate = |(index, last_request)| Candidate {
            index,
            created: start + Duration::from_secs(index as u64),
            last_request: start + Duration::from_secs(last_request),
            is_valid: true,
            must_stay: false,
        };
        [10, 11, 13, 12].into_iter().enumerate().map(candidate).collect()
    }

    #[test]
    fn the_least_recently_used_of_the_younger_half_goes() {
        assert_eq!(choose_victim(candidates()), Some(3));
    }

    #[test]
    fn an_entry_with_no_valid_credential_goes_first_whatever_its_age() {
        for index in 0..4 {
            let mut candidates = candidates();
            candidates[index].is_valid = false;
            assert_eq!(choose_victim(candidates), Some(index));
        }
    }

    #[test]
    fn the_older_half_is_spared_even_when_nothing_else_can_go() {
        let mut candidates = candidates();
        candidates[2].must_stay = true;
        candidates[3].must_stay = true;
        assert_eq!(choose_victim(candidates), None);
    }
}
