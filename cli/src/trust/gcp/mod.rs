//! Google Cloud: the workload-identity binding on a service account. Ours is known by its exact member.

mod iam;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sidekey_injector::clouds::gcp::provider_name;
use sidekey_injector::pod::items;

pub use self::iam::Google;
use super::accounts::Accounts;
use super::file::Account;
use super::http::{self, found, refusal_of};
use super::{Goal, Plan};

const ROLE: &str = "roles/iam.workloadIdentityUser";
const MOST_CONFLICTS: u32 = 6;

impl Google {
    /// The policy goes back with the etag that it came with. If someone wrote in between, it is read again.
    async fn set_member(&self, account: &str, member: &str, goal: Goal) -> Result<()> {
        for attempt in 1..=MOST_CONFLICTS {
            let Some(policy) = with_member(&self.policy(account).await?, member, goal) else { return Ok(()) };
            let resource = format!("projects/-/serviceAccounts/{account}:setIamPolicy");
            let result = self
                .call("iam.serviceAccounts.setIamPolicy", "POST", &resource, Some(&json!({ "policy": policy })))
                .await;
            if refusal_of(&result).is_none_or(|it| it.status != 409) {
                return result.map(drop);
            }
            tokio::time::sleep(http::pause(attempt)).await;
        }
        bail!("something else keeps changing the policy of {account}")
    }

    /// The pool and its provider are the operator's to make, so they are only checked.
    async fn check_provider(&self, name: &str, pool: &str, issuer: &str, audience: &str) -> Result<()> {
        let [pool_id, id] = [pool, name].map(|it| it.rsplit('/').next().unwrap_or_default());
        let read = async |kind: &str, resource: &str, mend: String| {
            let live = found(self.call(&format!("iam.{kind}.get"), "GET", resource, None).await)?;
            let live = live.with_context(|| format!("{resource} does not exist; make it with `gcloud iam workload-identity-pools {mend} --location=global`"))?;
            ensure!(
                live["disabled"] != true && live["state"] != "DELETED",
                "{resource} is disabled or deleted; enable or undelete it"
            );
            Ok(live)
        };
        read("workloadIdentityPools", pool, format!("create {pool_id}")).await?;
        let create = format!(
            "providers create-oidc {id} --workload-identity-pool={pool_id} --issuer-uri={issuer} --attribute-mapping=google.subject=assertion.sub"
        );
        let provider = read("workloadIdentityPoolProviders", name, create).await?;
        let (oidc, mapping) = (&provider["oidc"], &provider["attributeMapping"]["google.subject"]);
        ensure!(
            oidc["issuerUri"] == issuer,
            "{name} trusts the issuer {}, not {issuer:?}; correct it, or use another provider",
            oidc["issuerUri"]
        );
        ensure!(
            mapping == "assertion.sub",
            "{name} maps google.subject to {mapping}, so the binding would match no pod; map it to assertion.sub"
        );
        let allowed = items(&oidc["allowedAudiences"]);
        ensure!(
            allowed.len() == 0 || allowed.clone().any(|it| it == audience),
            "{name} does not allow the audience {audience}; add it, or empty the list"
        );
        Ok(())
    }
}

/// The policy with this one member added or removed; `None` if it is so already.
fn with_member(policy: &Value, member: &str, goal: Goal) -> Option<Value> {
    let is_ours = |binding: &Value| binding["role"] == ROLE && binding["condition"].is_null();
    let mut bindings: Vec<_> = items(&policy["bindings"]).cloned().collect();
    if bindings.iter().any(|it| is_ours(it) && items(&it["members"]).any(|it| it == member)) == (goal == Goal::Present)
    {
        return None;
    }
    if !bindings.iter().any(is_ours) {
        bindings.push(json!({ "role": ROLE }));
    }
    for binding in bindings.iter_mut().filter(|it| is_ours(it)) {
        let others = items(&binding["members"]).filter(|it| *it != member).cloned();
        binding["members"] = others.chain((goal == Goal::Present).then(|| member.into())).collect();
    }
    bindings.retain(|binding| items(&binding["members"]).len() > 0);
    let mut changed = policy.clone();
    json_patch::merge(&mut changed, &json!({ "bindings": bindings, "version": 3 }));
    Some(changed)
}

struct Binding<'a> {
    provider: &'a str,
    pool: &'a str,
    account: &'a str,
    member: String,
}

impl<'a> Binding<'a> {
    fn of(entry: &'a Account) -> Option<Self> {
        let gcp = entry.gcp.as_ref()?;
        let provider = provider_name(&gcp.provider)?;
        let (pool, _) = provider.rsplit_once("/providers/")?;
        let member = format!("principal://iam.googleapis.com/{pool}/subject/{}", entry.subject());
        Some(Self { provider, pool, account: &gcp.service_account, member })
    }

    fn key(&self) -> (String, String) {
        (self.account.to_lowercase(), self.member.clone())
    }

    fn title(&self) -> String {
        format!("Google {ROLE} on {} for {}", self.account, self.member)
    }

    async fn needs_change(&self, google: &Google, goal: Goal) -> Result<bool> {
        let policy = google.policy_if_any(self.account).await?;
        ensure!(
            policy.is_some() || goal == Goal::Absent,
            "the Google service account {} does not exist; make it with `gcloud iam service-accounts create`",
            self.account
        );
        Ok(policy.is_some_and(|policy| with_member(&policy, &self.member, goal).is_some()))
    }

    fn change(self, google: &'a Google, goal: Goal, plan: &mut Plan<'a>) {
        let step = format!("{} {}", if goal == Goal::Present { '+' } else { '-' }, self.title());
        plan.add(step, async move { google.set_member(self.account, &self.member, goal).await });
    }
}

pub async fn plan<'a>(google: &'a Google, accounts: &'a Accounts<'_>, goal: Goal, plan: &mut Plan<'a>) -> Result<()> {
    let mut listed = BTreeSet::new();
    for resolved in &accounts.each {
        let Some((binding, audience)) = Binding::of(resolved.account).zip(resolved.audiences.get("gcp")) else {
            continue;
        };
        if goal == Goal::Present {
            google.check_provider(binding.provider, binding.pool, &accounts.issuer, audience).await?;
        }
        listed.insert(binding.key());
        if binding.needs_change(google, goal).await? {
            binding.change(google, goal, plan);
        }
    }
    for binding in accounts.recorded.iter().filter_map(|it| Binding::of(&it.account)) {
        if listed.contains(&binding.key()) || !binding.needs_change(google, Goal::Absent).await? {
            continue;
        }
        // An account of the same name in another cluster has the same subject.
        let provider =
            found(google.call("iam.workloadIdentityPoolProviders.get", "GET", binding.provider, None).await)?;
        if provider.is_some_and(|it| it["oidc"]["issuerUri"] == accounts.issuer) {
            binding.change(google, Goal::Absent, plan);
        } else {
            plan.notes.push(format!(
                "the {} is left, since {} does not trust this cluster",
                binding.title(),
                binding.provider
            ));
        }
    }
    Ok(())
}
