//! The seam between the server and the clouds. Each folder holds one cloud's metadata protocol and its exchange.

pub mod aws;
pub mod azure;
pub mod gcp;

use std::rc::Rc;
use std::time::Duration;

use crate::config::{Environment, Problems};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{TokenFile, Transport};
use crate::server::Call;
use crate::server::reply::Reply;

pub const DEFAULT_FORWARD: &str = azure::HARMLESS_PATHS;
/// These hold whether or not a cloud is on: the node may be in a cloud that the pod does not use.
pub const CREDENTIAL_SEGMENTS: &[&[&str]] =
    &[azure::CREDENTIAL_SEGMENTS, aws::CREDENTIAL_SEGMENTS, gcp::CREDENTIAL_SEGMENTS];

#[async_trait::async_trait(?Send)]
pub trait Cloud {
    fn name(&self) -> &'static str;

    /// The route's name, for metrics, and the reply; `None` if the path is not this cloud's.
    async fn answer(&self, call: &Call<'_>) -> Option<(&'static str, Reply)>;

    /// Starts getting what must be ready before the app asks.
    fn prefetch(&self);

    /// Gets the credential that an app would most likely ask for, to show that the cloud trusts the pod.
    async fn check(&self) -> Result<(), Rc<Failure>>;

    fn first_expiry(&self) -> Option<Duration>;

    fn token_file(&self) -> &TokenFile;
}

/// `None` when the cloud is off, or after adding to the problems.
type Configure = fn(&Options, &Environment, Rc<Transport>, &mut Problems) -> Option<Box<dyn Cloud>>;

/// The clouds that are on and have no problem.
pub fn configure(
    options: &Options,
    environment: &Environment,
    transport: &Rc<Transport>,
    problems: &mut Problems,
) -> Vec<Box<dyn Cloud>> {
    let all: [Configure; 3] = [azure::configure, aws::configure, gcp::configure];
    let sound = |configure: Configure| {
        let before = problems.count();
        configure(options, environment, transport.clone(), problems).filter(|_| problems.count() == before)
    };
    let clouds: Vec<_> = all.into_iter().filter_map(sound).collect();
    if clouds.is_empty() && problems.count() == 0 {
        let mend = "set AZURE_TENANT_ID and AZURE_FEDERATED_TOKEN_FILE, or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, \
                    or GCP_WORKLOAD_IDENTITY_PROVIDER and GCP_FEDERATED_TOKEN_FILE";
        problems.add("no cloud is configured", mend);
    }
    clouds
}
