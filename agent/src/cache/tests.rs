use std::cell::Cell;

use tokio::time::timeout;

use super::*;
use crate::failure::FailureKind;

/// Each credential is the number of the exchange that made it.
#[derive(Default)]
struct Provider {
    exchanges: Cell<usize>,
    lifetime: Cell<u64>,
    delay: Cell<u64>,
    bytes: Cell<usize>,
    refresh_in: Cell<Option<Duration>>,
    failure: RefCell<Option<Failure>>,
    /// The failure ends after this many exchanges, unless it is 0.
    recovers_after: Cell<usize>,
}

impl Source for Provider {
    const CLOUD: &'static str = "test";
    type Key = usize;
    type Secret = usize;

    async fn exchange(&self, _: &usize) -> Result<Grant<usize>, Failure> {
        self.exchanges.update(|count| count + 1);
        let secret = self.exchanges.get();
        sleep(Duration::from_secs(self.delay.get()) + Duration::from_millis(5)).await;
        let lifetime = Duration::from_secs(self.lifetime.get());
        let grant = Grant { secret, bytes: self.bytes.get(), lifetime, refresh_in: self.refresh_in.get() };
        if (1..secret).contains(&self.recovers_after.get()) {
            return Ok(grant);
        }
        self.failure.borrow().clone().map_or(Ok(grant), Err)
    }
}

type TestCache = Rc<Cache<Provider>>;

thread_local!(static WALL: Cell<u64> = const { Cell::new(1_000_000_000) });

fn cache(lifetime: u64) -> TestCache {
    let wall = || SystemTime::UNIX_EPOCH + Duration::from_secs(WALL.get());
    Cache::with_wall_clock(Provider { lifetime: lifetime.into(), ..Default::default() }, wall)
}

