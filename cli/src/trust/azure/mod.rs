//! Azure: federated credentials and role assignments of user-assigned identities. Ours are known by their names,
//! which are made from their own contents.

mod arm;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sidekey_injector::keys;

use super::accounts::{Accounts, Annotations};
use super::file::RoleAssignment;
use super::http::{found, refusal_of};
use super::{Goal, Plan, fingerprint};
pub use arm::Arm;
use arm::{ASSIGNMENTS, CREDENTIALS, DEFINITIONS, IDENTITIES};

const MOST_CREDENTIALS: usize = 20;
const AUTHORIZATION: &str = "providers/Microsoft.Authorization";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn last_segment(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

fn credential_name(owner: &str, properties: &Value) -> String {
    format!("sidekey-{owner}-{}", fingerprint(&[text(&properties["issuer"]), text(&properties["subject"])], 16))
}

/// A GUID, as ARM demands. It leaves out the file's name, since two files may want the same assignment.
fn assignment_name(principal: &str, scope: &str, definition: &str) -> String {
    let hex = fingerprint(&["sidekey", &[principal, scope, last_segment(definition)].join(" ").to_lowercase()], 32);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub async fn plan<'a>(
    arm: &'a Arm,
    accounts: &Accounts<'_>,
    goal: Goal,
    plan: &mut Plan<'a>,
    annotations: &mut Annotations,
) -> Result<()> {
    let mut by_identity: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for (index, resolved) in accounts.each.iter().enumerate() {
        resolved.account.azure.iter().for_each(|azure| {
            by_identity.entry(azure.identity.to_lowercase()).or_default().push((index, resolved, azure))
        });
    }
    for users in by_identity.values() {
        let id = &users[0].2.identity;
        let identity = match found(arm.call(IDENTITIES, "GET", id, None).await)? {
            Some(identity) => identity["properties"].clone(),
            None if goal == Goal::Absent => continue,
            None => bail!("the Azure identity {id} does not exist; make it with `az identity create`"),
        };
        let mut credentials = Vec::new();
        for (index, resolved, _) in users {
            annotations[*index][keys::AZURE_CLIENT_ID] = identity["clientId"].clone();
            annotations[*index][keys::AZURE_TENANT_ID] = identity["tenantId"].clone();
            let credential = json!({ "issuer": accounts.issuer, "subject": resolved.account.subject(), "audiences": [resolved.audiences.get("azure")] });
            credentials.extend((goal == Goal::Present).then_some(credential));
        }
        let shared = plan_credentials(arm, id, accounts, credentials, plan).await?;
        let assignments: Vec<_> = users.iter().flat_map(|(.., azure)| &azure.role_assignments).collect();
        plan_assignments(arm, (id, text(&identity["principalId"])), &assignments, goal, shared, plan).await?;
    }
    Ok(())
}

/// Returns whether another trust file uses the identity too.
async fn plan_credentials<'a>(
    arm: &'a Arm,
    id: &str,
    accounts: &Accounts<'_>,
    wanted: Vec<Value>,
    plan: &mut Plan<'a>,
) -> Result<bool> {
    let (collection, identity) = (format!("{id}/federatedIdentityCredentials"), last_segment(id));
    let live = arm.list(CREDENTIALS, &collection, None).await?;
    // The same file may have been applied to another cluster, whose credentials are not ours to remove.
    let owner = &accounts.file.name;
    let is_ours = |it: &Value| {
        it["name"] == credential_name(owner, &it["properties"]) && it["properties"]["issuer"] == accounts.issuer
    };
    let same = |one: &Value, other: &Value| ["issuer", "subject"].iter().all(|field| one[field] == other[field]);

    // Removals come first, to make room.
    let mut count = live.len();
    for stale in live.iter().filter(|it| is_ours(it) && !wanted.iter().any(|wanted| same(wanted, &it["properties"]))) {
        let path = format!("{collection}/{}", text(&stale["name"]));
        let remove = async move { found(arm.call(CREDENTIALS, "DELETE", &path, None).await).map(drop) };
        plan.add(
            format!("- Azure federated credential of {identity} for {}", text(&stale["properties"]["subject"])),
            remove,
        );
        count -= 1;
    }
    for properties in wanted {
        let existing = live.iter().find(|it| same(&properties, &it["properties"]));
        match existing {
            Some(it) if it["properties"]["audiences"] == properties["audiences"] => continue,
            Some(it) if !is_ours(it) => bail!(
                "the credential {} of {identity} has this issuer and subject but the audience {}; change it to {}, or delete it",
                it["name"],
                it["properties"]["audiences"],
                properties["audiences"]
            ),
            Some(_) => {}
            None => count += 1,
        }
        ensure!(
            count <= MOST_CREDENTIALS,
            "{identity} would have over {MOST_CREDENTIALS} federated credentials, which is Azure's limit; remove one, or use a second identity"
        );
        let path = format!("{collection}/{}", credential_name(owner, &properties));
        let step = format!(
            "{} Azure federated credential of {identity}: {properties}",
            if existing.is_some() { '~' } else { '+' }
        );
        plan.add(step, async move {
            arm.call(CREDENTIALS, "PUT", &path, Some(&json!({ "properties": properties }))).await.map(drop)
        });
    }
    Ok(live.iter().any(|it| !is_ours(it) && text(&it["name"]).starts_with("sidekey-")))
}

