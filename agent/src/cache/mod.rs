//! Holds one cloud's credentials: one exchange per key at a time, renewed in the background, bounded throughout.
//!
//! This file moves tasks and wakes callers. When to act is decided in [`entry`], and what fits in [`room`].

mod entry;
mod room;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use prometheus::IntCounter;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use crate::failure::Failure;
use crate::metrics::METRICS;
use entry::{Entry, Flight, Now, Outcome};
pub use entry::{Grant, Lease};
use room::Allowance;

pub const EXCHANGE_DEADLINE: Duration = Duration::from_secs(10);
const MOST_FIRST_EXCHANGES: usize = 8;
/// Renewals have slots of their own, so that a flood of new keys cannot delay them.
const MOST_RENEWALS: usize = 4;

thread_local! {
    /// Shared by every cloud, and below the connection limit, so that a cached credential can always be served.
    static WAITING_ROOM: Rc<Semaphore> = Rc::new(Semaphore::new(MOST_WAITING));
}
pub const MOST_WAITING: usize = 400;

/// Where a cache gets its credentials: the one thing that it knows of a cloud.
pub trait Source: 'static {
    const CLOUD: &'static str;
    /// Logged, so it holds no secret.
    type Key: Clone + Eq + Hash + std::fmt::Debug;
    type Secret;

    fn exchange(&self, key: &Self::Key) -> impl Future<Output = Result<Grant<Self::Secret>, Failure>>;
}

pub type Answer<T> = Result<Lease<T>, Rc<Failure>>;

pub struct Cache<S: Source> {
    pub source: S,
    entries: RefCell<HashMap<S::Key, Entry<S::Secret>>>,
    new_keys: RefCell<Allowance>,
    first_exchanges: Semaphore,
    renewals: Semaphore,
    wall_clock: fn() -> SystemTime,
    hits: IntCounter,
    misses: IntCounter,
}

enum Lookup<T> {
    Known(Answer<T>),
    Pending(Flight<T>),
}

impl<S: Source> Cache<S> {
    pub fn new(source: S) -> Rc<Self> {
        Self::with_wall_clock(source, SystemTime::now)
    }

    fn with_wall_clock(source: S, wall_clock: fn() -> SystemTime) -> Rc<Self> {
        Rc::new(Self {
            source,
            entries: RefCell::default(),
            new_keys: RefCell::default(),
            first_exchanges: Semaphore::new(MOST_FIRST_EXCHANGES),
            renewals: Semaphore::new(MOST_RENEWALS),
            wall_clock,
            hits: METRICS.cache_lookups.with_label_values(&[S::CLOUD, "hit"]),
            misses: METRICS.cache_lookups.with_label_values(&[S::CLOUD, "miss"]),
        })
    }

    pub async fn get(self: &Rc<Self>, key: &S::Key) -> Answer<S::Secret> {
        self.get_unless(key, |_| false).await
    }

    /// Like [`Self::get`], but replaces a cached credential that the caller says was `rejected`.
    pub async fn get_unless(self: &Rc<Self>, key: &S::Key, rejected: impl Fn(&S::Secret) -> bool) -> Answer<S::Secret> {
        let lookup = self.look_up(key, rejected);
        if matches!(lookup, Lookup::Known(Ok(_))) { &self.hits } else { &self.misses }.inc();
        match lookup {
            Lookup::Known(answer) => answer,
            Lookup::Pending(flight) => Box::pin(self.wait_for(flight)).await,
        }
    }

    /// Gets this credential now, and keeps it fresh whether or not anyone asks.
    pub fn pin(self: &Rc<Self>, key: &S::Key) {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(key.clone()).or_insert_with(|| Entry::new(self.now()));
        entry.pinned = true;
        self.flight(key, entry);
    }

    /// Time left on whichever credential in use expires first.
    pub fn first_expiry(&self) -> Option<Duration> {
        self.entries.borrow().values().filter_map(|entry| entry.time_left_in_use(self.now())).min()
    }

    fn now(&self) -> Now {
        Now { steady: Instant::now(), wall: (self.wall_clock)() }
    }

