//! Reads a namespace's LimitRanges and ResourceQuotas.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::solver::Bound;
use super::workload::Qos;
use super::{Resource, Side, show};
use crate::Facts;
use crate::pod::{self, items};
use crate::quantity::Quantity;
use crate::settings::Operator;

/// The fields of a LimitRange's entry that can fill in a request, strongest first.
const FILLING_FIELDS: [&str; 4] = ["defaultRequest", "default", "max", "min"];

pub struct Policy<'a> {
    pod: &'a Value,
    limit_ranges: &'a [Value],
    quotas: Vec<Quota<'a>>,
}

/// One entry of a LimitRange's `limits`.
pub struct Limits<'a> {
    range: &'a str,
    entry: &'a Value,
}

impl Limits<'_> {
    pub fn get(&self, field: &str, resource: Resource) -> Option<Bound> {
        self.named(field, resource.name())
    }

    fn named(&self, field: &str, name: &str) -> Option<Bound> {
        let value = Quantity::from_json(&self.entry[field][name])?;
        let shown = if field == "maxLimitRequestRatio" { decimal(value) } else { show(name, value) };
        let kind = self.entry["type"].as_str().unwrap_or_default();
        Some(Bound { value, source: format!("LimitRange {} ({kind} {field} {shown})", self.range) })
    }
}

fn decimal(ratio: Quantity) -> String {
    format!("{}.{:03}", ratio.0 / 1000, ratio.0 % 1000).trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub struct Quota<'a> {
    pub name: String,
    object: &'a Value,
}

impl Quota<'_> {
    /// A bare `cpu` means `requests.cpu`, and a quota may have both.
    fn read(amounts: &Value, resource: Resource, side: Side) -> impl Iterator<Item = Option<Quantity>> {
        let bare = (side == Side::Request).then(|| resource.name().to_owned());
        let keys = [format!("{}.{}", side.field(), resource.name())].into_iter().chain(bare);
        keys.map(|key| Quantity::from_json(&amounts[key]))
    }

    pub fn hard(&self, resource: Resource, side: Side) -> Option<Quantity> {
        Self::read(&self.object["spec"]["hard"], resource, side).flatten().min()
    }

    pub fn used(&self, resource: Resource, side: Side) -> Quantity {
        Self::read(&self.object["status"]["used"], resource, side).flatten().max().unwrap_or_default()
    }

    /// Each scope's name, with its selector if it has one.
    fn scopes(&self) -> impl Iterator<Item = (&str, &Value)> {
        let spec = &self.object["spec"];
        let selected = items(&spec["scopeSelector"]["matchExpressions"]).map(|it| (&it["scopeName"], it));
        items(&spec["scopes"])
            .map(|name| (name, &Value::Null))
            .chain(selected)
            .filter_map(|(name, it)| Some((name.as_str()?, it)))
    }

    fn covers(&self, pod: &Value, class: Qos) -> bool {
        let spec = &pod["spec"];
        self.scopes().all(|(scope, selector)| match scope {
            "BestEffort" => class == Qos::BestEffort,
            "NotBestEffort" => class != Qos::BestEffort,
            "Terminating" => !spec["activeDeadlineSeconds"].is_null(),
            "NotTerminating" => spec["activeDeadlineSeconds"].is_null(),
            "PriorityClass" => {
                let class = spec["priorityClassName"].as_str().filter(|name| !name.is_empty());
                let operator = Operator::deserialize(&selector["operator"]).unwrap_or(Operator::Exists);
                operator.holds(class, |class| items(&selector["values"]).any(|it| it == class))
            }
            "CrossNamespacePodAffinity" => has_cross_namespace_affinity(spec),
            _ => false,
        })
    }
}

fn has_cross_namespace_affinity(spec: &Value) -> bool {
    ["podAffinity", "podAntiAffinity"].iter().map(|kind| &spec["affinity"][kind]).any(|affinity| {
        let preferred =
            items(&affinity["preferredDuringSchedulingIgnoredDuringExecution"]).map(|it| &it["podAffinityTerm"]);
        let mut terms = items(&affinity["requiredDuringSchedulingIgnoredDuringExecution"]).chain(preferred);
        terms.any(|term| items(&term["namespaces"]).len() > 0 || !term["namespaceSelector"].is_null())
    })
}

impl<'a> Policy<'a> {
    pub fn new(facts: &'a Facts, pod: &'a Value) -> Self {
        let quotas =
            facts.quotas.iter().map(|object| Quota { name: format!("ResourceQuota {}", pod::name(object)), object });
        Self { pod, limit_ranges: &facts.limit_ranges, quotas: quotas.collect() }
    }

    /// `kind` is `Container` or `Pod`.
    pub fn limits(&self, kind: &'static str) -> impl Iterator<Item = Limits<'a>> {
        self.limit_ranges.iter().flat_map(move |range| {
            // Within one LimitRange, a later entry's default wins.
            let entries = items(&range["spec"]["limits"]).rev().filter(move |entry| entry["type"] == kind);
            entries.map(|entry| Limits { range: pod::name(range), entry })
        })
    }

    /// What a LimitRange gives a container that leaves the value out. A manifest may leave the default implied.
    pub fn filled_in(&self, resource: Resource, side: Side) -> Option<Bound> {
        let fields: &[&str] = if side == Side::Limit { &["default", "max"] } else { &FILLING_FIELDS };
        self.limits("Container").find_map(|limits| fields.iter().find_map(|field| limits.get(field, resource)))
    }

    /// What we have no use for, such as a GPU, but a LimitRange would give us: each with the least that is allowed.
    pub fn needless_defaults(&self) -> BTreeMap<&'a str, Bound> {
        let listed = |field: &'static str| {
            self.limits("Container").flat_map(move |limits| {
                let names = pod::entries(&limits.entry[field]).map(|(name, _)| name.as_str());
                names.filter_map(move |name| Some((name, limits.named(field, name)?)))
            })
        };
        let mut least = BTreeMap::new();
        for (name, default) in FILLING_FIELDS.into_iter().flat_map(listed) {
            least.entry(name).or_insert(Bound { value: Quantity::ZERO, ..default });
        }
        for (name, min) in listed("min") {
            least.get_mut(name).into_iter().filter(|it| min.value > it.value).for_each(|it| *it = min.clone());
        }
        // A ratio demands some, and only the LimitRange's own default is sure to be a valid amount.
        let with_ratio = listed("maxLimitRequestRatio").map(|(name, _)| name);
        with_ratio.chain(Resource::ALL.map(Resource::name)).for_each(|name| drop(least.remove(name)));
        least
    }

    /// Those that would count this pod, were it of `class`.
    pub fn quotas(&self, class: Qos) -> impl Iterator<Item = &Quota<'a>> {
        self.quotas.iter().filter(move |quota| quota.covers(self.pod, class))
    }

    /// One that counts this pod only if it is BestEffort, or only if it is not.
    pub fn quota_scoped_on_class(&self) -> Option<&str> {
        let differs =
            |quota: &&Quota<'_>| quota.covers(self.pod, Qos::BestEffort) != quota.covers(self.pod, Qos::Burstable);
        self.quotas.iter().find(differs).map(|quota| quota.name.as_str())
    }

    /// What the pod's RuntimeClass adds to its charge.
    pub fn overhead(&self, resource: Resource) -> Quantity {
        Quantity::from_json(&self.pod["spec"]["overhead"][resource.name()]).unwrap_or_default()
    }
}
