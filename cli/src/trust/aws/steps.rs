//! The calls that lead from what exists to what is wanted, in an order that IAM accepts. No I/O.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sidekey_injector::pod::{entries, items};

use super::iam::Parameters;
use super::state::{Policy, Role, State};
use super::{ATTACHED_TAG, OWNER_TAG, PATH, Wanted, WantedRole, without_scheme};
use crate::trust::fingerprint;

const MOST_VERSIONS: usize = 5;

pub struct Step {
    pub text: String,
    pub action: &'static str,
    pub parameters: Parameters,
}

#[derive(Default)]
pub struct Changes {
    pub steps: Vec<Step>,
    pub notes: Vec<String>,
}

pub fn between(state: &State, wanted: &Wanted) -> Result<Changes> {
    let taken = |kind: &str, name: &str| {
        format!(
            "the AWS {kind} {name} exists, and this trust file did not make it for this issuer; choose another name"
        )
    };
    let mut changes = Changes::default();
    if !wanted.roles.is_empty() {
        changes.provide(state, wanted);
    }
    for (name, document) in &wanted.policies {
        ensure!(!state.other_policies.contains(&name.to_lowercase()), taken("policy", name));
        changes.write_policy(name, document, state.policies.get(name), &wanted.owner);
    }
    for (name, role) in &wanted.roles {
        ensure!(!state.other_roles.contains(&name.to_lowercase()), taken("role", name));
        changes.write_role(name, role, &trust_policy(role, wanted), state.roles.get(name), &wanted.owner);
    }

    let mut staying = Vec::new();
    for (name, role) in state.roles.iter().filter(|(name, _)| !wanted.roles.contains_key(*name)) {
        let profile = role.instance_profiles.first().map(|name| format!("the instance profile {name} uses it"));
        match profile.or(role.inline_policies.first().map(|name| format!("someone gave it the inline policy {name}"))) {
            Some(why) => {
                changes.notes.push(format!("the AWS role {name} is left, and still trusts the cluster, since {why}"));
                staying.push(name);
            }
            None => changes.remove_role(name, role),
        }
    }
    for (name, policy) in state.policies.iter().filter(|(name, _)| !wanted.policies.contains_key(*name)) {
        let keeps_it = |role: &&String| match (state.roles.get(*role), wanted.roles.get(*role)) {
            (Some(live), Some(role)) => {
                role.attached.contains(&policy.arn) || !live.tags.contains_key(&attached_tag(&policy.arn))
            }
            (Some(_), None) => staying.contains(role),
            (None, _) => true,
        };
        match policy.roles.iter().find(keeps_it).or(policy.users_and_groups.first()) {
            Some(user) => {
                changes.notes.push(format!("the AWS policy {name} is left, since it is also attached to {user}"))
            }
            None => changes.remove_policy(name, policy),
        }
    }
    if wanted.roles.is_empty() && state.provider.as_ref().is_some_and(|it| it.made_by_sidekey) {
        let text = format!("AWS OIDC provider {}", wanted.issuer);
        match state.provider_users.first().or(staying.first().copied()) {
            Some(role) => changes.notes.push(format!("the {text} is left, since the role {role} trusts it")),
            None => changes.add(
                format!("- {text}"),
                "DeleteOpenIDConnectProvider",
                &[("OpenIDConnectProviderArn", &wanted.provider_arn)],
            ),
        }
    }
    Ok(changes)
}

/// Accounts share a statement where they can, since IAM's usual 2,048 characters hold only about five.
fn trust_policy(role: &WantedRole, wanted: &Wanted) -> Value {
    let host = without_scheme(&wanted.issuer);
    let statements = role.subjects.iter().map(|(audience, subjects)| {
        let subjects = if subjects.len() == 1 { json!(subjects.first()) } else { json!(subjects) };
        json!({
            "Effect": "Allow",
            "Principal": { "Federated": wanted.provider_arn },
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": { "StringEquals": { format!("{host}:sub"): subjects, format!("{host}:aud"): audience } },
        })
    });
    json!({ "Version": "2012-10-17", "Statement": statements.collect::<Value>() })
}

/// Those that a trust policy names.
pub fn subjects(trust: &Value) -> Vec<&str> {
    let conditions = items(&trust["Statement"]).flat_map(|it| entries(&it["Condition"]["StringEquals"]));
    let named = conditions.filter(|(key, _)| key.ends_with(":sub")).map(|(_, subjects)| subjects);
    named.flat_map(|it| items(it).chain([it])).filter_map(Value::as_str).collect()
}

fn attached_tag(arn: &str) -> String {
    format!("{ATTACHED_TAG}{}", fingerprint(&[arn], 16))
}

fn tag<'a>(key: &'a str, value: &'a str) -> [(&'a str, &'a str); 2] {
    [("Tags.member.1.Key", key), ("Tags.member.1.Value", value)]
}

fn difference(from: &Value, to: &Value) -> String {
    format!("\n    was {}\n    now {}", from["Statement"], to["Statement"])
}

impl Changes {
    fn add(&mut self, text: String, action: &'static str, parameters: &[(&str, &str)]) {
        self.steps.push(Step {
            text,
            action,
            parameters: parameters.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect(),
        });
    }

