//! Google Cloud: the provider, and perhaps the Google service account, that a service account names.

use super::{Endpoint, Wiring, made_of};
use crate::app::literal;
use crate::{Context, Origin, Refusal, keys};

pub const PROVIDER_FORM: &str = "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID";
pub const ACCOUNT_FORM: &str = "a Google service account, such as NAME@PROJECT.iam.gserviceaccount.com";

/// The provider's name without a host in front, if it is well-formed.
pub fn provider_name(text: &str) -> Option<&str> {
    let name = text.trim_start_matches("https:").trim_start_matches("//iam.googleapis.com/");
    let ["projects", number, "locations", "global", "workloadIdentityPools", pool, "providers", id] =
        name.split('/').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    (made_of(number, "") && number.parse::<u64>().is_ok() && made_of(pool, "-") && made_of(id, "-")).then_some(name)
}

/// What a provider accepts when it lists no audiences of its own.
pub fn audience(provider: &str) -> String {
    format!("https://iam.googleapis.com/{provider}")
}

pub fn is_account(text: &str) -> bool {
    let part = |part: &str, extra| made_of(part, extra) && part.starts_with(|it: char| it.is_ascii_alphanumeric());
    text.split_once('@').is_some_and(|(user, domain)| part(user, "-._") && part(domain, "-.") && domain.contains('.'))
}

pub(super) fn wire(
    endpoint: Endpoint<'_>,
    context: &Context<'_>,
    incomplete: &mut Vec<String>,
) -> Result<Option<Wiring>, Refusal> {
    let annotations = context.annotations;
    let account = annotations.on(Origin::ServiceAccount, keys::GCP_ACCOUNT);
    let provider = match annotations.unless_none("gcp-provider") {
        // A namespace's or installation's provider serves only the service accounts that ask for Google.
        Some(found) if found.origin.explicit() || account.is_some() => found,
        _ => {
            incomplete.extend(
                account.map(|_| format!("Google Cloud needs {} beside {}", keys::GCP_PROVIDER, keys::GCP_ACCOUNT)),
            );
            return Ok(None);
        }
    };
    let name = provider_name(&provider.text);
    provider.require(name.is_some(), PROVIDER_FORM)?;
    let name = name.unwrap_or_default();

    let mut wiring = Wiring::with_token("gcp", &audience(name), "GCP_FEDERATED_TOKEN_FILE");
    wiring.agent_variables.push(literal("GCP_WORKLOAD_IDENTITY_PROVIDER", name));
    if let Some(found) = account {
        wiring
            .agent_variables
            .push(literal("GCP_SERVICE_ACCOUNT", found.require(is_account(&found.text), ACCOUNT_FORM)?));
    }
    if let Some(found) = annotations.unless_none("gcp-project") {
        wiring
            .agent_variables
            .push(literal("GCP_PROJECT", found.require(made_of(&found.text, "-.:"), "a project ID")?));
    }
    match endpoint {
        // Clients differ in which of these they read.
        Some(address) => {
            let names = ["GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"];
            wiring.app_variables.push(names.map(|name| literal(name, address)).into());
        }
        None => wiring.host_name = Some("metadata.google.internal"),
    }
    Ok(Some(wiring))
}
