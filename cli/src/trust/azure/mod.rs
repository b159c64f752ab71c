//! Azure: federated credentials and role assignments of user-assigned identities. Ours are known by their names,
//! which are made from their own contents.

mod arm;
mod assignments;
mod credentials;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use sidekey_injector::keys;

use super::accounts::{Accounts, Annotations};
use super::file::RoleAssignment;
use super::http::found;
use super::{Goal, Plan};
pub use arm::Arm;
use arm::{CREDENTIALS, IDENTITIES};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn last_segment(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// What the file and its records say of one identity.
#[derive(Default)]
struct Uses<'a> {
    id: &'a str,
    /// By their places in the file.
    users: Vec<usize>,
    assignments: Vec<&'a RoleAssignment>,
    former_subjects: Vec<String>,
    /// Where to look for assignments.
    scopes: BTreeSet<&'a str>,
}

fn uses_by_identity<'a>(accounts: &'a Accounts<'_>) -> BTreeMap<String, Uses<'a>> {
    let mut all: BTreeMap<_, Uses<'_>> = BTreeMap::new();
    for (index, account) in accounts.now_and_before().enumerate() {
        let Some(azure) = &account.azure else { continue };
        let uses = all.entry(azure.identity.to_lowercase()).or_insert(Uses { id: &azure.identity, ..Uses::default() });
        uses.scopes.extend(azure.role_assignments.iter().map(|it| it.scope.as_str()));
        if index < accounts.each.len() {
            uses.users.push(index);
            uses.assignments.extend(&azure.role_assignments);
        } else {
            uses.former_subjects.push(account.subject());
        }
    }
    all
}

pub async fn plan<'a>(
    arm: &'a Arm,
    accounts: &Accounts<'_>,
    goal: Goal,
    plan: &mut Plan<'a>,
    annotations: &mut Annotations,
) -> Result<()> {
    for mut uses in uses_by_identity(accounts).into_values() {
        let (id, stays) = (uses.id, goal == Goal::Present && !uses.users.is_empty());
        let identity = match found(arm.call(IDENTITIES, "GET", id, None).await)? {
            Some(identity) => identity["properties"].clone(),
            None if !stays => continue,
            None => bail!("the Azure identity {id} does not exist; make it with `az identity create`"),
        };
        let live = arm.list(CREDENTIALS, &credentials::collection(id), None).await?;
        let trusts_former_user = live.iter().map(|it| &it["properties"]).any(|it| {
            it["issuer"] == accounts.issuer && uses.former_subjects.iter().any(|subject| it["subject"] == *subject)
        });
        if uses.users.is_empty() && !trusts_former_user {
            continue;
        }
        let mut wanted = Vec::new();
        for &index in uses.users.iter().filter(|_| stays) {
            let resolved = &accounts.each[index];
            annotations[index][keys::AZURE_CLIENT_ID] = identity["clientId"].clone();
            annotations[index][keys::AZURE_TENANT_ID] = identity["tenantId"].clone();
            let (subject, audience) = (resolved.account.subject(), resolved.audiences.get("azure"));
            wanted.push(json!({ "issuer": accounts.issuer, "subject": subject, "audiences": [audience] }));
        }
        uses.assignments.retain(|_| stays);
        let shared =
            live.iter().any(|it| !credentials::is_ours(it, accounts) && text(&it["name"]).starts_with("sidekey-"));
        let principal = text(&identity["principalId"]);
        if stays {
            // An account that has left must not get a new role, even for a moment.
            credentials::plan(arm, id, accounts, &live, wanted, plan)?;
            assignments::plan(arm, &uses, principal, shared, plan).await?;
        } else {
            // A credential is what leads the next run back here, if this one is cut off.
            assignments::plan(arm, &uses, principal, shared, plan).await?;
            credentials::plan(arm, id, accounts, &live, wanted, plan)?;
        }
    }
    Ok(())
}
