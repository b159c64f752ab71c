//! Serves Azure's token endpoints from the cache.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use hyper::http::request::Parts;
use ring::digest::{SHA256, digest};
use sidekey_model::azure::TOKEN_PATH;
use tokio::time::Instant;
use tracing::warn;

use super::entra;
use super::exchange::{Entra, Key};
use super::identity::{Identities, TokenOwner};
use super::protocol::Protocol;
use super::resolved::ResolvedRequest;
use crate::cache::{Cache, Source};
use crate::cloud::Cloud;
use crate::failure::Failure;
use crate::provider::TokenFile;
use crate::reply::{self, Reply};
use crate::request::MetadataRequest;

const APP_SERVICE_PATH: &str = "/msi/token";
/// Microsoft Graph, by the application ID that it has in every tenant of every cloud.
const GRAPH_SCOPE: &str = "00000003-0000-0000-c000-000000000000/.default";

pub struct Azure {
    pub cache: Rc<Cache<Entra>>,
    pub identities: Identities,
    pub latest_request: RefCell<Option<Rc<ResolvedRequest>>>,
    pub prefetch_scopes: Vec<String>,
    pub require_metadata_header: bool,
    /// App Service's shared secret. Without it, that endpoint is off.
    pub identity_header: Option<String>,
}

impl Azure {
    fn protocol(&self, request: &MetadataRequest<'_>) -> Option<Protocol<'_>> {
        match &*request.path {
            TOKEN_PATH => Some(Protocol::Imds { require_header: self.require_metadata_header }),
            APP_SERVICE_PATH => Some(Protocol::AppService { secret: self.identity_header.as_deref()? }),
            _ => None,
        }
    }

    async fn token(&self, request: &MetadataRequest<'_>) -> Result<Reply, Rc<Failure>> {
        let resolved = self.resolve(request)?;
        let was_rejected =
            |token: &String| resolved.rejected_sha256.as_ref().is_some_and(|hash| *hash == sha256_hex(token));
        let lease = self.cache.get_unless(&resolved.key, was_rejected).await?;
        if let Some(selector) = &resolved.unconfirmed {
            match selector.owner_of(&lease.secret) {
                TokenOwner::Same => {}
                TokenOwner::Other => return Err(selector.not_found().into()),
                TokenOwner::Unknown => self.identities.warn_once(selector),
            }
        }
        Ok(reply::typed(StatusCode::OK, reply::JSON, resolved.body(&lease)))
    }

    fn resolve(&self, request: &MetadataRequest<'_>) -> Result<Rc<ResolvedRequest>, Failure> {
        if let Some(latest) = &*self.latest_request.borrow()
            && latest.query == request.query()
        {
            return Ok(latest.clone());
        }
        let resolved = Rc::new(ResolvedRequest::new(request, &self.identities)?);
        self.latest_request.replace(Some(resolved.clone()));
        Ok(resolved)
    }
}

fn sha256_hex(token: &str) -> String {
    digest(&SHA256, token.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[async_trait::async_trait(?Send)]
impl Cloud for Azure {
    fn name(&self) -> &'static str {
        Entra::CLOUD
    }

    async fn answer(&self, request: &MetadataRequest<'_>) -> Option<(&'static str, Reply)> {
        let protocol = self.protocol(request)?;
        if let Some(rejection) = protocol.reject_if_forged(request) {
            return Some((protocol.route(), rejection));
        }
        let reply = match self.token(request).await {
            Ok(reply) => reply,
            Err(failure) => {
                self.identities.log_first_not_found(&failure);
                protocol.failure(&failure)
            }
        };
        Some((protocol.route(), reply))
    }

    fn answer_from_cache(&self, head: &Parts, now: Instant) -> Option<(&'static str, Bytes)> {
        let request = MetadataRequest::with_exact_path(head, TOKEN_PATH)
            .or_else(|| MetadataRequest::with_exact_path(head, APP_SERVICE_PATH))?;
        let protocol = self.protocol(&request)?;
        if protocol.reject_if_forged(&request).is_some() {
            return None;
        }
        let resolved = self.resolve(&request).ok()?;
        let must_inspect_token = resolved.rejected_sha256.is_some() || resolved.unconfirmed.is_some();
        if must_inspect_token {
            return None;
        }
        let lease = self.cache.get_if_cached(&resolved.key, now)?;
        Some((protocol.route(), resolved.body(&lease)))
    }

    fn prefetch(&self) {
        for scope in &self.prefetch_scopes {
            if let Some(client_id) = self.identities.default() {
                self.cache.pin(&Key { client_id: client_id.to_ascii_lowercase(), scope: scope.clone() });
            } else {
                warn!(scope, "not prefetched, since AZURE_CLIENT_ID is not set");
            }
        }
    }

    async fn check(&self) -> Result<(), Rc<Failure>> {
        let client_id = self.identities.choose(None)?.client_id();
        let scope = self.prefetch_scopes.first().map_or(GRAPH_SCOPE, String::as_str);
        self.cache.get(&Key { client_id: client_id.into(), scope: scope.into() }).await?;
        Ok(())
    }

    fn hint(&self, failure: &Failure) -> Option<&'static str> {
        match entra::error_number(failure) {
            Some(number) => entra::hint(number),
            None => Identities::hint(failure),
        }
    }

    fn first_expiry(&self) -> Option<Duration> {
        self.cache.first_expiry()
    }

    fn token_file(&self) -> &TokenFile {
        &self.cache.source.token_file
    }
}