async fn plan_assignments<'a>(
    arm: &'a Arm,
    (id, principal): (&str, &str),
    listed: &[&RoleAssignment],
    goal: Goal,
    shared: bool,
    plan: &mut Plan<'a>,
) -> Result<()> {
    let identity = last_segment(id);
    let filter = format!("principalId eq '{principal}'");
    let list = async |scope: &str| {
        found(arm.list(ASSIGNMENTS, &format!("{scope}/{AUTHORIZATION}/roleAssignments"), Some(&filter)).await)
    };
    // The whole subscription shows assignments that have left the file, to an operator who may read it.
    let everywhere = list(&id.split('/').take(3).collect::<Vec<_>>().join("/")).await;
    let mut live = if refusal_of(&everywhere).is_some_and(|it| it.status == 403) {
        Vec::new()
    } else {
        everywhere?.unwrap_or_default()
    };
    for scope in listed.iter().map(|it| &it.scope).collect::<BTreeSet<_>>() {
        live.extend(list(scope).await?.unwrap_or_default());
    }
    // By the name that we would give it, whoever made it.
    let key = |it: &Value| {
        assignment_name(principal, text(&it["properties"]["scope"]), text(&it["properties"]["roleDefinitionId"]))
    };
    let live: BTreeMap<_, _> = live.iter().map(|assignment| (key(assignment), assignment)).collect();

    let mut wanted = BTreeSet::new();
    for RoleAssignment { role, scope } in listed.iter().filter(|_| goal == Goal::Present) {
        let definition = role_definition(arm, scope, role).await?;
        let name = assignment_name(principal, scope, &definition);
        if wanted.insert(name.clone()) && !live.contains_key(&name) {
            let body = json!({ "properties": { "roleDefinitionId": definition, "principalId": principal, "principalType": "ServicePrincipal" } });
            let path = format!("{scope}/{AUTHORIZATION}/roleAssignments/{name}");
            plan.add(format!("+ Azure role {role:?} for {identity} at {scope}"), async move {
                let result = arm.call(ASSIGNMENTS, "PUT", &path, Some(&body)).await;
                if refusal_of(&result).is_some_and(|it| it.code == "RoleAssignmentExists") {
                    Ok(())
                } else {
                    result.map(drop)
                }
            });
        }
    }
    for (name, stale) in live.into_iter().filter(|(name, it)| it["name"] == *name && !wanted.contains(name)) {
        let (scope, role) =
            (text(&stale["properties"]["scope"]), last_segment(text(&stale["properties"]["roleDefinitionId"])));
        let (title, path) = (
            format!("Azure role {role} for {identity} at {scope}"),
            format!("{scope}/{AUTHORIZATION}/roleAssignments/{name}"),
        );
        if shared {
            plan.notes.push(format!("the {title} is left, since another trust file uses that identity"));
        } else {
            plan.add(format!("- {title}"), async move {
                found(arm.call(ASSIGNMENTS, "DELETE", &path, None).await).map(drop)
            });
        }
    }
    Ok(())
}

/// The ID of the role with this name or GUID.
async fn role_definition(arm: &Arm, scope: &str, role: &str) -> Result<String> {
    let collection = format!("{scope}/{AUTHORIZATION}/roleDefinitions");
    let definition = if role.len() == 36 && role.chars().all(|it| it.is_ascii_hexdigit() || it == '-') {
        found(arm.call(DEFINITIONS, "GET", &format!("{collection}/{role}"), None).await)?
    } else {
        arm.list(DEFINITIONS, &collection, Some(&format!("roleName eq '{}'", role.replace('\'', "''")))).await?.pop()
    };
    definition
        .map(|it| text(&it["id"]).to_owned())
        .with_context(|| format!("Azure has no role {role:?} at {scope}; see `az role definition list`"))
}
