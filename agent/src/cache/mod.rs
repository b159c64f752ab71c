//! Holds one cloud's credentials: one exchange per key at a time, renewed in the background, bounded throughout.
//!
//! This file moves tasks and wakes callers. When to act is decided in [`entry`] and [`retry`], and what fits in
//! [`eviction`].

mod entry;
mod eviction;
mod rate_limiter;
mod retry;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::fmt::Debug;
use std::hash::Hash;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

// A caller chooses the keys, but the map is too small for a flood of collisions to be worth a slower hash.
use foldhash::HashMap;
use prometheus::IntCounter;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::warn;

use crate::failure::Failure;
use crate::hint;
use crate::metrics::METRICS;
use entry::{Entry, Now, Outcome, PendingExchange};
pub use entry::{Grant, Lease};
use rate_limiter::RateLimiter;

/// Their names in release 0.1.0.
pub use self::{CacheResult as Answer, EXCHANGE_TIMEOUT as EXCHANGE_DEADLINE, MAX_WAITING as MOST_WAITING};

pub const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FIRST_EXCHANGES: usize = 8;
/// Renewals have slots of their own, so that a flood of new keys cannot delay them.
const MAX_RENEWALS: usize = 4;

thread_local! {
    /// Shared by every cloud, and below the connection limit, so that a cached credential can always be served.
    static WAITING_SLOTS: Rc<Semaphore> = Rc::new(Semaphore::new(MAX_WAITING));
}
pub const MAX_WAITING: usize = 1000;

/// Where a cache gets its credentials: the one thing that it knows of a cloud.
pub trait Source: 'static {
    const CLOUD: &'static str;
    /// Logged, so it holds no secret.
    type Key: Clone + Eq + Hash + Debug;
    type Secret;

    fn exchange(&self, key: &Self::Key) -> impl Future<Output = Result<Grant<Self::Secret>, Failure>>;
}

pub type CacheResult<T> = Result<Lease<T>, Rc<Failure>>;

pub struct Cache<S: Source> {
    pub source: S,
    entries: RefCell<HashMap<S::Key, Entry<S::Secret>>>,
    new_key_limiter: RefCell<RateLimiter>,
    first_exchanges: Semaphore,
    renewals: Semaphore,
    wall_clock: fn() -> SystemTime,
    hits: IntCounter,
    misses: IntCounter,
}

enum Lookup<T> {
    Ready(CacheResult<T>),
    Pending(PendingExchange<T>),
}

impl<T> Lookup<T> {
    fn busy(message: &str) -> Self {
        Self::Ready(Err(Rc::new(Failure::busy(message))))
    }
}

impl<S: Source> Cache<S> {
    pub fn new(source: S) -> Rc<Self> {
        Self::with_wall_clock(source, SystemTime::now)
    }

    fn with_wall_clock(source: S, wall_clock: fn() -> SystemTime) -> Rc<Self> {
        Rc::new(Self {
            source,
            entries: RefCell::default(),
            new_key_limiter: RefCell::default(),
            first_exchanges: Semaphore::new(MAX_FIRST_EXCHANGES),
            renewals: Semaphore::new(MAX_RENEWALS),
            wall_clock,
            hits: METRICS.cache_lookups.with_label_values(&[S::CLOUD, "hit"]),
            misses: METRICS.cache_lookups.with_label_values(&[S::CLOUD, "miss"]),
        })
    }

    pub async fn get(self: &Rc<Self>, key: &S::Key) -> CacheResult<S::Secret> {
        self.get_unless(key, |_| false).await
    }

    /// Like [`Self::get`], but replaces a cached credential that the caller says was `rejected`.
    pub async fn get_unless(
        self: &Rc<Self>,
        key: &S::Key,
        rejected: impl Fn(&S::Secret) -> bool,
    ) -> CacheResult<S::Secret> {
        let lookup = self.look_up(key, rejected);
        if matches!(lookup, Lookup::Ready(Ok(_))) {
            self.hits.inc();
        } else {
            self.misses.inc();
        }
        match lookup {
            Lookup::Ready(result) => result,
            // Boxed, so that a cache hit does not carry the space that waiting needs.
            Lookup::Pending(pending) => Box::pin(self.wait_for(pending)).await,
        }
    }

    /// What [`Self::get`] would return, if that needs no exchange. `None` changes nothing, and counts no miss.
    pub(crate) fn get_if_cached(&self, key: &S::Key, now: Instant) -> Option<Lease<S::Secret>> {
        let now = Now { monotonic: now, wall: (self.wall_clock)() };
        let mut entries = self.entries.borrow_mut();
        let entry = entries.get_mut(key).filter(|entry| !entry.is_renewal_due(now))?;
        let lease = entry.lease(now)?;
        entry.record_request(now);
        self.hits.inc();
        Some(lease)
    }

    /// Gets this credential now, and keeps it fresh whether or not anyone asks.
    pub fn pin(self: &Rc<Self>, key: &S::Key) {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(key.clone()).or_insert_with(|| Entry::new(self.now()));
        entry.pinned = true;
        self.start_or_join_exchange(key, entry);
    }

    /// Time left on whichever credential in use expires first.
    pub fn first_expiry(&self) -> Option<Duration> {
        self.entries.borrow().values().filter_map(|entry| entry.time_left_in_use(self.now())).min()
    }

    fn now(&self) -> Now {
        Now { monotonic: Instant::now(), wall: (self.wall_clock)() }
    }

