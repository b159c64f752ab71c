//! AWS: the OIDC provider, roles, managed policies and attachments. What is ours carries our tag.

mod iam;
mod state;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;
use sidekey_injector::keys;

use super::accounts::{Accounts, Annotations};
use super::http::refusal_of;
use super::{Goal, Plan, fingerprint};
pub use iam::Iam;

/// Its value names the trust file and the issuer, so one file applied to two clusters cannot undo itself.
const OWNER_TAG: &str = "sidekey.dev/trust";
/// A role has one of these for each policy that we attached to it, so that others' attachments can be told apart.
const ATTACHED_TAG: &str = "sidekey.dev/attached-";
const PATH: &str = "/sidekey/";
const USUAL_SESSION: u32 = 3600;

#[derive(Default)]
struct Wanted {
    owner: String,
    issuer: String,
    provider_arn: String,
    audiences: BTreeSet<String>,
    roles: BTreeMap<String, WantedRole>,
    /// Documents, by name.
    policies: BTreeMap<String, Value>,
}

#[derive(Default)]
struct WantedRole {
    /// By audience.
    subjects: BTreeMap<String, BTreeSet<String>>,
    longest_session: u32,
    attached: BTreeSet<String>,
}

/// How IAM names an issuer, in an ARN and in a condition's key.
fn without_scheme(issuer: &str) -> &str {
    issuer.trim_start_matches("https://")
}

fn policy_arn(iam: &Iam, name: &str) -> String {
    iam.arn(&format!("policy{PATH}{name}"))
}

pub async fn plan<'a>(
    iam: &'a Iam,
    accounts: &Accounts<'_>,
    goal: Goal,
    plan: &mut Plan<'a>,
    annotations: &mut Annotations,
) -> Result<()> {
    let provider_arn = iam.arn(&format!("oidc-provider/{}", without_scheme(&accounts.issuer)));
    let mut wanted = Wanted {
        owner: format!("{}:{}", accounts.file.name, fingerprint(&[&accounts.issuer], 8)),
        issuer: accounts.issuer.clone(),
        provider_arn,
        ..Wanted::default()
    };
    for (resolved, annotations) in accounts.each.iter().zip(annotations) {
        let (Some(aws), Some(audience)) = (&resolved.account.aws, resolved.audiences.get("aws")) else { continue };
        annotations[keys::AWS_ROLE] = iam.arn(&format!("role{PATH}{}", aws.role)).into();
        if goal == Goal::Absent {
            continue;
        }
        let role = wanted.roles.entry(aws.role.clone()).or_default();
        role.subjects.entry(audience.clone()).or_default().insert(resolved.account.subject());
        role.longest_session =
            role.longest_session.max(resolved.aws_session_seconds.unwrap_or_default()).max(USUAL_SESSION);
        role.attached.extend(aws.policies.iter().map(|it| policy_arn(iam, &it.name)).chain(aws.attach.clone()));
        wanted.policies.extend(aws.policies.iter().map(|it| (it.name.clone(), it.document())));
        wanted.audiences.insert(audience.clone());
    }
    require_attachable(iam, &wanted).await?;
    let state = state::read(iam, &wanted).await?;
    plan.marked.extend(state.roles.values().flat_map(|it| steps::subjects(&it.trust)).map(|it| ("aws", it.into())));
    let changes = steps::between(&state, &wanted)?;
    plan.notes.extend(changes.notes);
    for step in changes.steps {
        plan.add(step.text, async move { iam.change(step.action, step.parameters).await });
    }
    Ok(())
}

async fn require_attachable(iam: &Iam, wanted: &Wanted) -> Result<()> {
    let attached: BTreeSet<_> = wanted.roles.values().flat_map(|it| it.attached.clone()).collect();
    let made_here = wanted.policies.keys().map(|name| policy_arn(iam, name)).collect();
    for arn in attached.difference(&made_here) {
        // An operator may be allowed to attach a policy and not to read it, so only a 404 counts.
        let missing = refusal_of(&iam.get("GetPolicy", &[("PolicyArn", arn)]).await).is_some_and(|it| it.status == 404);
        ensure!(!missing, "the AWS policy {arn} does not exist; correct it under `attach`");
    }
    Ok(())
}
