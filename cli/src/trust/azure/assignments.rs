//! An identity's role assignments.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::arm::{ASSIGNMENTS, Arm, DEFINITIONS};
use super::{Uses, last_segment, text};
use crate::trust::file::RoleAssignment;
use crate::trust::http::{found, refusal_of};
use crate::trust::{Plan, fingerprint};

const AUTHORIZATION: &str = "providers/Microsoft.Authorization";

/// A GUID, as ARM demands. It leaves out the file's name, since two files may want the same assignment.
fn assignment_name(principal: &str, scope: &str, definition: &str) -> String {
    let hex = fingerprint(&["sidekey", &[principal, scope, last_segment(definition)].join(" ").to_lowercase()], 32);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// `shared` says that another trust file uses the identity too.
pub async fn plan<'a>(
    arm: &'a Arm,
    Uses { id, assignments, scopes, .. }: &Uses<'_>,
    principal: &str,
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
    for scope in scopes {
        live.extend(list(scope).await?.unwrap_or_default());
    }
    // By the name that we would give it, whoever made it.
    let key = |it: &Value| {
        assignment_name(principal, text(&it["properties"]["scope"]), text(&it["properties"]["roleDefinitionId"]))
    };
    let live: BTreeMap<_, _> = live.iter().map(|assignment| (key(assignment), assignment)).collect();

    let mut wanted = BTreeSet::new();
    for RoleAssignment { role, scope } in assignments {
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
        let [scope, id] = ["scope", "roleDefinitionId"].map(|field| text(&stale["properties"][field]));
        // Read at its own scope, since the operator may have no right on the subscription that `id` is under.
        let definition = definition_by_guid(arm, scope, last_segment(id)).await?.unwrap_or_default();
        let role = definition["properties"]["roleName"].as_str().unwrap_or(last_segment(id));
        let (title, path) = (
            format!("Azure role {role:?} for {identity} at {scope}"),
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

async fn definition_by_guid(arm: &Arm, scope: &str, guid: &str) -> Result<Option<Value>> {
    found(arm.call(DEFINITIONS, "GET", &format!("{scope}/{AUTHORIZATION}/roleDefinitions/{guid}"), None).await)
}

/// The ID of the role with this name or GUID.
async fn role_definition(arm: &Arm, scope: &str, role: &str) -> Result<String> {
    let definition = if role.len() == 36 && role.chars().all(|it| it.is_ascii_hexdigit() || it == '-') {
        definition_by_guid(arm, scope, role).await?
    } else {
        let collection = format!("{scope}/{AUTHORIZATION}/roleDefinitions");
        arm.list(DEFINITIONS, &collection, Some(&format!("roleName eq '{}'", role.replace('\'', "''")))).await?.pop()
    };
    definition
        .map(|it| text(&it["id"]).to_owned())
        .with_context(|| format!("Azure has no role {role:?} at {scope}; see `az role definition list`"))
}
