//! AWS: EC2's instance metadata service and the container credentials endpoint, answered from STS.

mod protocol;
mod role;
mod session;
pub mod sts;

use std::rc::Rc;
use std::time::Duration;

use super::Cloud;
use crate::cache::{Cache, Source};
use crate::config::{self, Environment, Problems};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{TokenFile, Transport};
use crate::server::Call;
use crate::server::reply::Reply;
use role::Role;
use session::Sessions;
use sts::Sts;

/// User data and the signed identity document commonly let a machine join its cluster.
pub const CREDENTIAL_SEGMENTS: &[&str] = &[
    "token",
    "iam",
    "security-credentials",
    "security-credentials-extended",
    "identity-credentials",
    "credentials",
    "instance-identity",
    "user-data",
];

struct Aws {
    cache: Rc<Cache<Sts>>,
    region: Option<String>,
    sessions: Sessions,
    allow_v1: bool,
    container_token: Option<String>,
}

pub fn configure(
    options: &Options,
    variables: &Environment,
    transport: Rc<Transport>,
    problems: &mut Problems,
) -> Option<Box<dyn Cloud>> {
    variables.get("AWS_ROLE_ARN").or(variables.get("AWS_WEB_IDENTITY_TOKEN_FILE"))?;
    let role = problems.required(variables, "AWS_ROLE_ARN", Role::parse);
    let token_file = problems.required(variables, "AWS_WEB_IDENTITY_TOKEN_FILE", TokenFile::parse);
    let region =
        ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| problems.optional(variables, name, role::region));
    let endpoint = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]
        .iter()
        .find_map(|name| problems.optional(variables, name, config::http_url));
    let duration = problems.optional(variables, "AWS_ROLE_SESSION_DURATION", role::session_duration);
    let allow_v1 = problems.take("--aws-imdsv1", config::boolean(&options.aws_imdsv1));
    let session_name = role::session_name(variables.get("AWS_ROLE_SESSION_NAME").unwrap_or("sidekey"));
    let role = role?;
    let endpoint = endpoint.or_else(|| problems.take("AWS_REGION", role.sts_endpoint(region.as_deref())))?;
    Some(Box::new(Aws {
        cache: Cache::new(Sts { role, endpoint, session_name, duration, token_file: token_file?, transport }),
        region,
        sessions: Sessions::default(),
        allow_v1: allow_v1?,
        container_token: variables.get("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(str::to_owned),
    }))
}

#[async_trait::async_trait(?Send)]
impl Cloud for Aws {
    fn name(&self) -> &'static str {
        Sts::CLOUD
    }

    async fn answer(&self, call: &Call<'_>) -> Option<(&'static str, Reply)> {
        Some(match &*call.path {
            "/aws/credentials" => {
                ("aws_container", self.container_credentials(call, self.container_token.as_ref()?).await)
            }
            "/latest/api/token" => ("aws_session", self.open_session(call)),
            path => ("aws_imds", self.metadata(call, path.strip_prefix("/latest/")?).await),
        })
    }

    /// SDKs wait as little as 500 ms, which a first call to STS may not fit.
    fn prefetch(&self) {
        self.cache.pin(&());
    }

    async fn check(&self) -> Result<(), Rc<Failure>> {
        self.cache.get(&()).await.map(drop)
    }

    fn first_expiry(&self) -> Option<Duration> {
        self.cache.first_expiry()
    }

    fn token_file(&self) -> &TokenFile {
        &self.cache.source.token_file
    }
}
