//! The values that are wanted for one container and one resource, before any policy.

use super::solver::{Solution, Wish, usual_limit};
use super::{Resource, Side, Slot};
use crate::annotations::Found;
use crate::quantity::Quantity;
use crate::{Context, Origin, Refusal};

/// Azure's own proxy needs several times our agent's memory.
const AZURE_PROXY_MEMORY: [Quantity; 2] = [Quantity::mebibytes(16), Quantity::mebibytes(64)];

#[derive(Clone)]
pub struct Wishes {
    pub request: Wish,
    pub limit: Wish,
}

pub fn key(slot: Slot, resource: &str, side: Side) -> String {
    let container = if matches!(slot, Slot::Proxy { .. }) { "proxy" } else { "init" };
    format!("{container}-{resource}-{}", side.name())
}

fn built_in(resource: Resource, side: Side) -> Option<Quantity> {
    match (resource, side) {
        // A storage limit on our container alone would cap the whole pod.
        (Resource::Storage, _) => None,
        (_, Side::Limit) => Some(usual_limit(resource)),
        (Resource::Cpu, Side::Request) => Some(Quantity(5)),
        (Resource::Memory, Side::Request) => Some(Quantity::mebibytes(8)),
    }
}

impl Wishes {
    pub fn read(
        slot: Slot,
        resource: Resource,
        proxy: Option<&Self>,
        context: &mut Context<'_>,
    ) -> Result<Self, Refusal> {
        let mut read = |side: Side| -> Result<Wish, Refusal> {
            let key = key(slot, resource.name(), side);
            let mut wish = match (context.annotations.get(&key), proxy) {
                (Some(found), _) => {
                    let value = parse(&found, resource, &mut context.warnings)?;
                    Wish { value, fixed: found.origin.explicit(), origin: found.origin, source: found.name() }
                }
                (None, Some(proxy)) => return Ok(proxy.side(side).clone()),
                (None, None) => Wish {
                    value: built_in(resource, side),
                    fixed: false,
                    origin: Origin::Installation,
                    source: format!("the default {key}"),
                },
            };
            if matches!(slot, Slot::Proxy { new: None, .. })
                && resource == Resource::Memory
                && wish.origin == Origin::Installation
            {
                wish.value = wish.value.map(|value| value.max(AZURE_PROXY_MEMORY[side as usize]));
            }
            Ok(wish)
        };
        Ok(Self { request: read(Side::Request)?, limit: read(Side::Limit)? })
    }

    pub fn side(&self, side: Side) -> &Wish {
        if side == Side::Request { &self.request } else { &self.limit }
    }

    /// A pod-level budget usually has no request to spare, so our containers share it and ask for none.
    pub fn within_budget(&self, resource: Resource, has_budget: bool) -> Self {
        let mut wishes = self.clone();
        if has_budget && resource != Resource::Storage && !self.request.fixed {
            wishes.request.value = Some(Quantity::ZERO);
        }
        wishes
    }

    /// The init container's defaults: what the proxy got, since equal values cost no quota.
    pub fn inherited(self, solution: &Solution) -> Self {
        let inherit = |wish: Wish, value| Wish { value, fixed: false, ..wish };
        Self {
            request: inherit(self.request, solution.request.value),
            limit: inherit(self.limit, solution.limit.value),
        }
    }
}

fn parse(found: &Found<'_>, resource: Resource, warnings: &mut Vec<String>) -> Result<Option<Quantity>, Refusal> {
    if found.is_none() {
        return Ok(None);
    }
    let text = &found.text;
    let quantity: Quantity = text.parse().map_err(|why| found.refuse(why))?;
    found.require(quantity < Quantity::MAX, "an amount that Kubernetes can hold")?;
    let number = text.trim_end_matches(char::is_alphabetic);
    let doubt = match resource {
        Resource::Cpu if quantity >= Quantity(16_000) => {
            Some(format!("{quantity} whole cores; did you mean {number}m?"))
        }
        Resource::Cpu => None,
        _ if text.ends_with('m') => Some(format!("thousandths of a byte; did you mean {number}M or {number}Mi?")),
        _ => (number == text && (1..1_000_000).contains(&(quantity.0 / 1000)))
            .then(|| format!("bytes; did you mean {number}Mi?")),
    };
    warnings.extend(doubt.map(|doubt| format!("{}: {text:?} means {doubt}", found.name())));
    Ok(Some(quantity))
}

/// An explicit amount of CPU or memory above zero, which no BestEffort pod has.
pub fn explicit_amount<'a>(slots: &[Slot], context: &Context<'a>) -> Option<Found<'a>> {
    let fields = Resource::COMPUTE.into_iter().flat_map(|resource| Side::BOTH.map(|side| (resource, side)));
    let keys = fields.flat_map(|(resource, side)| slots.iter().map(move |slot| key(*slot, resource.name(), side)));
    let mut found = keys.filter_map(|key| context.annotations.get(&key));
    found.find(|it| it.origin.explicit() && it.text.parse().is_ok_and(|amount: Quantity| amount > Quantity::ZERO))
}
