//! AWS: the role that a service account names.

use super::{Endpoint, Wiring, made_of};
use crate::app::{from_field, literal};
use crate::pod::{containers, variable};
use crate::sidecar::AGENT;
use crate::{Context, Origin, Refusal, keys};

pub const AUDIENCE: &str = "sts.amazonaws.com";
pub const ARN_FORM: &str = "a role's ARN, such as arn:aws:iam::123456789012:role/NAME";
/// Each partition with the start of its regions' names. The last takes every other region.
const PARTITIONS: [(&str, &str); 8] = [
    ("aws-cn", "cn-"),
    ("aws-us-gov", "us-gov-"),
    ("aws-eusc", "eusc-"),
    ("aws-iso", "us-iso-"),
    ("aws-iso-b", "us-isob-"),
    ("aws-iso-e", "eu-isoe-"),
    ("aws-iso-f", "us-isof-"),
    ("aws", ""),
];

pub fn partition_of_region(region: &str) -> &'static str {
    PARTITIONS.iter().find(|(_, prefix)| region.starts_with(prefix)).map_or("aws", |(partition, _)| partition)
}

pub fn is_name(name: &str) -> bool {
    name.len() <= 64 && made_of(name, "_+=,.@-")
}

pub fn is_region(text: &str) -> bool {
    let numbered = text.rsplit_once('-').is_some_and(|(_, last)| last.parse::<u8>().is_ok());
    made_of(text, "-") && text == text.to_ascii_lowercase() && numbered
}

/// `None` unless `arn` is a well-formed role.
fn partition_of_role(arn: &str) -> Option<&str> {
    let ["arn", partition, "iam", "", account, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let name = resource.strip_prefix("role/")?.rsplit('/').next()?;
    let known = PARTITIONS.iter().any(|(it, _)| *it == partition);
    (known && account.len() == 12 && account.bytes().all(|it| it.is_ascii_digit()) && is_name(name))
        .then_some(partition)
}

pub(super) fn wire(endpoint: Endpoint<'_>, context: &mut Context<'_>) -> Result<Option<Wiring>, Refusal> {
    let annotations = context.annotations;
    let on_account = |key| annotations.on(Origin::ServiceAccount, key);
    let Some(role) = on_account(keys::AWS_ROLE).or(on_account(keys::EKS_ROLE)) else { return Ok(None) };
    let partition = partition_of_role(&role.text);
    role.require(partition.is_some(), ARN_FORM)?;
    let eks_audience = || on_account("eks.amazonaws.com/audience").filter(|_| role.key == keys::EKS_ROLE);
    let audience = annotations.get("aws-audience").or_else(eks_audience).map_or(AUDIENCE.into(), |found| found.text);

    let mut wiring = Wiring::with_token("aws", &audience, "AWS_WEB_IDENTITY_TOKEN_FILE");
    wiring
        .agent_variables
        .extend([literal("AWS_ROLE_ARN", &role.text), from_field("AWS_ROLE_SESSION_NAME", "metadata.name")]);
    if let Some(found) = annotations.unless_none("aws-region") {
        let region = found.require(is_region(&found.text), "a region, such as eu-west-1")?;
        if Some(partition_of_region(region)) == partition {
            wiring.agent_variables.push(literal("AWS_REGION", region));
            // Most SDKs do not ask the metadata service for the region.
            wiring.app_variables.push(vec![literal("AWS_REGION", region), literal("AWS_DEFAULT_REGION", region)]);
        } else if found.origin.explicit() {
            return Err(found.refuse(format!("{region} is not in the partition of the role {}", role.text)));
        }
    }
    if let Some(found) = annotations.unless_none("aws-session-duration") {
        wiring.agent_variables.push(literal("AWS_ROLE_SESSION_DURATION", &found.number(900..=43_200)?.to_string()));
    }
    if let Some(found) = annotations.get("aws-imdsv1") {
        wiring.agent_arguments.push(format!("--aws-imdsv1={}", found.boolean()?));
    }
    if let Some(address) = endpoint {
        let token = from_field("AWS_CONTAINER_AUTHORIZATION_TOKEN", "metadata.uid");
        wiring.agent_variables.push(token.clone());
        let url = literal("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("http://{address}/aws/credentials"));
        wiring.app_variables.push(vec![url, token]);
    }

    let routed_round = ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];
    let mut own = containers(context.pod).filter(|container| container["name"] != AGENT);
    if let Some((container, name)) =
        own.find_map(|it| Some((it, routed_round.iter().find(|name| variable(it, name).is_some())?)))
    {
        context.warnings.push(format!(
            "container {} has {name}, as EKS's webhook sets it, so AWS SDKs will go round sidekey; use {} in place of {}",
            container["name"], keys::AWS_ROLE, keys::EKS_ROLE
        ));
    }
    Ok(Some(wiring))
}
