//! Google Cloud: Compute Engine's metadata server, answered from STS and IAM Credentials.

pub mod exchange;
mod protocol;

use std::rc::Rc;
use std::time::Duration;

use hyper::header::HeaderValue;

use super::Cloud;
use crate::cache::{Cache, Source};
use crate::config::{self, Environment, Problems};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{TokenFile, Transport};
use crate::server::Call;
use crate::server::reply::{self, Reply};
use exchange::{CLOUD_PLATFORM, Google, Key};

/// A node's attributes hold its kubelet's bootstrap key.
pub const CREDENTIAL_SEGMENTS: &[&str] =
    &["service-accounts", "serviceaccounts", "attributes", "gce-workload-certificates", "credentials"];

struct Gcp {
    cache: Rc<Cache<Google>>,
    provider: Provider,
    project: Option<String>,
    universe: String,
}

struct Provider {
    /// `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID`
    name: String,
    project_number: String,
    pool: String,
}

impl Provider {
    fn parse(text: &str) -> Result<Self, String> {
        let name = text.find("projects/").map_or(text, |start| &text[start..]);
        match name.split('/').collect::<Vec<_>>()[..] {
            ["projects", number, "locations", _, "workloadIdentityPools", pool, "providers", id]
                if number.parse::<u64>().is_ok() && !pool.is_empty() && !id.is_empty() =>
            {
                Ok(Self { name: name.into(), project_number: number.into(), pool: pool.into() })
            }
            _ => {
                Err(format!("{text:?} is not projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID"))
            }
        }
    }
}

/// It becomes part of a URL's path.
fn email(text: &str) -> Result<String, String> {
    match text.split_once('@') {
        Some((user, domain)) if config::name(&user.replace('_', "-")).is_ok() && config::name(domain).is_ok() => {
            Ok(text.into())
        }
        _ => Err(format!("{text:?} is not NAME@PROJECT.iam.gserviceaccount.com")),
    }
}

pub fn configure(
    _: &Options,
    variables: &Environment,
    transport: Rc<Transport>,
    problems: &mut Problems,
) -> Option<Box<dyn Cloud>> {
    variables.get("GCP_WORKLOAD_IDENTITY_PROVIDER").or(variables.get("GCP_FEDERATED_TOKEN_FILE"))?;
    let provider = problems.required(variables, "GCP_WORKLOAD_IDENTITY_PROVIDER", Provider::parse);
    let token_file = problems.required(variables, "GCP_FEDERATED_TOKEN_FILE", TokenFile::parse);
    let account = problems.optional(variables, "GCP_SERVICE_ACCOUNT", email);
    let universe =
        problems.optional(variables, "GOOGLE_CLOUD_UNIVERSE_DOMAIN", config::name).unwrap_or("googleapis.com".into());
    let mut endpoint = |name, service: &str| {
        let default = format!("https://{service}.{universe}");
        problems.take(name, config::https_url(variables.get(name).unwrap_or(&default)))
    };
    let (sts, iam) = (endpoint("GCP_STS_ENDPOINT", "sts"), endpoint("GCP_IAM_CREDENTIALS_ENDPOINT", "iamcredentials"));
    let own_project = account.as_ref().and_then(|it| it.split_once('@')?.1.strip_suffix(".iam.gserviceaccount.com"));
    let project = variables.get("GCP_PROJECT").or(own_project).map(str::to_owned);
    let provider = provider?;
    let audience = format!("//iam.{universe}/{}", provider.name);
    let google = Google { audience, account, sts: sts?, iam: iam?, token_file: token_file?, transport };
    Some(Box::new(Gcp { cache: Cache::new(google), provider, project, universe }))
}

#[async_trait::async_trait(?Send)]
impl Cloud for Gcp {
    fn name(&self) -> &'static str {
        Google::CLOUD
    }

    async fn answer(&self, call: &Call<'_>) -> Option<(&'static str, Reply)> {
        let (route, mut reply) = match &*call.path {
            // Clients detect the metadata server here.
            "" => ("gcp_metadata", reply::text("computeMetadata/\n")),
            "/computemetadata" => ("gcp_metadata", reply::text("v1/\n")),
            path => self.metadata(call, path.strip_prefix("/computemetadata/")?).await,
        };
        reply.headers_mut().insert("metadata-flavor", HeaderValue::from_static("Google"));
        Some((route, reply))
    }

    /// Nothing: a token's scopes are known only when the app asks, and Google's clients wait long enough.
    fn prefetch(&self) {}

    async fn check(&self) -> Result<(), Rc<Failure>> {
        self.cache.get(&Key::Access { scopes: CLOUD_PLATFORM.into() }).await.map(drop)
    }

    fn first_expiry(&self) -> Option<Duration> {
        self.cache.first_expiry()
    }

    fn token_file(&self) -> &TokenFile {
        &self.cache.source.token_file
    }
}
