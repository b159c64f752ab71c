//! Picks one container's request and limit for one resource: the wanted values, moved as little as the rules allow.

mod rules;
#[cfg(test)]
mod tests;

use super::Resource;
use super::wishes::Wishes;
use crate::Origin;
use crate::quantity::Quantity;
pub use rules::{Bound, Conflict, Ratio, Rules, Share};

pub const MEMORY_FLOOR: Quantity = Quantity::mebibytes(16);

/// The limit to start from when none is wanted but one is required. Storage has room for the rotated logs.
pub fn usual_limit(resource: Resource) -> Quantity {
    [Quantity(100), Quantity::mebibytes(32), Quantity::mebibytes(64)][resource as usize]
}

#[derive(Clone, Debug)]
pub struct Wish {
    /// `None` asks to leave the value out.
    pub value: Option<Quantity>,
    pub fixed: bool,
    pub origin: Origin,
    pub source: String,
}

pub struct Constraints {
    /// The firm rules plus what is worth keeping to, strictest first: the pod-level request, which can be raised,
    /// and the room in a quota, of which only the API server is a reliable judge.
    pub preferred: [Rules; 2],
    pub firm: Rules,
    /// If so, a limit of 0 would slip an unlimited container under that quota.
    pub quota_counts_limit: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pick {
    pub value: Option<Quantity>,
    /// What decided it, if the wish did not.
    pub reason: String,
}

#[derive(Debug)]
pub struct Solution {
    pub request: Pick,
    pub limit: Pick,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Limited,
    Unlimited,
    /// A limit of 0, which means none, for when a key must be written and the pod has no room left.
    ZeroLimit,
}

pub fn solve(resource: Resource, wishes: &Wishes, constraints: &Constraints) -> Result<Solution, Conflict> {
    let limit = &wishes.limit;
    let shapes: &[Shape] =
        match (limit.fixed, limit.value.or(constraints.firm.limit.filled_in.as_ref().map(|it| it.value))) {
            (true, Some(_)) => &[Shape::Limited],
            (true, None) => &[Shape::Unlimited],
            (false, _) if limit.value.is_some() => &[Shape::Limited, Shape::Unlimited],
            (false, _) => &[Shape::Unlimited, Shape::Limited],
        };
    let last_resort: &[Shape] = if limit.fixed || resource == Resource::Memory { &[] } else { &[Shape::ZeroLimit] };
    let attempt = |shape, rules: &Rules| match shape {
        Shape::Limited => limited(resource, wishes, rules.clone()),
        _ => unlimited(wishes, rules.clone(), shape == Shape::ZeroLimit),
    };
    let [within_budget, within_quota] = &constraints.preferred;
    let (preferred, firm) = ([within_budget, within_quota], [&constraints.firm]);
    let to_fit_quota = if constraints.quota_counts_limit { &[] } else { last_resort };
    let rounds: [(&[Shape], &[&Rules]); 5] = [
        (shapes, &preferred),
        (to_fit_quota, &preferred),
        (shapes, &firm),
        (last_resort, &preferred),
        (last_resort, &firm),
    ];
    let mut attempts = rounds
        .into_iter()
        .flat_map(|(shapes, all)| all.iter().flat_map(move |rules| shapes.iter().map(move |shape| (*shape, *rules))));
    let Some(mut solution) = attempts.find_map(|(shape, rules)| attempt(shape, rules).ok()) else {
        return attempt(
            if shapes.contains(&Shape::Limited) { Shape::Limited } else { Shape::Unlimited },
            &constraints.firm,
        );
    };
    if solution.limit.reason.is_empty() && solution.limit.value != limit.value {
        // The shape changed: name what stood in the way of the first choice.
        let obstacle = attempt(shapes[0], &constraints.preferred[0]).err();
        solution.limit.reason = obstacle.map(|it| it.obstacle(&limit.source)).unwrap_or_default();
    }
    Ok(solution)
}

/// Nothing, or zeros where a key must be written or was asked for.
pub fn best_effort(wishes: &Wishes, rules: &Rules, reason: &str) -> Solution {
    let pick = |wish: &Wish, range: &rules::Range| {
        let written = range.must_be_written().is_some() || (wish.fixed && wish.value.is_some());
        Pick { value: written.then_some(Quantity::ZERO), reason: reason.into() }
    };
    Solution { request: pick(&wishes.request, &rules.request), limit: pick(&wishes.limit, &rules.limit) }
}

fn limited(resource: Resource, Wishes { request, limit }: &Wishes, mut rules: Rules) -> Result<Solution, Conflict> {
    rules.request.pin(request);
    let mut wanted = Bound { value: limit.value.unwrap_or(usual_limit(resource)), source: String::new() };
    match (limit.fixed, limit.value, rules.limit.filled_in.clone()) {
        // Left out, it would be filled in. Writing that value settles which LimitRange does it.
        (true, None, Some(filled_in)) => rules.limit.exactly(filled_in),
        (true, ..) => rules.limit.pin(limit),
        // An init container inherits the proxy's explicit limit, however low.
        _ if resource == Resource::Memory && !(limit.origin.explicit() && limit.value.is_some()) => {
            rules.limit.at_least(Bound { value: MEMORY_FLOOR, source: "the agent's floor of 16Mi".into() });
        }
        _ => rules.limit.at_least(Bound { value: Quantity(1).min(wanted.value), source: "a limit above zero".into() }),
    }
    // Of two defaults that cross, the one set nearer the pod stands.
    if let Some(value) = request.value.filter(|value| *value > wanted.value && request.origin <= limit.origin) {
        wanted = Bound { value, source: request.source.clone() };
    }
    // Kubernetes makes a missing request equal to the limit.
    let exact = request.fixed && limit.fixed;
    let mut tied = rules.clone();
    tied.ratios.push(Ratio::of_container(Bound { value: Quantity(1000), source: request.source.clone() }));
    if request.value.is_none() {
        match nearest_limit(resource, &wanted, &tied, exact) {
            Ok((limit, _)) => return Ok(Solution { request: Pick::default(), limit: limit.into() }),
            Err(conflict) if request.fixed => return Err(conflict),
            Err(_) => {}
        }
    }
    let (chosen, requests) = nearest_limit(resource, &wanted, &rules, exact)?;
    Ok(Solution { request: requests.nearest(request.value.unwrap_or_default(), resource).into(), limit: chosen.into() })
}

/// The limit nearest the wanted one that some request can go with, and the range of those requests.
fn nearest_limit(
    resource: Resource,
    wanted: &Bound,
    rules: &Rules,
    exact: bool,
) -> Result<(Bound, rules::Range), Conflict> {
    let mut limits = rules.limit.clone();
    rules.request.least.iter().for_each(|least| limits.at_least(least.clone()));
    limits.check("limit")?;
    let requests_for = |limit: &Bound| {
        let mut requests = rules.request.clone();
        let source =
            limits.most.as_ref().filter(|most| most.value == limit.value).map_or("its own limit", |most| &most.source);
        requests.at_most(Bound { value: limit.value, source: source.into() });
        rules.ratios.iter().for_each(|ratio| requests.at_least(ratio.least_request(limit.value, exact)));
        requests.check("request").map(|()| (limit.clone(), requests))
    };
    // The limits that work form ranges, and each range ends at a bound or where a ratio starts or stops binding.
    let edges =
        rules.ratios.iter().flat_map(|ratio| ratio.edges(rules.request.most.as_ref().map(|it| it.value), resource));
    let mut candidates: Vec<_> = edges.map(|edge| limits.clamp(edge)).collect();
    let first = limits.clamp(wanted.clone());
    candidates
        .sort_by_key(|it| (resource != Resource::Cpu && it.value.0 % 1000 != 0, (it.value - first.value).0.abs()));
    requests_for(&first).or_else(|conflict| candidates.iter().find_map(|it| requests_for(it).ok()).ok_or(conflict))
}

fn unlimited(Wishes { request, limit }: &Wishes, mut rules: Rules, write_zero: bool) -> Result<Solution, Conflict> {
    if write_zero {
        let zero = Bound { value: Quantity::ZERO, source: "a limit of 0".into() };
        rules.limit.exactly(zero.clone());
        rules.limit.check("limit")?;
        rules.request.at_most(zero);
    } else if let Some(source) = rules.limit.must_be_written() {
        return Err(Conflict::Demanded { side: "limit", by: source.into(), left_out_by: limit.source.clone() });
    }
    rules.request.pin(request);
    // Beside a limit of 0, a request that is left out becomes 0 before any LimitRange or quota sees it.
    let follows_limit = write_zero && request.fixed;
    let demand = rules.request.must_be_written().filter(|_| !follows_limit).map(str::to_owned);
    if let (None, true, Some(by)) = (request.value, request.fixed, &demand) {
        let Some(filled_in) = rules.request.filled_in.clone() else {
            return Err(Conflict::Demanded { side: "request", by: by.clone(), left_out_by: request.source.clone() });
        };
        rules.request.exactly(filled_in);
    }
    rules.request.check("request")?;
    let start = request
        .value
        .map(|value| Bound { value, source: String::new() })
        .or(demand.map(|source| Bound { value: Quantity::ZERO, source }));
    let request = start.map(|start| rules.request.clamp(start).into()).unwrap_or_default();
    Ok(Solution { request, limit: Pick { value: write_zero.then_some(Quantity::ZERO), reason: String::new() } })
}

impl From<Bound> for Pick {
    fn from(Bound { value, source }: Bound) -> Self {
        Self { value: Some(value), reason: source }
    }
}
