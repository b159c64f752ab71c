//! A pod's resources as Kubernetes counts them.

use serde_json::Value;

use super::policy::Policy;
use super::solver::{Share, Solution};
use super::{Resource, Side, Slot};
use crate::Refusal;
use crate::pod::items;
use crate::quantity::Quantity;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Init,
    Sidecar,
    App,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

/// By resource, then side.
type Amounts = [[Option<Quantity>; 2]; 3];

#[derive(Clone)]
struct Member {
    name: String,
    role: Role,
    amounts: Amounts,
}

#[derive(Clone)]
pub struct Workload {
    /// Init containers and sidecars are in their starting order.
    members: Vec<Member>,
    /// The pod-level `spec.resources`.
    budget: Amounts,
}

fn read_amounts(resources: &Value, owner: &str) -> Result<Amounts, Refusal> {
    let mut amounts = Amounts::default();
    for (resource, side) in Resource::ALL.into_iter().flat_map(|resource| Side::BOTH.map(|side| (resource, side))) {
        let value = &resources[side.field()][resource.name()];
        let unreadable = || {
            Refusal(format!(
                "{owner}: resources.{}.{} is {value}, which is not a quantity",
                side.field(),
                resource.name()
            ))
        };
        amounts[resource as usize][side as usize] =
            (!value.is_null()).then(|| Quantity::from_json(value).ok_or_else(unreadable)).transpose()?;
    }
    Ok(amounts)
}

impl Workload {
    /// With the defaults that the API server fills in, in its order. A webhook's pod has most of them already.
    pub fn as_admitted(pod: &Value, policy: &Policy<'_>) -> Result<Self, Refusal> {
        let spec = &pod["spec"];
        let init = items(&spec["initContainers"])
            .map(|it| (it, if it["restartPolicy"] == "Always" { Role::Sidecar } else { Role::Init }));
        let members = init.chain(items(&spec["containers"]).map(|it| (it, Role::App))).map(|(container, role)| {
            let name = container["name"].as_str().unwrap_or_default().to_owned();
            let amounts = read_amounts(&container["resources"], &format!("container {name:?}"))?;
            Ok(Member { name, role, amounts: amounts.map(|[request, limit]| [request.or(limit), limit]) })
        });
        let mut workload =
            Self { members: members.collect::<Result<_, _>>()?, budget: read_amounts(&spec["resources"], "spec")? };
        workload.default_the_budget();
        for member in &mut workload.members {
            for (resource, amounts) in Resource::ALL.into_iter().zip(&mut member.amounts) {
                *amounts = Side::BOTH
                    .map(|side| amounts[side as usize].or(policy.filled_in(resource, side).map(|it| it.value)));
            }
        }
        workload.default_the_budget();
        Ok(workload)
    }

    /// With any pod-level limit, a missing pod-level request becomes the containers' sum, or else the limit.
    fn default_the_budget(&mut self) {
        if Resource::COMPUTE.iter().any(|resource| self.budget(*resource, Side::Limit).is_some()) {
            for resource in Resource::COMPUTE {
                let sum = self.sum(resource, Side::Request);
                let [request, limit] = &mut self.budget[resource as usize];
                *request = request.or(sum).or(*limit);
            }
        }
    }

    pub fn budget(&self, resource: Resource, side: Side) -> Option<Quantity> {
        self.budget[resource as usize][side as usize]
    }

    pub fn has_budget(&self) -> bool {
        self.budget.iter().flatten().any(Option::is_some)
    }

    pub fn qos(&self) -> Qos {
        let all =
            if self.has_budget() { vec![&self.budget] } else { self.members.iter().map(|it| &it.amounts).collect() };
        let pairs = all
            .iter()
            .flat_map(|amounts| Resource::COMPUTE.map(|it| amounts[it as usize].map(Option::unwrap_or_default)));
        if pairs.clone().all(|pair| pair == [Quantity::ZERO; 2]) {
            Qos::BestEffort
        } else if pairs.clone().all(|[request, limit]| request == limit && limit > Quantity::ZERO) {
            Qos::Guaranteed
        } else {
            Qos::Burstable
        }
    }

    /// The most that the containers hold at once: an init container runs beside the sidecars that started before it.
    pub fn sum(&self, resource: Resource, side: Side) -> Option<Quantity> {
        let (mut sidecars, mut apps, mut peak, mut any) = (Quantity::ZERO, Quantity::ZERO, Quantity::ZERO, false);
        for member in &self.members {
            let amount = member.amounts[resource as usize][side as usize];
            any |= amount.is_some();
            let amount = amount.unwrap_or_default();
            match member.role {
                Role::Init => peak = peak.max(sidecars + amount),
                Role::Sidecar => sidecars = sidecars + amount,
                Role::App => apps = apps + amount,
            }
        }
        any.then(|| peak.max(sidecars + apps))
    }

    /// What a quota is charged. A pod-level request is raised if the containers outgrow it.
    pub fn charge(&self, resource: Resource, side: Side) -> Quantity {
        match (self.budget(resource, side), side) {
            (Some(limit), Side::Limit) => limit,
            (budget, _) => budget.max(self.sum(resource, side)).unwrap_or_default(),
        }
    }

    /// How [`Self::sum`] depends on one member's amount.
    pub fn share(&self, member: usize, resource: Resource, side: Side) -> Share {
        let mut trial = self.clone();
        let mut sum_with = |amount| {
            trial.members[member].amounts[resource as usize][side as usize] = Some(amount);
            trial.sum(resource, side).unwrap_or_default()
        };
        let floor = sum_with(Quantity::ZERO);
        Share { floor, beside: sum_with(floor) - floor }
    }

    /// The member's index. A new one goes first, as it will in the pod.
    pub fn place(&mut self, slot: Slot) -> usize {
        let (Slot::Proxy { name, new } | Slot::Init { name, new }) = slot;
        if let Some(role) = new {
            self.members.insert(0, Member { name: name.into(), role, amounts: Amounts::default() });
        }
        self.members.iter().position(|member| member.name == name).unwrap_or_default()
    }

    pub fn set(&mut self, member: usize, resource: Resource, Solution { request, limit }: &Solution) {
        self.members[member].amounts[resource as usize] = [request.value.or(limit.value), limit.value];
    }

    /// A container, and a key that is `demanded` of every container, which it lacks.
    pub fn first_lacking(&self, demanded: impl Fn(Resource, Side) -> bool) -> Option<(&str, String)> {
        let fields = Resource::COMPUTE.into_iter().flat_map(|resource| Side::BOTH.map(|side| (resource, side)));
        fields.filter(|(resource, side)| demanded(*resource, *side)).find_map(|(resource, side)| {
            let member = self.members.iter().find(|it| it.amounts[resource as usize][side as usize].is_none())?;
            Some((member.name.as_str(), format!("{}.{}", side.field(), resource.name())))
        })
    }
}
