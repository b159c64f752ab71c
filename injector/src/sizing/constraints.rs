//! Turns the pod and its namespace's policy into the solver's rules, for one container and one resource.

use super::policy::Policy;
use super::solver::{Bound, Constraints, Ratio, Rules, Share};
use super::workload::{Qos, Workload};
use super::{Resource, Side};
use crate::quantity::Quantity;

const SOMETHING: Quantity = Quantity(1);

pub fn for_member(
    workload: &Workload,
    member: usize,
    resource: Resource,
    class: Qos,
    policy: &Policy<'_>,
) -> Constraints {
    let own = Side::BOTH.map(|side| workload.share(member, resource, side));
    let budget = Side::BOTH.map(|side| workload.budget(resource, side));
    // How the total that policy sees depends on our value. A pod-level limit is that total, whatever ours is.
    let totals = [
        Some(Share { floor: own[0].floor.max(budget[0].unwrap_or_default()), ..own[0] }),
        Some(own[1]).filter(|_| budget[1].is_none()),
    ];

    let mut firm = Rules::default();
    container_limit_ranges(&mut firm, resource, policy);
    pod_limit_ranges(&mut firm, resource, totals, policy);
    if let Some(value) = budget[1] {
        let bound = Bound { value, source: format!("the pod-level limit of {}", resource.show(value)) };
        // Admission lets a sidecar's limit exceed the pod's, and then the sidecar never starts.
        firm.limit.at_most(bound.clone());
        cap_total(&mut firm, Side::Request, own[0], bound);
    }
    if class == Qos::Guaranteed && resource != Resource::Storage && !workload.has_budget() {
        require_ratio(
            &mut firm,
            Bound { value: Quantity(1000), source: "the pod's Guaranteed QoS class (request = limit)".into() },
        );
    }
    for (quota, side) in policy.quotas(class).flat_map(|quota| Side::BOTH.map(|side| (quota, side))) {
        if quota.hard(resource, side).is_some() && resource != Resource::Storage && !workload.has_budget() {
            firm.side_mut(side).demanded_by.get_or_insert(format!(
                "{} ({}.{})",
                quota.name,
                side.field(),
                resource.name()
            ));
        }
    }

    let mut within_quota = firm.clone();
    for (quota, side) in policy.quotas(class).flat_map(|quota| Side::BOTH.map(|side| (quota, side))) {
        if let (Some(hard), Some(total)) = (quota.hard(resource, side), totals[side as usize]) {
            let value = (hard - quota.used(resource, side) - policy.overhead(resource)).max(Quantity::ZERO);
            cap_total(
                &mut within_quota,
                side,
                total,
                Bound { value, source: format!("{} ({} left)", quota.name, resource.show(value)) },
            );
        }
    }
    let mut within_budget = within_quota.clone();
    if let Some(value) = budget[0] {
        let source = format!("the pod-level request of {}", resource.show(value));
        cap_total(&mut within_budget, Side::Request, own[0], Bound { value, source });
    }
    let quota_counts_limit = policy.quotas(class).any(|quota| quota.hard(resource, Side::Limit).is_some());
    Constraints { preferred: [within_budget, within_quota], firm, quota_counts_limit }
}

fn container_limit_ranges(rules: &mut Rules, resource: Resource, policy: &Policy<'_>) {
    for limits in policy.limits("Container") {
        for side in Side::BOTH {
            limits.get("min", resource).into_iter().for_each(|bound| rules.side_mut(side).at_least(bound));
            limits.get("max", resource).into_iter().for_each(|bound| rules.side_mut(side).at_most(bound));
        }
        limits.get("maxLimitRequestRatio", resource).into_iter().for_each(|bound| require_ratio(rules, bound));
    }
    for side in Side::BOTH {
        rules.side_mut(side).filled_in = policy.filled_in(resource, side);
    }
}

fn pod_limit_ranges(rules: &mut Rules, resource: Resource, totals: [Option<Share>; 2], policy: &Policy<'_>) {
    for limits in policy.limits("Pod") {
        for (side, total) in Side::BOTH.into_iter().filter_map(|side| Some((side, totals[side as usize]?))) {
            limits.get("max", resource).into_iter().for_each(|bound| cap_total(rules, side, total, bound));
        }
        // A pod with no limit passes a min, until our limit becomes the pod's.
        if let (Some(min), Some(total)) = (limits.get("min", resource), totals[1])
            && total.floor < min.value
        {
            rules.limit.at_least(Bound { value: min.value - total.beside, ..min });
        }
        if let (Some(most), [Some(request), Some(limit)]) = (limits.get("maxLimitRequestRatio", resource), totals) {
            rules.ratios.push(Ratio { most, request, limit });
        }
    }
}

/// A ratio on the container itself, which also needs both values to be above zero.
fn require_ratio(rules: &mut Rules, most: Bound) {
    for side in Side::BOTH {
        rules.side_mut(side).at_least(Bound { value: SOMETHING, ..most.clone() });
        rules.side_mut(side).demanded_by.get_or_insert(most.source.clone());
    }
    rules.ratios.push(Ratio::of_container(most));
}

/// A pod that is over the cap without us is the API server's to refuse, in its own words.
fn cap_total(rules: &mut Rules, side: Side, total: Share, cap: Bound) {
    if total.floor <= cap.value {
        rules.side_mut(side).at_most(Bound { value: cap.value - total.beside, ..cap });
    }
}
