//! Google Cloud: the workload-identity binding on a service account. Ours is known by its exact member.

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Client, Url};
use serde_json::{Value, json};
use sidekey_injector::clouds::gcp::provider_name;
use sidekey_injector::pod::items;

use super::accounts::Accounts;
use super::file::File;
use super::http::{self, Call, found, refusal_of};
use super::{Goal, Plan};

const ROLE: &str = "roles/iam.workloadIdentityUser";
const MOST_CONFLICTS: u32 = 6;

pub struct Google {
    url: Url,
    token: String,
    client: Client,
}

impl Google {
    /// `None` if the file does not use Google Cloud.
    pub async fn connect(file: &File) -> Result<Option<Self>> {
        if file.service_accounts.iter().all(|it| it.gcp.is_none()) {
            return Ok(None);
        }
        let usual = async {
            anyhow::Ok(
                gcp_auth::provider()
                    .await?
                    .token(&["https://www.googleapis.com/auth/cloud-platform"])
                    .await?
                    .as_str()
                    .to_owned(),
            )
        };
        let token = match std::env::var("CLOUDSDK_AUTH_ACCESS_TOKEN") {
            Ok(token) if !token.is_empty() => token.trim().to_owned(),
            _ => {
                usual.await.context("no Google credentials were found; run `gcloud auth application-default login`")?
            }
        };
        let url = http::endpoint(&["CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM"], "https://iam.googleapis.com/")?;
        Ok(Some(Self { url, token, client: http::client()? }))
    }

    async fn call(&self, permission: &str, method: &str, resource: &str, body: Option<&Value>) -> Result<Value> {
        let call = Call { permission, patient_with: &[], read_error: http::json_error };
        call.send_json(&self.client, method, self.url.join(&format!("v1/{resource}"))?, &self.token, body).await
    }

    /// Version 3, or bindings with conditions would come back disguised, and be damaged by writing them.
    async fn policy(&self, account: &str) -> Result<Value> {
        let resource = format!("projects/-/serviceAccounts/{account}:getIamPolicy?options.requestedPolicyVersion=3");
        self.call("iam.serviceAccounts.getIamPolicy", "POST", &resource, None).await
    }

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

pub async fn plan<'a>(google: &'a Google, accounts: &Accounts<'_>, goal: Goal, plan: &mut Plan<'a>) -> Result<()> {
    for resolved in &accounts.each {
        let (Some(gcp), Some(audience)) = (&resolved.account.gcp, resolved.audiences.get("gcp")) else { continue };
        let name = provider_name(&gcp.provider).unwrap_or_default();
        let (pool, _) = name.rsplit_once("/providers/").unwrap_or_default();
        if goal == Goal::Present {
            google.check_provider(name, pool, &accounts.issuer, audience).await?;
        }
        let (account, member) = (
            gcp.service_account.clone(),
            format!("principal://iam.googleapis.com/{pool}/subject/{}", resolved.account.subject()),
        );
        let policy = found(google.policy(&account).await)?;
        ensure!(
            policy.is_some() || goal == Goal::Absent,
            "the Google service account {account} does not exist; make it with `gcloud iam service-accounts create`"
        );
        if policy.is_some_and(|policy| with_member(&policy, &member, goal).is_some()) {
            let step =
                format!("{} Google {ROLE} on {account} for {member}", if goal == Goal::Present { '+' } else { '-' });
            plan.add(step, async move { google.set_member(&account, &member, goal).await });
        }
    }
    Ok(())
}
