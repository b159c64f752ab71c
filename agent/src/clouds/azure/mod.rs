//! Azure: the instance metadata service's token endpoint and App Service's, answered from Entra.

mod binding;
pub mod entra;
mod exchange;
mod identity;
pub mod protocol;

use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use ring::digest::{SHA256, digest};
use tracing::warn;

use super::Cloud;
use crate::cache::{self, Cache, Source};
use crate::config::{self, Environment, Problems};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{TokenFile, Transport};
use crate::server::Call;
use crate::server::reply::{self, Reply};
use binding::Binding;
use exchange::{Entra, Key};
use identity::{Choice, Identities, Verdict};
use protocol::{Ask, Protocol};

pub const HARMLESS_PATHS: &str =
    "/metadata/instance,/metadata/versions,/metadata/attested,/metadata/scheduledevents,/metadata/loadbalancer";
pub const CREDENTIAL_SEGMENTS: &[&str] = &["identity", "oauth2", "msi"];
const PUBLIC_AUTHORITY: &str = "https://login.microsoftonline.com/";
/// Microsoft Graph, by the application ID that it has in every tenant of every cloud.
const GRAPH_SCOPE: &str = "00000003-0000-0000-c000-000000000000/.default";
const MOST_PREFETCHED: usize = 32;

struct Azure {
    cache: Rc<Cache<Entra>>,
    identities: Identities,
    prefetch: Vec<String>,
    require_metadata_header: bool,
    identity_header: Option<String>,
}

pub fn configure(
    options: &Options,
    variables: &Environment,
    transport: Rc<Transport>,
    problems: &mut Problems,
) -> Option<Box<dyn Cloud>> {
    ["AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_ID"].iter().find_map(|name| variables.get(name))?;
    let tenant = problems.required(variables, "AZURE_TENANT_ID", config::name);
    let token_file = problems.required(variables, "AZURE_FEDERATED_TOKEN_FILE", TokenFile::parse);
    let authority = variables.get("AZURE_AUTHORITY_HOST").unwrap_or(PUBLIC_AUTHORITY);
    let authority = problems.take("AZURE_AUTHORITY_HOST", config::https_url(authority));
    let binding = Binding::new(variables, problems);
    let identities = problems.take("--identity", Identities::new(variables.get("AZURE_CLIENT_ID"), &options.identity));
    let require_header = problems.take("--require-metadata-header", config::boolean(&options.require_metadata_header));
    let prefetch = options.prefetch.iter().filter_map(|it| problems.take("--prefetch", protocol::scope(it))).collect();
    if options.prefetch.len() > MOST_PREFETCHED {
        problems.add("--prefetch", &format!("at most {MOST_PREFETCHED} resources can be prefetched"));
    }
    Some(Box::new(Azure {
        cache: Cache::new(Entra {
            tenant: tenant?,
            authority: authority?,
            token_file: token_file?,
            binding,
            transport,
        }),
        identities: identities?,
        prefetch,
        require_metadata_header: require_header?,
        identity_header: variables.get("IDENTITY_HEADER").map(str::to_owned),
    }))
}

impl Azure {
    async fn token(&self, call: &Call<'_>) -> Result<Reply, Rc<Failure>> {
        let Ask { resource, scope, selector, rejected_sha256 } = Ask::parse(call)?;
        let choice = self.identities.choose(selector.as_ref())?;
        let (Choice::Certain(client_id) | Choice::IfClaimsAgree(client_id)) = choice;
        let key = Key { client_id: client_id.to_ascii_lowercase(), scope };
        let rejected = |token: &String| {
            let hex =
                || digest(&SHA256, token.as_bytes()).as_ref().iter().map(|it| format!("{it:02x}")).collect::<String>();
            rejected_sha256.as_ref().is_some_and(|hash| *hash == hex())
        };
        let lease: cache::Lease<String> = self.cache.get_unless(&key, rejected).await?;
        if let (Choice::IfClaimsAgree(_), Some(selector)) = (choice, &selector) {
            match selector.judge(&lease.secret) {
                Verdict::Same => {}
                Verdict::Other => return Err(selector.not_found().into()),
                Verdict::Unknown => self.identities.warn_once(selector),
            }
        }
        Ok(reply::typed(StatusCode::OK, reply::JSON, protocol::token_body(&lease, client_id, &resource)))
    }
}

#[async_trait::async_trait(?Send)]
impl Cloud for Azure {
    fn name(&self) -> &'static str {
        Entra::CLOUD
    }

    async fn answer(&self, call: &Call<'_>) -> Option<(&'static str, Reply)> {
        let protocol = match &*call.path {
            "/metadata/identity/oauth2/token" => Protocol::Imds { strict: self.require_metadata_header },
            "/msi/token" => Protocol::AppService { secret: self.identity_header.as_deref()? },
            _ => return None,
        };
        let reply = match protocol.turn_away(call) {
            Some(refusal) => refusal,
            None => self.token(call).await.unwrap_or_else(|failure| {
                self.identities.log_first_not_found(&failure);
                protocol.failure(&failure)
            }),
        };
        Some((protocol.route(), reply))
    }

    fn prefetch(&self) {
        for scope in &self.prefetch {
            match self.identities.default() {
                Some(client_id) => {
                    self.cache.pin(&Key { client_id: client_id.to_ascii_lowercase(), scope: scope.clone() })
                }
                None => warn!(scope, "not prefetched, since AZURE_CLIENT_ID is not set"),
            }
        }
    }

    async fn check(&self) -> Result<(), Rc<Failure>> {
        let (Choice::Certain(client_id) | Choice::IfClaimsAgree(client_id)) = self.identities.choose(None)?;
        let scope = self.prefetch.first().map_or(GRAPH_SCOPE, String::as_str).into();
        self.cache.get(&Key { client_id: client_id.into(), scope }).await.map(drop)
    }

    fn first_expiry(&self) -> Option<Duration> {
        self.cache.first_expiry()
    }

    fn token_file(&self) -> &TokenFile {
        &self.cache.source.token_file
    }
}
