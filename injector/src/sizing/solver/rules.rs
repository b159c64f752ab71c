//! The solver's vocabulary: bounds and ratios, each with the policy or annotation that it comes from.

use super::super::{Resource, Side};
use super::Wish;
use crate::quantity::Quantity;

#[derive(Clone, Debug)]
pub struct Bound {
    pub value: Quantity,
    pub source: String,
}

#[derive(Clone, Debug, Default)]
pub struct Range {
    pub least: Option<Bound>,
    pub most: Option<Bound>,
    /// What refuses a container that leaves this value out.
    pub demanded_by: Option<String>,
    /// What a LimitRange would put in its place.
    pub filled_in: Option<Bound>,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub request: Range,
    pub limit: Range,
    pub ratios: Vec<Ratio>,
}

impl Rules {
    pub fn side_mut(&mut self, side: Side) -> &mut Range {
        if side == Side::Request { &mut self.request } else { &mut self.limit }
    }
}

impl Range {
    pub fn at_least(&mut self, bound: Bound) {
        if self.least.as_ref().is_none_or(|least| bound.value > least.value) {
            self.least = Some(bound);
        }
    }

    pub fn at_most(&mut self, bound: Bound) {
        if self.most.as_ref().is_none_or(|most| bound.value < most.value) {
            self.most = Some(bound);
        }
    }

    pub fn exactly(&mut self, bound: Bound) {
        self.at_least(bound.clone());
        self.at_most(bound);
    }

    pub fn pin(&mut self, wish: &Wish) {
        if let (true, Some(value)) = (wish.fixed, wish.value) {
            self.exactly(Bound { value, source: wish.source.clone() });
        }
    }

    /// Why leaving the value out will not do.
    pub fn must_be_written(&self) -> Option<&str> {
        self.demanded_by.as_deref().or(self.filled_in.as_ref().map(|it| it.source.as_str()))
    }

    pub fn check(&self, side: &'static str) -> Result<(), Conflict> {
        match (&self.least, &self.most) {
            (Some(least), Some(most)) if least.value > most.value => {
                Err(Conflict::Crossed { side, least: least.clone(), most: most.clone() })
            }
            _ => Ok(()),
        }
    }

    pub fn clamp(&self, wanted: Bound) -> Bound {
        let too_low = self.least.as_ref().filter(|least| wanted.value < least.value);
        too_low.or(self.most.as_ref().filter(|most| wanted.value > most.value)).cloned().unwrap_or(wanted)
    }

    /// Like [`Self::clamp`], but a raised amount of bytes is a whole one if there is room.
    pub fn nearest(&self, wanted: Quantity, resource: Resource) -> Bound {
        let mut nearest = self.clamp(Bound { value: wanted, source: String::new() });
        let whole = Quantity((nearest.value.0 + 999) / 1000 * 1000);
        if resource != Resource::Cpu
            && nearest.value > wanted
            && self.most.as_ref().is_none_or(|most| whole <= most.value)
        {
            nearest.value = whole;
        }
        nearest
    }
}

/// How a total depends on our amount: it adds to what runs `beside` it, unless the total peaks at another time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub beside: Quantity,
    /// The total without us.
    pub floor: Quantity,
}

impl Share {
    pub fn total(self, ours: Quantity) -> Quantity {
        self.floor.max(self.beside + ours)
    }
}

/// The total limit is at most `most` times the total request.
#[derive(Clone, Debug)]
pub struct Ratio {
    pub most: Bound,
    pub request: Share,
    pub limit: Share,
}

impl Ratio {
    pub fn of_container(most: Bound) -> Self {
        Self { most, request: Share::default(), limit: Share::default() }
    }

    fn thousandths(&self) -> i128 {
        self.most.value.0.max(1000)
    }

    /// The API server compares in floating point, and so refuses 110m over 100m at a ratio of 1.1. Unless the
    /// ratio is a whole number of eighths, which floats hold exactly, stay just clear of it.
    fn margin(&self, scaled: i128) -> i128 {
        if self.thousandths() % 125 == 0 { 0 } else { 1 + (scaled >> 40) }
    }

    /// `exact` leaves out the margin, for values that the user chose and the API server will judge.
    pub fn least_request(&self, limit: Quantity, exact: bool) -> Bound {
        let total_limit = self.limit.total(limit);
        let scaled = total_limit.0.saturating_mul(1000);
        let scaled = scaled.saturating_add(if exact { 0 } else { self.margin(scaled) });
        let total_request = Quantity(scaled.saturating_add(self.thousandths() - 1) / self.thousandths());
        let satisfied = total_limit == self.limit.floor || total_request <= self.request.floor;
        Bound {
            value: if satisfied { Quantity::ZERO } else { total_request - self.request.beside },
            source: self.most.source.clone(),
        }
    }

    /// The limits at which this ratio starts or stops allowing some request of at most `most_request`.
    pub fn edges(&self, most_request: Option<Quantity>, resource: Resource) -> Vec<Bound> {
        let ratio = self.thousandths();
        let most_limit = |request: Quantity| {
            let scaled = self.request.total(request).0.saturating_mul(ratio);
            (scaled - self.margin(scaled)) / 1000 - self.limit.beside.0
        };
        let mut edges = vec![(self.limit.floor - self.limit.beside).0, most_limit(Quantity::ZERO)];
        edges.extend(most_request.map(most_limit));
        // Where the other containers alone are over the ratio, a larger request and limit of ours dilute them.
        let scaled = self.limit.beside.0.saturating_mul(1000);
        let excess =
            scaled.saturating_add(self.margin(scaled)).saturating_sub(self.request.beside.0.saturating_mul(ratio));
        edges.extend((ratio > 1000 && excess > 0).then(|| (excess - 1) / (ratio - 1000) + 1));
        if resource != Resource::Cpu {
            edges.extend(edges.clone().iter().map(|edge| edge / 1000 * 1000));
        }
        edges
            .into_iter()
            .map(|edge| Bound { value: Quantity(edge.clamp(0, Quantity::MAX.0)), source: self.most.source.clone() })
            .collect()
    }
}

/// The two things that cannot both hold.
#[derive(Debug)]
pub enum Conflict {
    Crossed { side: &'static str, least: Bound, most: Bound },
    Demanded { side: &'static str, by: String, left_out_by: String },
}

impl Conflict {
    pub fn describe(&self, resource: Resource) -> String {
        match self {
            Self::Crossed { side, least, most } => format!(
                "{} needs a {side} of at least {}, but {} allows at most {}; change one of them",
                least.source,
                resource.show(least.value),
                most.source,
                resource.show(most.value)
            ),
            Self::Demanded { side, by, left_out_by } => {
                format!("{by} demands a {side}, but {left_out_by} is none; change one of them")
            }
        }
    }

    /// The party that is not the `wish`.
    pub fn obstacle(self, wish: &str) -> String {
        match self {
            Self::Crossed { least, most, .. } => {
                if most.source == wish {
                    least.source
                } else {
                    most.source
                }
            }
            Self::Demanded { by, .. } => by,
        }
    }
}
