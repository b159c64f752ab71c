//! Chooses our containers' resources so that the pod stays admissible, in a QoS class no lower.
//!
//! [`wishes`] reads what is wanted, [`workload`] models the pod, [`policy`] reads the namespace, [`constraints`]
//! turns those into rules for one container and one resource, and [`solver`] picks the values.

mod constraints;
mod policy;
mod report;
mod solver;
mod wishes;
mod workload;

use crate::quantity::Quantity;
use crate::{Context, Refusal};
use policy::Policy;
pub use report::{Cost, QuotaUse, Report, Row};
use solver::{Pick, Solution};
use wishes::Wishes;
pub(crate) use workload::Role;
use workload::{Qos, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resource {
    Cpu,
    Memory,
    Storage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Request,
    Limit,
}

impl Resource {
    const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Storage];
    /// The two that decide a QoS class, that a quota demands, and that a pod can budget.
    const COMPUTE: [Self; 2] = [Self::Cpu, Self::Memory];

    fn name(self) -> &'static str {
        ["cpu", "memory", "ephemeral-storage"][self as usize]
    }

    fn show(self, quantity: Quantity) -> String {
        show(self.name(), quantity)
    }
}

fn show(resource: &str, quantity: Quantity) -> String {
    if resource == "cpu" { quantity.to_string() } else { quantity.in_bytes() }
}

impl Side {
    const BOTH: [Self; 2] = [Self::Request, Self::Limit];

    fn name(self) -> &'static str {
        ["request", "limit"][self as usize]
    }

    /// As in `resources.requests`.
    fn field(self) -> &'static str {
        ["requests", "limits"][self as usize]
    }
}

/// A container to size. `new` is its role if it is not yet in the pod.
#[derive(Clone, Copy)]
pub(crate) enum Slot {
    Proxy { name: &'static str, new: Option<Role> },
    Init { name: &'static str, new: Option<Role> },
}

impl Slot {
    pub fn name(self) -> &'static str {
        let (Self::Proxy { name, .. } | Self::Init { name, .. }) = self;
        name
    }
}

/// The proxy comes first in `slots`, since the init container's defaults are the proxy's values.
pub(crate) fn size(slots: &[Slot], context: &mut Context<'_>) -> Result<Report, Refusal> {
    let policy = Policy::new(context.facts, context.pod);
    let before = Workload::as_admitted(context.pod, &policy)?;
    let stay_best_effort = stays_best_effort(slots, &before, &policy, context)?;
    let class =
        if before.qos() == Qos::BestEffort && stay_best_effort.is_none() { Qos::Burstable } else { before.qos() };

    let needless = policy.needless_defaults();
    let mut workload = before.clone();
    let mut report = Report::default();
    let mut proxy: [Option<Wishes>; 3] = Default::default();
    for &slot in slots {
        let member = workload.place(slot);
        for resource in Resource::ALL {
            let wishes = Wishes::read(slot, resource, proxy[resource as usize].as_ref(), context)?;
            let rules = constraints::for_member(&workload, member, resource, class, &policy);
            let solution = match stay_best_effort {
                Some(quota) if resource != Resource::Storage => {
                    solver::best_effort(&wishes, &rules.firm, &format!("{quota} (scoped on BestEffort)"))
                }
                _ => solver::solve(resource, &wishes.within_budget(resource, workload.has_budget()), &rules).map_err(
                    |conflict| {
                        Refusal(format!(
                            "{}'s {} cannot be sized: {}",
                            slot.name(),
                            resource.name(),
                            conflict.describe(resource)
                        ))
                    },
                )?,
            };
            warn_of_consequences(slot, resource, &solution, &mut context.warnings);
            workload.set(member, resource, &solution);
            report.add(slot, resource, &wishes, &solution);
            proxy[resource as usize] = Some(wishes.inherited(&solution));
        }
        needless.iter().for_each(|(resource, least)| report.decline(slot, resource, least));
    }
    report.add_totals(context, &before, &workload, &policy, class);
    Ok(report)
}

/// The quota that a BestEffort pod stays BestEffort for, unless explicit values take it out of that class.
fn stays_best_effort<'a>(
    slots: &[Slot],
    pod: &Workload,
    policy: &'a Policy<'_>,
    context: &Context<'_>,
) -> Result<Option<&'a str>, Refusal> {
    let Some(scoped) = policy.quota_scoped_on_class().filter(|_| pod.qos() == Qos::BestEffort) else { return Ok(None) };
    let Some(explicit) = wishes::explicit_amount(slots, context) else { return Ok(Some(scoped)) };
    match policy.quotas(Qos::Burstable).find_map(|quota| Some((quota, pod.first_lacking(|r, s| quota.hard(r, s).is_some())?))) {
        Some((quota, (container, key))) if !pod.has_budget() => Err(explicit.refuse(format!(
            "it takes this BestEffort pod into {}, which demands {key} of container {container:?}; remove it, or give the app resources",
            quota.name
        ))),
        _ => Ok(None),
    }
}

fn warn_of_consequences(slot: Slot, resource: Resource, solution: &Solution, warnings: &mut Vec<String>) {
    const SLOW_CPU: Quantity = Quantity(50);
    let name = slot.name();
    let Pick { value: Some(limit @ Quantity(1..)), .. } = solution.limit else { return };
    let shown = resource.show(limit);
    match resource {
        Resource::Cpu if limit < SLOW_CPU => {
            warnings.push(format!("{name}'s CPU limit of {shown} is under 50m: the pod will start seconds later, and its first token will be slow"));
        }
        Resource::Memory if limit < solver::MEMORY_FLOOR => {
            warnings.push(format!("{name}'s memory limit of {shown} is under 16Mi: it may fail to start, or be killed and take the app's credentials with it"));
        }
        _ => {}
    }
}