    fn provide(&mut self, state: &State, wanted: &Wanted) {
        let mut missing = wanted
            .audiences
            .iter()
            .filter(|it| state.provider.as_ref().is_none_or(|live| !live.audiences.contains(it)));
        if let Some(audience) = state.provider.is_none().then(|| missing.next()).flatten() {
            let parameters =
                [[("Url", wanted.issuer.as_str()), ("ClientIDList.member.1", audience)], tag(OWNER_TAG, &wanted.owner)]
                    .concat();
            self.add(
                format!("+ AWS OIDC provider {}, for audience {audience}", wanted.issuer),
                "CreateOpenIDConnectProvider",
                &parameters,
            );
        }
        for audience in missing {
            let parameters = [("OpenIDConnectProviderArn", wanted.provider_arn.as_str()), ("ClientID", audience)];
            self.add(
                format!("~ AWS OIDC provider {}: add audience {audience}", wanted.issuer),
                "AddClientIDToOpenIDConnectProvider",
                &parameters,
            );
        }
    }

    /// A change is a new default version, so the policy stays attached throughout.
    fn write_policy(&mut self, name: &str, document: &Value, live: Option<&Policy>, owner: &str) {
        let text = document.to_string();
        let Some(live) = live else {
            let parameters =
                [&[("PolicyName", name), ("Path", PATH), ("PolicyDocument", &text)], &tag(OWNER_TAG, owner)[..]]
                    .concat();
            return self.add(format!("+ AWS policy {name}: {}", document["Statement"]), "CreatePolicy", &parameters);
        };
        if live.document != *document {
            let excess = (live.other_versions.len() + 2).saturating_sub(MOST_VERSIONS);
            self.remove_versions(name, live, excess);
            let parameters = [("PolicyArn", live.arn.as_str()), ("PolicyDocument", &text), ("SetAsDefault", "true")];
            self.add(
                format!("~ AWS policy {name}: a new default version{}", difference(&live.document, document)),
                "CreatePolicyVersion",
                &parameters,
            );
        }
    }

    fn remove_versions(&mut self, name: &str, policy: &Policy, count: usize) {
        for id in policy.other_versions.iter().take(count) {
            self.add(
                format!("- AWS policy {name}: old version {id}"),
                "DeletePolicyVersion",
                &[("PolicyArn", &policy.arn), ("VersionId", id)],
            );
        }
    }

    fn remove_policy(&mut self, name: &str, policy: &Policy) {
        self.remove_versions(name, policy, usize::MAX);
        self.add(format!("- AWS policy {name}"), "DeletePolicy", &[("PolicyArn", &policy.arn)]);
    }

    fn write_role(&mut self, name: &str, wanted: &WantedRole, trust: &Value, live: Option<&Role>, owner: &str) {
        let (text, session, role) = (trust.to_string(), wanted.longest_session.to_string(), ("RoleName", name));
        let Some(live) = live else {
            let parameters = [
                &[role, ("Path", PATH), ("AssumeRolePolicyDocument", &text), ("MaxSessionDuration", &session)],
                &tag(OWNER_TAG, owner)[..],
            ]
            .concat();
            let trusted: Vec<_> =
                items(&trust["Statement"]).map(|it| it["Condition"]["StringEquals"].to_string()).collect();
            self.add(format!("+ AWS role {name}, trusting {}", trusted.join(" and ")), "CreateRole", &parameters);
            return wanted.attached.iter().for_each(|arn| self.attach(name, arn, false));
        };
        if live.trust != *trust {
            let (was, now) = (subjects(&live.trust).join(", "), subjects(trust).join(", "));
            let change =
                if was == now { difference(&live.trust, trust) } else { format!("\n    was {was}\n    now {now}") };
            self.add(
                format!("~ AWS role {name}: its trust{change}"),
                "UpdateAssumeRolePolicy",
                &[role, ("PolicyDocument", &text)],
            );
        }
        if live.longest_session != session {
            self.add(
                format!("~ AWS role {name}: sessions of up to {session} s"),
                "UpdateRole",
                &[role, ("MaxSessionDuration", &session)],
            );
        }
        for arn in wanted.attached.difference(&live.attached) {
            self.attach(name, arn, live.tags.contains_key(&attached_tag(arn)));
        }
        let wanted_tags: Vec<_> = wanted.attached.iter().map(|arn| attached_tag(arn)).collect();
        for key in live.tags.keys().filter(|key| key.starts_with(ATTACHED_TAG) && !wanted_tags.contains(key)) {
            live.attached.iter().filter(|arn| attached_tag(arn) == *key).for_each(|arn| self.detach(name, arn));
            self.add(
                format!("~ AWS role {name}: remove the tag that noted a past attachment"),
                "UntagRole",
                &[role, ("TagKeys.member.1", key)],
            );
        }
    }

    /// The tag goes on first and comes off last, so that no attachment of ours is ever without it.
    fn attach(&mut self, role: &str, arn: &str, tagged: bool) {
        if !tagged {
            let key = attached_tag(arn);
            self.add(
                format!("~ AWS role {role}: note, in a tag, that this file attaches {arn}"),
                "TagRole",
                &[&[("RoleName", role)], &tag(&key, "true")[..]].concat(),
            );
        }
        self.add(
            format!("~ AWS role {role}: attach {arn}"),
            "AttachRolePolicy",
            &[("RoleName", role), ("PolicyArn", arn)],
        );
    }

    fn detach(&mut self, role: &str, arn: &str) {
        self.add(
            format!("~ AWS role {role}: detach {arn}"),
            "DetachRolePolicy",
            &[("RoleName", role), ("PolicyArn", arn)],
        );
    }

    fn remove_role(&mut self, name: &str, role: &Role) {
        role.attached.iter().for_each(|arn| self.detach(name, arn));
        self.add(format!("- AWS role {name}"), "DeleteRole", &[("RoleName", name)]);
    }
}