    fn look_up(self: &Rc<Self>, key: &S::Key, rejected: impl Fn(&S::Secret) -> bool) -> Lookup<S::Secret> {
        let now = self.now();
        let mut entries = self.entries.borrow_mut();
        let refuse = |why| Lookup::Known(Err(Rc::new(Failure::busy(why))));
        let too_fast = "too many different credentials were asked for in a short time; retry shortly";
        let Some(entry) = entries.get_mut(key) else {
            if !self.new_keys.borrow_mut().take(now.steady) {
                return refuse(too_fast);
            }
            if !room::make(&mut entries, 1, now) {
                return refuse("every cache entry is waiting for the provider; retry shortly");
            }
            return Lookup::Pending(self.flight(key, entries.entry(key.clone()).or_insert_with(|| Entry::new(now))));
        };
        entry.note_request(now);
        if let Some(lease) = entry.lease(now) {
            if rejected(&lease.secret) && entry.allow_replacement(now) {
                return Lookup::Pending(self.flight(key, entry));
            }
            if entry.renewal_due(now) {
                self.flight(key, entry);
            }
            return Lookup::Known(Ok(lease));
        }
        if entry.flight.is_none() {
            if let Some(failure) = entry.remembered_failure(now) {
                return Lookup::Known(Err(failure));
            }
            if !entry.established() && !self.new_keys.borrow_mut().take(now.steady) {
                return refuse(too_fast);
            }
        }
        Lookup::Pending(self.flight(key, entry))
    }

    async fn wait_for(&self, mut flight: Flight<S::Secret>) -> Answer<S::Secret> {
        let room = WAITING_ROOM.with(Rc::clone);
        let _place = room.try_acquire().map_err(|_| Failure::busy("too many callers are waiting for a provider"))?;
        let outcome = flight.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        let lease = outcome.transpose()?.and_then(|held| held.lease(self.now()));
        lease.ok_or_else(|| Failure::unavailable("expired", "the credential expired before it could be served").into())
    }

    /// The key's exchange, started if need be. It has a task of its own, so no caller's hang-up ends it.
    fn flight(self: &Rc<Self>, key: &S::Key, entry: &mut Entry<S::Secret>) -> Flight<S::Secret> {
        let (cache, key, renewal) = (self.clone(), key.clone(), entry.established());
        let start = || {
            let (sender, flight) = watch::channel(None);
            spawn_local(async move { sender.send_replace(Some(cache.exchange(key, renewal).await)) });
            flight
        };
        entry.flight.get_or_insert_with(start).clone()
    }

    async fn exchange(self: &Rc<Self>, key: S::Key, renewal: bool) -> Outcome<S::Secret> {
        let started = self.now();
        let attempt = async {
            let _slot = if renewal { &self.renewals } else { &self.first_exchanges }.acquire().await;
            Box::pin(self.source.exchange(&key)).await
        };
        let late = format!("the provider did not answer within {EXCHANGE_DEADLINE:?}; check the pod's network egress");
        let result = timeout(EXCHANGE_DEADLINE, attempt).await.unwrap_or(Err(Failure::unavailable("timeout", late)));
        let result = result.and_then(Grant::plausible);

        let now = self.now();
        METRICS.record_exchange(S::CLOUD, result.as_ref().err(), now.steady - started.steady);
        match &result {
            Ok(grant) => info!(cloud = S::CLOUD, ?key, lifetime_seconds = grant.lifetime.as_secs(), "got a credential"),
            Err(failure) => warn!(cloud = S::CLOUD, ?key, code = failure.code, "{}", failure.message),
        }

        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(key.clone()).or_insert_with(|| Entry::new(now));
        let outcome = entry.record(result, started, now, fastrand::u32(..));
        let timer = spawn_local(self.clone().renew_at(key, entry.next_attempt()));
        entry.set_timer(timer.abort_handle());
        room::make(&mut entries, 0, now);
        outcome
    }

    async fn renew_at(self: Rc<Self>, key: S::Key, when: Instant) {
        sleep_until(when).await;
        if let Some(entry) = self.entries.borrow_mut().get_mut(&key).filter(|entry| entry.wanted(self.now())) {
            self.flight(&key, entry);
        }
    }
}
