//! What each cloud adds to a pod.

pub mod aws;
pub mod azure;
pub mod gcp;

use serde_json::{Value, json};

use crate::app::{literal, mount};
use crate::pod::Wants;
use crate::{Context, Refusal, keys};

const TOKEN_SECONDS: u32 = 3600;

/// The subject of a service account's projected tokens.
pub fn subject(namespace: &str, service_account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{service_account}")
}

/// The volume that holds a cloud's projected token.
pub fn token_volume_name(cloud: &str) -> String {
    format!("sidekey-{cloud}-token")
}

#[derive(Default)]
pub(crate) struct Wiring {
    pub cloud: &'static str,
    pub volumes: Vec<Value>,
    pub agent_mounts: Vec<Value>,
    pub agent_variables: Vec<Value>,
    pub agent_arguments: Vec<String>,
    /// For the app, in groups that work only together.
    pub app_variables: Vec<Vec<Value>>,
    /// A name that must resolve to the metadata address.
    pub host_name: Option<&'static str>,
}

/// The agent's address in env mode; `None` when the redirect leads there.
pub(crate) type Endpoint<'a> = Option<&'a str>;

impl Wiring {
    /// Starts with a token that only the agent can read, since SDKs that see it go round the agent.
    fn with_token(cloud: &'static str, audience: &str, file_variable: &str) -> Self {
        let (volume, folder) = (token_volume_name(cloud), format!("/var/run/secrets/sidekey/{cloud}"));
        Self {
            cloud,
            volumes: vec![token_volume(&volume, "token", audience, TOKEN_SECONDS)],
            agent_mounts: vec![mount(&volume, &folder)],
            agent_variables: vec![literal(file_variable, &format!("{folder}/token"))],
            ..Self::default()
        }
    }
}

fn token_volume(name: &str, file: &str, audience: &str, seconds: u32) -> Value {
    let token = json!({ "audience": audience, "expirationSeconds": seconds, "path": file });
    json!({ "name": name, "projected": { "sources": [{ "serviceAccountToken": token }] } })
}

/// A cloud that is named but incomplete is off, with a warning, so long as another one works.
pub(crate) fn wire(wants: Wants, endpoint: Endpoint<'_>, context: &mut Context<'_>) -> Result<Vec<Wiring>, Refusal> {
    let (mut others, mut incomplete) = (Vec::new(), Vec::new());
    if wants.every_cloud {
        others.extend(aws::wire(endpoint, context)?);
        others.extend(gcp::wire(endpoint, context, &mut incomplete)?);
    }
    let nothing_else = others.is_empty() && incomplete.is_empty();
    let azure = azure::wire(wants.azure_variables || nothing_else, endpoint, context, &mut incomplete)?;
    let all: Vec<_> = azure.into_iter().chain(others).collect();
    if all.is_empty() {
        let (aws, gcp) = (keys::AWS_ROLE, keys::GCP_PROVIDER);
        let other_clouds = if nothing_else && wants.every_cloud {
            format!(". For another cloud, annotate it with {aws} or {gcp}")
        } else {
            String::new()
        };
        return Err(Refusal(format!(
            "the sidecar would have no cloud to serve: {}{other_clouds}",
            incomplete.join("; ")
        )));
    }
    context.warnings.append(&mut incomplete);
    Ok(all)
}

/// Letters, digits and the `extra` characters alone.
fn made_of(text: &str, extra: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || extra.contains(it))
}
