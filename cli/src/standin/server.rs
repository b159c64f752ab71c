//! Serves a stand-in over TLS, under a CA made for the occasion.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::sign::SingleCertAndKey;
use sidekey_injector::webhook::certificates::{Identity, crypto_provider, unix_now};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    pub ca_pem: String,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn for_names(names: &[&str]) -> Result<Self> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let [ca_pem, certificate, key] = Identity::issue(&names, unix_now(), 7 * 86_400)?;
        let identity = Identity::from_pem(certificate.as_bytes(), key.as_bytes()).map_err(|why| anyhow!(why))?;
        let builder =
            ServerConfig::builder_with_provider(crypto_provider().into()).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key)));
        Ok(Self { ca_pem, acceptor: Arc::new(config).into() })
    }

    /// An `answer` of `None` drops the connection.
    pub async fn serve<F, A>(self, listener: TcpListener, answer: F)
    where
        F: Fn(Request<Bytes>) -> A + Clone + Send + Sync + 'static,
        A: Future<Output = Option<Response<Bytes>>> + Send,
    {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let (acceptor, answer) = (self.acceptor.clone(), answer.clone());
            tokio::spawn(async move {
                let service = service_fn(|request: Request<Incoming>| async {
                    let (head, body) = request.into_parts();
                    let body = Limited::new(body, 1 << 20).collect().await.map_err(|_| "a broken body")?.to_bytes();
                    answer(Request::from_parts(head, body))
                        .await
                        .map(|response| response.map(Full::new))
                        .ok_or("dropped")
                });
                if let Ok(stream) = acceptor.accept(stream).await {
                    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
                }
            });
        }
    }
}