    fn look_up(self: &Rc<Self>, key: &S::Key, rejected: impl Fn(&S::Secret) -> bool) -> Lookup<S::Secret> {
        let now = self.now();
        let mut entries = self.entries.borrow_mut();
        let rate_limited = "too many different credentials were asked for in a short time; retry shortly";

        let Some(entry) = entries.get_mut(key) else {
            if !self.new_key_limiter.borrow_mut().try_acquire(now.monotonic) {
                return Lookup::busy(rate_limited);
            }
            if !eviction::evict_to_fit(&mut entries, 1, now) {
                return Lookup::busy("every cache entry is waiting for the provider; retry shortly");
            }
            let entry = entries.entry(key.clone()).or_insert_with(|| Entry::new(now));
            return Lookup::Pending(self.start_or_join_exchange(key, entry));
        };
        entry.record_request(now);

        if let Some(lease) = entry.lease(now) {
            if rejected(&lease.secret) && entry.allow_replacement(now) {
                return Lookup::Pending(self.start_or_join_exchange(key, entry));
            }
            if entry.is_renewal_due(now) {
                // The caller gets the valid credential at once, and does not wait for the next.
                self.start_or_join_exchange(key, entry);
            }
            return Lookup::Ready(Ok(lease));
        }

        if entry.pending.is_none() {
            if let Some(failure) = entry.cached_failure(now) {
                return Lookup::Ready(Err(failure));
            }
            if !entry.is_established() && !self.new_key_limiter.borrow_mut().try_acquire(now.monotonic) {
                return Lookup::busy(rate_limited);
            }
        }
        Lookup::Pending(self.start_or_join_exchange(key, entry))
    }

    async fn wait_for(&self, mut pending: PendingExchange<S::Secret>) -> CacheResult<S::Secret> {
        let slots = WAITING_SLOTS.with(Rc::clone);
        let Ok(_slot) = slots.try_acquire() else {
            return Err(Failure::busy("too many callers are waiting for a provider").into());
        };
        if let Ok(outcome) = pending.wait_for(Option::is_some).await
            && let Some(outcome) = outcome.clone()
            && let Some(lease) = outcome?.lease(self.now())
        {
            return Ok(lease);
        }
        Err(Failure::unavailable("expired", "the credential expired before it could be served").into())
    }

    /// The exchange has a task of its own, so no caller's hang-up ends it.
    fn start_or_join_exchange(
        self: &Rc<Self>,
        key: &S::Key,
        entry: &mut Entry<S::Secret>,
    ) -> PendingExchange<S::Secret> {
        if let Some(pending) = &entry.pending {
            return pending.clone();
        }
        let (sender, pending) = watch::channel(None);
        let cache = self.clone();
        let key = key.clone();
        let is_renewal = entry.is_established();
        let may_retry = entry.deserves_quick_retries(self.now());
        spawn_local(async move {
            let outcome = cache.exchange(key, is_renewal, may_retry).await;
            sender.send_replace(Some(outcome));
        });
        entry.pending = Some(pending.clone());
        pending
    }

    async fn exchange(self: &Rc<Self>, key: S::Key, is_renewal: bool, may_retry: bool) -> Outcome<S::Secret> {
        let started = self.now();
        let deadline = started.monotonic + EXCHANGE_TIMEOUT;
        let slots = if is_renewal { &self.renewals } else { &self.first_exchanges };
        let mut retries = 0;
        let result = loop {
            let result = self.attempt(&key, slots, deadline).await;
            let time_left = deadline.saturating_duration_since(Instant::now());
            let delay = result.as_ref().err().and_then(|failure| retry::delay_after(failure, retries, time_left));
            match delay {
                Some(delay) if may_retry => sleep(delay).await,
                _ => break result,
            }
            retries += 1;
        };

        let now = self.now();
        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(key.clone()).or_insert_with(|| Entry::new(now));
        let outcome = entry.record(result, started, now, fastrand::u32(..));
        let timer = spawn_local(self.clone().renew_at(key, entry.next_attempt()));
        entry.set_timer(timer.abort_handle());
        eviction::evict_to_fit(&mut entries, 0, now);
        outcome
    }

    async fn attempt(&self, key: &S::Key, slots: &Semaphore, deadline: Instant) -> Result<Grant<S::Secret>, Failure> {
        let started = Instant::now();
        let exchange = async {
            let _slot = slots.acquire().await;
            // Boxed, so that an exchange that is still waiting for a slot takes little memory.
            Box::pin(self.source.exchange(key)).await
        };
        let result = match timeout_at(deadline, exchange).await {
            Ok(result) => result.and_then(Grant::check_lifetime),
            Err(_) => Err(timed_out()),
        };
        report_exchange(S::CLOUD, key, result.as_ref().err(), started.elapsed());
        result
    }

    async fn renew_at(self: Rc<Self>, key: S::Key, when: Instant) {
        sleep_until(when).await;
        if let Some(entry) = self.entries.borrow_mut().get_mut(&key)
            && entry.should_renew_in_background(self.now())
        {
            self.start_or_join_exchange(&key, entry);
        }
    }
}

/// This is not generic, so the binary holds one copy of the logging code and not one for each cloud. A success is
/// logged by the source, which knows what was issued to whom.
fn report_exchange(cloud: &'static str, key: &dyn Debug, failure: Option<&Failure>, took: Duration) {
    METRICS.record_exchange(cloud, failure, took);
    if let Some(failure) = failure {
        warn!(cloud, ?key, code = failure.code, "{}", failure.message);
    }
}

fn timed_out() -> Failure {
    Failure::unavailable(
        "timeout",
        format!("the provider did not answer within {EXCHANGE_TIMEOUT:?}; {}", hint::TIMEOUT),
    )
}
