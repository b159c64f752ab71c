//! One key's state, and every decision about when to serve, renew and retry it. The time is always handed in.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::failure::{Failure, Kind};

const SHORTEST_LIFETIME: Duration = Duration::from_secs(1);
const LONGEST_LIFETIME: Duration = Duration::from_secs(48 * 3600);
const LEAST_GAP: Duration = Duration::from_secs(1);
const REFUSAL_MEMORY: Duration = Duration::from_secs(5);
const OUTAGE_MEMORY: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const REPLACEMENT_GAP: Duration = Duration::from_secs(30);

/// Expiry follows the steady clock alone. The wall clock can only bring a renewal forward, since a jump ahead
/// may mean that the machine was paused.
#[derive(Clone, Copy)]
pub struct Now {
    pub steady: Instant,
    pub wall: SystemTime,
}

/// What a provider gave.
pub struct Grant<T> {
    pub secret: T,
    pub bytes: usize,
    pub lifetime: Duration,
    pub refresh_in: Option<Duration>,
}

impl<T> Grant<T> {
    pub(super) fn plausible(self) -> Result<Self, Failure> {
        if (SHORTEST_LIFETIME..=LONGEST_LIFETIME).contains(&self.lifetime) {
            return Ok(self);
        }
        let seconds = self.lifetime.as_secs();
        Err(Failure::unavailable("bad_reply", format!("the provider gave a credential an absurd life of {seconds} s")))
    }
}

/// What a caller gets: a credential that is valid now.
pub struct Lease<T> {
    pub secret: Rc<T>,
    pub lifetime: Duration,
    pub remaining: Duration,
    pub expires: SystemTime,
}

impl<T> Lease<T> {
    /// Never 0, which Google's Go client takes for a missing field.
    pub fn seconds_left(&self) -> u64 {
        self.remaining.as_secs().max(1)
    }
}

pub struct Held<T> {
    secret: Rc<T>,
    bytes: usize,
    lifetime: Duration,
    expires: Instant,
}

impl<T> Held<T> {
    pub fn lease(&self, now: Now) -> Option<Lease<T>> {
        let remaining = self.expires.checked_duration_since(now.steady).filter(|left| !left.is_zero())?;
        Some(Lease { secret: self.secret.clone(), lifetime: self.lifetime, remaining, expires: now.wall + remaining })
    }
}

pub type Outcome<T> = Result<Rc<Held<T>>, Rc<Failure>>;
pub type Flight<T> = watch::Receiver<Option<Outcome<T>>>;

pub struct Entry<T> {
    pub created: Instant,
    pub last_request: Instant,
    pub pinned: bool,
    pub flight: Option<Flight<T>>,
    held: Option<Rc<Held<T>>>,
    requested_in_this_life: bool,
    next_attempt: Now,
    failure: Option<(Rc<Failure>, Instant)>,
    failures_in_a_row: u32,
    last_replacement: Option<Instant>,
    timer: Option<AbortHandle>,
}

impl<T> Entry<T> {
    pub fn new(now: Now) -> Self {
        Self {
            created: now.steady,
            last_request: now.steady,
            pinned: false,
            flight: None,
            held: None,
            requested_in_this_life: true,
            next_attempt: now,
            failure: None,
            failures_in_a_row: 0,
            last_replacement: None,
            timer: None,
        }
    }

    pub fn lease(&self, now: Now) -> Option<Lease<T>> {
        self.held.as_ref()?.lease(now)
    }

    pub fn bytes(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.bytes)
    }

    /// Has worked before, or was asked for by the operator: not one of a flood of new keys.
    pub fn established(&self) -> bool {
        self.pinned || self.held.is_some()
    }

    pub fn note_request(&mut self, now: Now) {
        self.last_request = now.steady;
        self.requested_in_this_life = true;
    }

    /// Whether to renew it with no caller waiting.
    pub fn wanted(&self, now: Now) -> bool {
        self.pinned || (self.requested_in_this_life && self.lease(now).is_some())
    }

    pub fn next_attempt(&self) -> Instant {
        self.next_attempt.steady
    }

    pub fn renewal_due(&self, now: Now) -> bool {
        let jumped = now.wall >= self.next_attempt.wall && self.failure.is_none();
        self.flight.is_none() && (now.steady >= self.next_attempt.steady || jumped)
    }

    pub fn remembered_failure(&self, now: Now) -> Option<Rc<Failure>> {
        self.failure.as_ref().filter(|(_, until)| now.steady < *until).map(|(failure, _)| failure.clone())
    }

    /// Whether a caller may have a valid credential replaced. Joining an exchange under way costs nothing.
    pub fn allow_replacement(&mut self, now: Now) -> bool {
        if self.flight.is_some() {
            return true;
        }
        let rested = self.last_replacement.is_none_or(|last| now.steady >= last + REPLACEMENT_GAP);
        let allowed = rested && self.remembered_failure(now).is_none();
        if allowed {
            self.last_replacement = Some(now.steady);
        }
        allowed
    }

    pub fn time_left_in_use(&self, now: Now) -> Option<Duration> {
        let held = self.held.as_ref()?;
        let in_use = self.pinned || (self.requested_in_this_life && now.steady < self.last_request + held.lifetime);
        in_use.then(|| held.expires.saturating_duration_since(now.steady))
    }

    /// Ends the flight that `started`, and sets the time of the next. `random` spreads pods' renewals apart.
    pub fn record(&mut self, result: Result<Grant<T>, Failure>, started: Now, now: Now, random: u32) -> Outcome<T> {
        self.flight = None;
        let jittered = |time: Duration| time * (900 + random % 201) / 1000;
        let (outcome, wait) = match result {
            Ok(Grant { secret, bytes, lifetime, refresh_in }) => {
                // A caller who waited for this credential has asked for it; a background renewal has no such caller.
                self.requested_in_this_life = self.lease(now).is_none() || self.last_request > started.steady;
                let held =
                    Rc::new(Held { secret: Rc::new(secret), bytes, lifetime, expires: started.steady + lifetime });
                (self.held, self.failure, self.failures_in_a_row) = (Some(held.clone()), None, 0);
                (Ok(held), jittered(lifetime / 2).min(refresh_in.unwrap_or(lifetime)))
            }
            Err(failure) => {
                let memory = if failure.kind == Kind::Refused { REFUSAL_MEMORY } else { OUTAGE_MEMORY };
                let backoff = jittered((memory * (1 << self.failures_in_a_row.min(5))).min(LONGEST_BACKOFF));
                let memory = memory.max(failure.retry_after.unwrap_or_default());
                let failure = Rc::new(failure);
                self.failure = Some((failure.clone(), now.steady + memory));
                self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
                (Err(failure), backoff.max(memory))
            }
        };
        let wait = wait.max(LEAST_GAP);
        self.next_attempt = Now { steady: now.steady + wait, wall: now.wall + wait };
        outcome
    }

    pub fn set_timer(&mut self, timer: AbortHandle) {
        if let Some(earlier) = self.timer.replace(timer) {
            earlier.abort();
        }
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        if let Some(timer) = &self.timer {
            timer.abort();
        }
    }
}
