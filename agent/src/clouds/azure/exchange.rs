//! The call to Entra. `azure_identity` composes and dispatches it; [`super::entra`] reads the reply, because the
//! crate's own reading loses error codes, `refresh_in` and `Retry-After`, and accepts an empty token.

use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use azure_core::cloud::{CloudConfiguration, CustomConfiguration};
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::http::{self, AsyncRawResponse, ClientMethodOptions, ClientOptions, HttpClient, RetryOptions};
use azure_identity::{ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions};
use reqwest::{Client, Url};

use super::binding::{Binding, Detour};
use super::entra;
use crate::cache::{Grant, Source};
use crate::failure::{Failure, Kind};
use crate::provider::{self, Answer, TokenFile, Transport};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub client_id: String,
    pub scope: String,
}

pub struct Entra {
    pub tenant: String,
    pub authority: Url,
    pub token_file: TokenFile,
    pub binding: Option<Binding>,
    pub transport: Rc<Transport>,
}

impl Source for Entra {
    const CLOUD: &'static str = "azure";
    type Key = Key;
    type Secret = String;

    async fn exchange(&self, key: &Key) -> Result<Grant<String>, Failure> {
        let assertion = self.token_file.read().await?;
        let (client, detour) = match &self.binding {
            Some(binding) => binding.connect(&self.transport).await.map(|(client, detour)| (client, Some(detour)))?,
            None => (self.transport.client(&self.authority)?, None),
        };
        let wire = Arc::new(Wire { client, detour, answer: Mutex::default() });
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = self.authority.to_string();
        let client_options = ClientOptions {
            cloud: Some(Arc::new(CloudConfiguration::Custom(cloud))),
            transport: Some(http::Transport::new(wire.clone())),
            retry: RetryOptions::none(),
            ..Default::default()
        };
        // A new credential each time, to get past the crate's own cache.
        let credential = ClientAssertionCredential::new(
            self.tenant.clone(),
            key.client_id.clone(),
            Presented(Secret::new(assertion.0.clone())),
            Some(ClientAssertionCredentialOptions { client_options }),
        );
        let unsent = match credential {
            Ok(credential) => credential.get_token(&[&key.scope], None).await.err(),
            Err(cause) => Some(cause),
        };
        let answer = wire.answer.lock().ok().and_then(|mut answer| answer.take()).unwrap_or_else(|| {
            let cause = unsent.map(|cause| assertion.quote(&cause.to_string())).unwrap_or_default();
            Err(Failure::new(Kind::Refused, "invalid_request", format!("cannot compose the request to Entra: {cause}")))
        });
        entra::read(&answer?, &assertion)
    }
}

#[derive(Debug)]
struct Presented(Secret);

#[async_trait::async_trait]
impl ClientAssertion for Presented {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.secret().to_owned())
    }
}

/// Sends the crate's request over our transport, and keeps the reply from it.
struct Wire {
    client: Client,
    detour: Option<Detour>,
    answer: Mutex<Option<Result<Answer, Failure>>>,
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Wire")
    }
}

#[async_trait::async_trait]
impl HttpClient for Wire {
    async fn execute_request(&self, request: &http::Request) -> azure_core::Result<AsyncRawResponse> {
        let mut outgoing = match &self.detour {
            Some(detour) => detour.post(&self.client, request.url().path()),
            None => self.client.post(request.url().clone()),
        };
        for (name, value) in request.headers().iter() {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        if let http::Body::Bytes(form) = request.body() {
            outgoing = outgoing.body(form.clone());
        }
        let answer = provider::send(outgoing).await;
        if let Ok(mut kept) = self.answer.lock() {
            *kept = Some(answer);
        }
        Err(azure_core::Error::with_message(ErrorKind::Other, "the agent reads the reply itself"))
    }
}
