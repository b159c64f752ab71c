//! What each cloud's module gives to the rest of the agent.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use hyper::http::request::Parts;
use tokio::time::Instant;

use crate::environment::{Environment, Problems};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{TokenFile, Transport};
use crate::reply::Reply;
use crate::request::MetadataRequest;

/// A cloud that is on.
#[async_trait::async_trait(?Send)]
pub trait Cloud {
    fn name(&self) -> &'static str;

    /// The route's name, for metrics, and the reply; `None` if the path is not this cloud's.
    ///
    /// It must guard against forged requests as the cloud's own metadata service does: by a header that the caller must
    /// send, and by refusing a request that [was proxied](MetadataRequest::was_proxied).
    async fn answer(&self, request: &MetadataRequest<'_>) -> Option<(&'static str, Reply)>;

    /// An optional shortcut for a credential that is cached: the route and the JSON body of the 200 that
    /// [`Self::answer`] would give. It must make the same checks. `None` leaves the request to that method.
    fn answer_from_cache(&self, _head: &Parts, _now: Instant) -> Option<(&'static str, Bytes)> {
        None
    }

    /// Starts getting what must be ready before the app asks.
    fn prefetch(&self);

    /// Gets the credential that an app would most likely ask for, to show that the cloud trusts the pod.
    async fn check(&self) -> Result<(), Rc<Failure>>;

    /// What to do about a failure that has one of this cloud's own codes.
    fn hint(&self, _failure: &Failure) -> Option<&'static str> {
        None
    }

    /// The time left on whichever credential in use expires first.
    fn first_expiry(&self) -> Option<Duration>;

    fn token_file(&self) -> &TokenFile;
}

/// What the agent knows of a cloud whether or not it is on.
pub struct CloudModule {
    pub configure: Configure,
    /// The variables that turn the cloud on.
    pub required_variables: &'static [&'static str],
    /// The agent keeps only the variables whose names start with a known prefix.
    pub variable_prefixes: &'static [&'static str],
    /// A path with any of these segments may hold a node's credential, so it is never forwarded, even while this
    /// cloud is off. They are in lower case.
    pub credential_segments: &'static [&'static str],
}

/// Returns `None` when the cloud is off, or after adding to the problems.
type Configure = fn(&Options, &Environment, Rc<Transport>, &mut Problems) -> Option<Box<dyn Cloud>>;
