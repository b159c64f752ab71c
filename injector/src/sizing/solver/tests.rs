//! The solver against a search of every pair of small values.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const LARGEST: i128 = 40;

fn bound(value: i128) -> Bound {
    Bound { value: Quantity(value), source: format!("bound {value}") }
}

fn share() -> impl Strategy<Value = Share> {
    (0..30i128, 0..15i128)
        .prop_map(|(beside, extra)| Share { beside: Quantity(beside), floor: Quantity(beside + extra) })
}

fn ratio() -> impl Strategy<Value = Ratio> {
    let most = || prop::sample::select(vec![1000, 1125, 1500, 2000, 4000]).prop_map(bound);
    let of_pod = (most(), share(), share()).prop_map(|(most, request, limit)| Ratio { most, request, limit });
    prop_oneof![most().prop_map(Ratio::of_container), of_pod]
}

fn range() -> impl Strategy<Value = rules::Range> {
    (prop::option::of(1..15i128), 5..=LARGEST).prop_map(|(least, most)| rules::Range {
        least: least.map(bound),
        most: Some(bound(most)),
        demanded_by: Some("a quota".into()),
        filled_in: None,
    })
}

fn wish() -> impl Strategy<Value = Wish> {
    (1..=LARGEST, prop::bool::weighted(0.2)).prop_map(|(value, fixed)| Wish {
        value: Some(Quantity(value)),
        fixed,
        origin: if fixed { Origin::Pod } else { Origin::Installation },
        source: "a wish".into(),
    })
}

fn allowed(rules: &Rules, wishes: &Wishes, request: Quantity, limit: Quantity) -> bool {
    let within = |range: &rules::Range, wish: &Wish, value: Quantity| {
        range.least.iter().all(|it| value >= it.value)
            && range.most.iter().all(|it| value <= it.value)
            && (!wish.fixed || wish.value == Some(value))
    };
    let holds = |it: &Ratio| {
        it.limit.total(limit) == it.limit.floor
            || it.limit.total(limit).0 * 1000 <= it.most.value.0 * it.request.total(request).0
    };
    request <= limit
        && within(&rules.request, &wishes.request, request)
        && within(&rules.limit, &wishes.limit, limit)
        && rules.ratios.iter().all(holds)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_finds_the_nearest_allowed_values_whenever_there_are_any(
        (request, limit, ratios) in (range(), range(), prop::collection::vec(ratio(), 0..3)),
        wishes in (wish(), wish()),
    ) {
        let (rules, wishes) = (Rules { request, limit, ratios }, Wishes { request: wishes.0, limit: wishes.1 });
        let pairs = (1..=LARGEST).flat_map(|limit| (0..=limit).map(move |request| (Quantity(request), Quantity(limit))));
        let all: Vec<_> = pairs.filter(|(request, limit)| allowed(&rules, &wishes, *request, *limit)).collect();
        let solved = solve(Resource::Cpu, &wishes, &Constraints { preferred: [rules.clone(), rules.clone()], firm: rules.clone(), quota_counts_limit: false });
        let picked = solved.ok().map(|it| (it.request.value.unwrap(), it.limit.value.unwrap()));
        prop_assert!(picked.is_none_or(|(request, limit)| allowed(&rules, &wishes, request, limit)), "{picked:?}");

        let (wanted_request, wanted_limit) = (wishes.request.value.unwrap(), wishes.limit.value.unwrap());
        let wanted_limit = if wishes.request.origin <= wishes.limit.origin { wanted_limit.max(wanted_request) } else { wanted_limit };
        let distance = |(request, limit): (Quantity, Quantity)| ((limit - wanted_limit).0.abs(), limit, (request - wanted_request).0.abs());
        let picked = picked.filter(|(_, limit)| *limit > Quantity::ZERO).map(distance);
        prop_assert_eq!(picked.map(|it| it.0), all.iter().map(|pair| distance(*pair).0).min());
        let with_that_limit = all.iter().map(|pair| distance(*pair)).filter(|it| picked.is_some_and(|picked| picked.1 == it.1));
        prop_assert_eq!(picked, with_that_limit.min());
    }
}
