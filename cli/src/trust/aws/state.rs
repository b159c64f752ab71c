//! Reads what the account holds now.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use sidekey_injector::pod::items;

use super::{Iam, OWNER_TAG, PATH, Wanted};
use crate::trust::http::found;

#[derive(Default)]
pub struct State {
    pub provider: Option<Provider>,
    /// Those that carry this file's tag, by name.
    pub roles: BTreeMap<String, Role>,
    pub policies: BTreeMap<String, Policy>,
    /// Everyone else's, in lower case, as IAM compares them.
    pub other_roles: BTreeSet<String>,
    pub other_policies: BTreeSet<String>,
    /// Everyone else's roles that trust the provider.
    pub provider_users: Vec<String>,
}

pub struct Provider {
    pub audiences: Vec<String>,
    /// By any trust file, since an account has one provider for each issuer.
    pub made_by_sidekey: bool,
}

pub struct Role {
    pub trust: Value,
    pub longest_session: String,
    pub tags: BTreeMap<String, String>,
    pub attached: BTreeSet<String>,
    pub inline_policies: Vec<String>,
    pub instance_profiles: Vec<String>,
}

pub struct Policy {
    pub arn: String,
    pub document: Value,
    /// Oldest first, without the default one.
    pub other_versions: Vec<String>,
    pub roles: Vec<String>,
    pub users_and_groups: Vec<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn each(list: &[Value], field: &str) -> Vec<String> {
    list.iter().filter_map(|item| item[field].as_str()).map(str::to_owned).collect()
}

/// IAM percent-encodes a document; some servers do not.
fn document(value: &Value) -> Value {
    let text = text(value);
    serde_json::from_str(&text)
        .or_else(|_| serde_json::from_str(&percent_decode_str(&text).decode_utf8_lossy()))
        .unwrap_or_default()
}

fn tags(holder: &Value) -> BTreeMap<String, String> {
    items(&holder["Tags"]).map(|tag| (text(&tag["Key"]), text(&tag["Value"]))).collect()
}

pub async fn read(iam: &Iam, wanted: &Wanted) -> Result<State> {
    let provider =
        found(iam.get("GetOpenIDConnectProvider", &[("OpenIDConnectProviderArn", &wanted.provider_arn)]).await)?;
    let provider = provider.map(|it| Provider {
        audiences: items(&it["ClientIDList"]).map(text).collect(),
        made_by_sidekey: tags(&it).contains_key(OWNER_TAG),
    });
    let mut state = State { provider, ..State::default() };
    // Listings leave tags out. Ours are all under one path, so only those need a closer look.
    let own = async |listed: &Value, action: &str, key: (&str, &str), field: &str| {
        let detail = if listed["Path"] == PATH { found(iam.get(action, &[key]).await)? } else { None };
        anyhow::Ok(detail.map(|it| it[field].clone()).filter(|it| tags(it).get(OWNER_TAG) == Some(&wanted.owner)))
    };
    for listed in iam.list("ListRoles", &[], &["Roles"]).await? {
        let name = text(&listed["RoleName"]);
        if let Some(role) = own(&listed, "GetRole", ("RoleName", &name), "Role").await? {
            state.roles.insert(name.clone(), read_role(iam, &name, &role).await?);
            continue;
        }
        if document(&listed["AssumeRolePolicyDocument"]).to_string().contains(&format!("\"{}\"", wanted.provider_arn)) {
            state.provider_users.push(name.clone());
        }
        state.other_roles.insert(name.to_lowercase());
    }
    for listed in iam.list("ListPolicies", &[("Scope", "Local")], &["Policies"]).await? {
        let (name, arn) = (text(&listed["PolicyName"]), text(&listed["Arn"]));
        match own(&listed, "GetPolicy", ("PolicyArn", &arn), "Policy").await? {
            Some(policy) => {
                drop(state.policies.insert(name, read_policy(iam, arn, &text(&policy["DefaultVersionId"])).await?))
            }
            None => drop(state.other_policies.insert(name.to_lowercase())),
        }
    }
    Ok(state)
}

async fn read_role(iam: &Iam, name: &str, role: &Value) -> Result<Role> {
    let list = async |action, field| iam.list(action, &[("RoleName", name)], &[field]).await;
    Ok(Role {
        trust: document(&role["AssumeRolePolicyDocument"]),
        longest_session: text(&role["MaxSessionDuration"]),
        tags: tags(role),
        attached: each(&list("ListAttachedRolePolicies", "AttachedPolicies").await?, "PolicyArn").into_iter().collect(),
        inline_policies: list("ListRolePolicies", "PolicyNames").await?.iter().map(text).collect(),
        instance_profiles: each(&list("ListInstanceProfilesForRole", "InstanceProfiles").await?, "InstanceProfileName"),
    })
}

async fn read_policy(iam: &Iam, arn: String, default_version: &str) -> Result<Policy> {
    let key = ("PolicyArn", arn.as_str());
    let version = iam.get("GetPolicyVersion", &[key, ("VersionId", default_version)]).await?;
    let mut other_versions = each(&iam.list("ListPolicyVersions", &[key], &["Versions"]).await?, "VersionId");
    other_versions.retain(|id| id != default_version);
    // They count up from v1, so v10 comes after v9.
    other_versions.sort_by_key(|id| (id.len(), id.clone()));
    let entities = iam.list("ListEntitiesForPolicy", &[key], &["PolicyRoles", "PolicyUsers", "PolicyGroups"]).await?;
    let users_and_groups = [each(&entities, "UserName"), each(&entities, "GroupName")].concat();
    Ok(Policy {
        document: document(&version["PolicyVersion"]["Document"]),
        other_versions,
        roles: each(&entities, "RoleName"),
        users_and_groups,
        arn,
    })
}
