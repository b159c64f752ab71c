//! What was chosen and why, for the pod's status annotation and for `sidekey inject --explain`.

use serde_json::{Value, json};

use super::policy::Policy;
use super::solver::{Bound, Solution};
use super::wishes::{Wishes, key};
use super::workload::{Qos, Workload};
use super::{Resource, Side, Slot, show};
use crate::quantity::Quantity;
use crate::{Context, Origin};

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    pub costs: Vec<Cost>,
    /// Pod-level requests that must be written: raised to hold ours, or pinned before ours could change their default.
    pub(crate) pod_requests: Vec<(&'static str, String)>,
}

pub struct Row {
    pub container: &'static str,
    /// The annotation's name, without its prefix.
    pub key: String,
    pub value: Option<String>,
    pub origin: Origin,
    wanted: Option<String>,
    reason: String,
    resource: String,
    side: Side,
}

impl Row {
    pub fn moved(&self) -> Option<String> {
        let wanted = self.wanted.as_deref().unwrap_or("none");
        (self.value != self.wanted).then(|| format!("from {wanted} by {}", self.reason))
    }
}

/// What the whole pod is charged for one quota key.
pub struct Cost {
    pub key: String,
    pub before: String,
    pub after: String,
    pub quotas: Vec<QuotaUse>,
}

pub struct QuotaUse {
    pub name: String,
    pub hard: String,
    pub used: String,
    left: Quantity,
    /// Without sidekey, and with it.
    charges: [Quantity; 2],
}

impl QuotaUse {
    /// How many injected pods fit, once these running ones have made way. `u64::MAX` if they cost nothing.
    pub fn room(&self, plain_pods: u32, injected_pods: u32) -> u64 {
        let [plain, injected] = self.charges.map(|charge| charge.0);
        let free = self.left.0 + plain * i128::from(plain_pods) + injected * i128::from(injected_pods);
        free.max(0).checked_div(injected).and_then(|count| count.try_into().ok()).unwrap_or(u64::MAX)
    }
}

impl Report {
    /// A container's `resources` field.
    pub fn resources(&self, container: &str) -> Value {
        let mut resources = json!({});
        for row in self.rows.iter().filter(|row| row.container == container && row.value.is_some()) {
            resources[row.side.field()][&row.resource] = json!(row.value);
        }
        resources
    }

    pub(super) fn add(&mut self, slot: Slot, resource: Resource, wishes: &Wishes, solution: &Solution) {
        for (side, pick) in Side::BOTH.into_iter().zip([&solution.request, &solution.limit]) {
            let (wish, show) = (wishes.side(side), |value| resource.show(value));
            // The solver names every move but the one made for it, in `Wishes::within_budget`.
            let reason = if pick.reason.is_empty() { "the pod-level resources".into() } else { pick.reason.clone() };
            let (container, key, origin) = (slot.name(), key(slot, resource.name(), side), wish.origin);
            self.rows.push(Row {
                container,
                key,
                value: pick.value.map(show),
                origin,
                wanted: wish.value.map(show),
                reason,
                resource: resource.name().into(),
                side,
            });
        }
    }

    /// Writes the least amount of a resource that a LimitRange would otherwise fill in.
    pub(super) fn decline(&mut self, slot: Slot, resource: &str, least: &Bound) {
        self.rows.extend(Side::BOTH.map(|side| Row {
            container: slot.name(),
            key: key(slot, resource, side),
            value: Some(show(resource, least.value)),
            origin: Origin::Installation,
            wanted: None,
            reason: least.source.clone(),
            resource: resource.into(),
            side,
        }));
    }

    pub(super) fn add_totals(
        &mut self,
        context: &mut Context<'_>,
        before: &Workload,
        after: &Workload,
        policy: &Policy<'_>,
        class: Qos,
    ) {
        for resource in Resource::COMPUTE {
            let Some(budget) = before.budget(resource, Side::Request) else { continue };
            let needed = after.charge(resource, Side::Request);
            // Containers that overran the budget before we came are not ours to make room for.
            let raised = needed > budget && before.charge(resource, Side::Request) == budget;
            if raised {
                let (name, from, to) = (resource.name(), resource.show(budget), resource.show(needed));
                context.warnings.push(format!(
                    "the pod-level {name} request was raised from {from} to {to}, to hold sidekey's request"
                ));
            }
            if raised || context.pod["spec"]["resources"]["requests"][resource.name()].is_null() {
                self.pod_requests.push((resource.name(), resource.show(if raised { needed } else { budget })));
            }
        }
        for (resource, side) in Resource::ALL.into_iter().flat_map(|resource| Side::BOTH.map(|side| (resource, side))) {
            let [before, after] = [before, after].map(|pod| match pod.charge(resource, side) {
                // Overhead does not give a limit to a pod that has none.
                Quantity::ZERO if side == Side::Limit => Quantity::ZERO,
                charge => charge + policy.overhead(resource),
            });
            let key = format!("{}.{}", side.field(), resource.name());
            let mut quotas = Vec::new();
            for (quota, hard) in policy.quotas(class).filter_map(|quota| Some((quota, quota.hard(resource, side)?))) {
                let used = quota.used(resource, side);
                let name = quota.name.clone();
                if after > (hard - used).max(Quantity::ZERO) {
                    let [left, before, after] =
                        [(hard - used).max(Quantity::ZERO), before, after].map(|it| resource.show(it));
                    context.warnings.push(format!(
                        "{name} has {left} of {key} left, and the pod needs {after} with sidekey ({before} without)"
                    ));
                }
                quotas.push(QuotaUse {
                    name,
                    hard: resource.show(hard),
                    used: resource.show(used),
                    left: hard - used,
                    charges: [before, after],
                });
            }
            if after > Quantity::ZERO || !quotas.is_empty() {
                self.costs.push(Cost { key, before: resource.show(before), after: resource.show(after), quotas });
            }
        }
    }
}