async fn advance(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

async fn get(cache: &TestCache, key: usize) -> Result<usize, String> {
    cache.get(&key).await.map(|lease| *lease.secret).map_err(|failure| failure.code.clone())
}

async fn get_concurrently(cache: &TestCache, keys: impl Iterator<Item = usize>) -> Vec<Result<usize, String>> {
    let callers: Vec<_> =
        keys.map(|key| (cache.clone(), key)).map(|(c, key)| spawn_local(async move { get(&c, key).await })).collect();
    let mut answers = Vec::new();
    for caller in callers {
        answers.push(caller.await.unwrap());
    }
    answers
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn hundreds_of_callers_share_one_exchange_and_the_rest_are_refused() {
    let cache = cache(3600);
    let answers = get_concurrently(&cache, [0; MAX_WAITING + 7].into_iter()).await;
    assert_eq!(answers.iter().filter(|answer| **answer == Ok(1)).count(), MAX_WAITING);
    assert_eq!(answers.iter().filter(|answer| **answer == Err("busy".into())).count(), 7);
    assert_eq!(cache.source.exchanges.get(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn renews_near_half_life_only_while_asked_for() {
    let cache = cache(1000);
    get(&cache, 0).await.unwrap();
    advance(449).await;
    assert_eq!(cache.source.exchanges.get(), 1);
    assert_eq!(cache.first_expiry().unwrap().as_secs(), 550);
    advance(102).await;
    assert_eq!(cache.source.exchanges.get(), 2);
    advance(100_000).await;
    assert_eq!(cache.source.exchanges.get(), 2, "nobody asked during the second life");
    assert_eq!(cache.first_expiry(), None);
    assert_eq!(get(&cache, 0).await, Ok(3));
}

fn get_if_cached(cache: &TestCache, key: usize) -> Option<usize> {
    cache.get_if_cached(&key, Instant::now()).map(|lease| *lease.secret)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_shortcut_starts_no_exchange_and_keeps_a_credential_in_use() {
    let cache = cache(1000);
    assert_eq!(get_if_cached(&cache, 0), None);
    advance(1).await;
    assert_eq!(cache.source.exchanges.get(), 0);

    get(&cache, 0).await.unwrap();
    advance(560).await;
    assert_eq!(get_if_cached(&cache, 0), Some(2));
    advance(560).await;
    assert_eq!(cache.source.exchanges.get(), 3, "it was asked for during its second life");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_shortcut_declines_a_credential_that_is_due_or_has_expired() {
    let unused = cache(1000);
    get(&unused, 0).await.unwrap();
    advance(1300).await;
    assert_eq!(get_if_cached(&unused, 0), None, "only `get` starts the renewal");

    let paused = cache(1000);
    get(&paused, 0).await.unwrap();
    WALL.set(2_000_000_000);
    assert_eq!(get_if_cached(&paused, 0), None, "the wall clock has jumped");

    let hanging = cache(10);
    get(&hanging, 0).await.unwrap();
    hanging.source.delay.set(1_000_000);
    advance(9).await;
    assert_eq!(get_if_cached(&hanging, 0), Some(1));
    advance(1).await;
    assert_eq!(get_if_cached(&hanging, 0), None);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_late_in_life_is_served_and_starts_a_renewal() {
    let cache = cache(1000);
    get(&cache, 0).await.unwrap();
    advance(1300).await;
    assert_eq!(get(&cache, 0).await, Ok(2));
    advance(1).await;
    assert_eq!(get(&cache, 0).await, Ok(3));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn short_lives_are_renewed_in_time_and_a_second_apart() {
    for (lifetime, refresh_in) in [(2, None), (3600, Some(Duration::ZERO))] {
        let cache = cache(lifetime);
        cache.source.refresh_in.set(refresh_in);
        get(&cache, 0).await.unwrap();
        let started = Instant::now();
        for _ in 0..200 {
            get(&cache, 0).await.unwrap();
            sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(started.elapsed(), Duration::from_secs(20), "no caller waited");
        assert!((18..=21).contains(&cache.source.exchanges.get()), "{}", cache.source.exchanges.get());
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn through_a_hang_a_valid_token_is_instant_and_an_expired_one_is_never_served() {
    let cache = cache(100);
    get(&cache, 0).await.unwrap();
    cache.source.delay.set(1_000_000);
    for _ in 0..99 {
        advance(1).await;
        let asked = Instant::now();
        assert_eq!((get(&cache, 0).await, asked.elapsed()), (Ok(1), Duration::ZERO));
    }
    assert!(cache.source.exchanges.get() <= 6);
    advance(1).await;
    let asked = Instant::now();
    assert_eq!(get(&cache, 0).await, Err("timeout".into()));
    assert!(asked.elapsed() <= EXCHANGE_TIMEOUT);
    assert_eq!(cache.first_expiry(), Some(Duration::ZERO));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn refusals_are_remembered_and_retry_after_is_obeyed() {
    let throttled =
        Failure { retry_after: Some(Duration::from_secs(40)), ..Failure::new(FailureKind::Throttled, "no", "") };
    for (failure, seconds) in [(Failure::new(FailureKind::Refused, "no", ""), 5), (throttled, 40)] {
        let cache = cache(3600);
        cache.source.failure.replace(Some(failure));
        assert_eq!(get(&cache, 0).await, Err("no".into()));
        cache.source.failure.replace(None);
        for _ in 0..seconds {
            assert_eq!(get(&cache, 0).await, Err("no".into()));
            advance(1).await;
        }
        assert_eq!(get(&cache, 0).await, Ok(2));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_first_caller_hanging_up_does_not_end_the_exchange() {
    let cache = cache(3600);
    cache.source.delay.set(3);
    for _ in 0..20 {
        assert!(timeout(Duration::from_millis(100), cache.get(&0)).await.is_err());
    }
    assert_eq!(get(&cache, 0).await, Ok(1));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_pinned_key_is_retried_and_renewed_with_no_caller() {
    let cache = cache(3600);
    cache.source.failure.replace(Some(Failure::unavailable("down", "")));
    cache.pin(&0);
    advance(600).await;
    assert!((10..20).contains(&cache.source.exchanges.get()), "backs off to once a minute");
    cache.source.failure.replace(None);
    advance(86_400).await;
    assert!(cache.first_expiry().unwrap() > Duration::from_secs(1500));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_flood_of_keys_is_bounded_and_spares_the_apps_token() {
    for bytes in [1500, 60_000] {
        let cache = cache(36_000);
        cache.source.bytes.set(bytes);
        get(&cache, 0).await.unwrap();
        for round in 0..30 {
            advance(5).await;
            let keys = (1..=200).flat_map(|key| [round * 200 + key; 2]);
            let served = get_concurrently(&cache, keys).await.iter().flatten().count();
            assert_eq!(served, 2 * rate_limiter::BURST as usize);
            let entries = cache.entries.borrow();
            assert!(entries.len() <= eviction::MAX_ENTRIES && entries.len() * bytes <= eviction::MAX_BYTES);
        }
        assert_eq!(get(&cache, 0).await, Ok(1));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn hung_new_keys_are_few_and_do_not_delay_a_renewal() {
    let cache = cache(10);
    get(&cache, 0).await.unwrap();
    cache.source.delay.set(1000);
    for key in 1..50 {
        let _ = timeout(Duration::from_millis(1), cache.get(&key)).await;
    }
    assert_eq!(cache.source.exchanges.get(), 1 + MAX_FIRST_EXCHANGES);
    cache.source.delay.set(0);
    advance(6).await;
    assert_eq!(get(&cache, 0).await, Ok(2 + MAX_FIRST_EXCHANGES));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_rejected_token_is_replaced_but_not_again_at_once() {
    let cache = cache(3600);
    get(&cache, 0).await.unwrap();
    let reject_all = async || *cache.get_unless(&0, |_| true).await.ok().unwrap().secret;
    for _ in 0..100 {
        assert_eq!(reject_all().await, 2);
    }
    advance(30).await;
    assert_eq!(reject_all().await, 3);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_wall_clock_jump_changes_no_lifetime_and_costs_one_exchange_at_most() {
    let cache = cache(3600);
    get(&cache, 0).await.unwrap();
    for (wall, exchanges) in [(500_000_000, 1), (2_000_000_000, 2)] {
        WALL.set(wall);
        for _ in 0..10 {
            let lease = cache.get(&0).await.ok().unwrap();
            assert!(lease.seconds_left() > 3570);
            assert_eq!(lease.expires, SystemTime::UNIX_EPOCH + Duration::from_secs(wall) + lease.remaining);
            advance(1).await;
        }
        assert_eq!(cache.source.exchanges.get(), exchanges);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn absurd_lifetimes_are_errors() {
    for lifetime in [0, 365 * 86_400, u64::MAX] {
        assert_eq!(get(&cache(lifetime), 0).await, Err("bad_reply".into()));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_passing_failure_is_retried_while_the_caller_waits() {
    let asks_for =
        |seconds| Failure { retry_after: Some(Duration::from_secs(seconds)), ..Failure::unavailable("x", "") };
    for (failure, failing_exchanges, expected, milliseconds) in [
        (Failure::unavailable("network", ""), 1, Ok(2), 210),
        (Failure::unavailable("network", ""), 2, Ok(3), 1215),
        (Failure::unavailable("network", ""), 3, Err("network"), 1215),
        (asks_for(3), 1, Ok(2), 3010),
        (asks_for(30), 1, Err("x"), 5),
        (Failure::unavailable("tls", ""), 1, Err("tls"), 5),
        (Failure::new(FailureKind::Refused, "no", ""), 1, Err("no"), 5),
        (Failure::new(FailureKind::Throttled, "slow", ""), 1, Err("slow"), 5),
    ] {
        let cache = cache(3600);
        cache.source.failure.replace(Some(failure));
        cache.source.recovers_after.set(failing_exchanges);
        let asked = Instant::now();
        assert_eq!(get(&cache, 0).await, expected.map_err(String::from));
        assert_eq!(asked.elapsed(), Duration::from_millis(milliseconds));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn retries_end_at_the_deadline_and_are_made_once_in_an_outage() {
    let cache = cache(3600);
    cache.source.failure.replace(Some(Failure::unavailable("down", "")));
    cache.source.delay.set(6);
    let asked = Instant::now();
    assert_eq!(get(&cache, 0).await, Err("timeout".into()));
    assert_eq!(asked.elapsed(), EXCHANGE_TIMEOUT);
    assert_eq!(cache.source.exchanges.get(), 2);

    cache.source.delay.set(0);
    advance(3).await;
    assert_eq!(get(&cache, 0).await, Err("down".into()));
    assert_eq!(cache.source.exchanges.get(), 3);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn five_hundred_audiences_in_use_stay_cached() {
    let cache = cache(3600);
    cache.source.bytes.set(4000);
    for _ in 0..3 {
        for key in 0..500 {
            assert_eq!(get(&cache, key).await, Ok(key + 1));
            sleep(Duration::from_millis(50)).await;
        }
    }
    assert_eq!(cache.source.exchanges.get(), 500);
}
