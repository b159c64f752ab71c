//! HTTPS to a provider: trust roots, the outbound proxy, and a limit on what is read.

use std::cell::OnceCell;
use std::error::Error;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, RequestBuilder, Url};
use rustls::client::Resumption;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::Answer;
use crate::config::{self, Environment, Problems};
use crate::failure::Failure;

const LARGEST_REPLY: usize = 64 * 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

pub struct Transport {
    bundle: Option<PathBuf>,
    extra_roots: Vec<CertificateDer<'static>>,
    /// Read at the first exchange, so that start-up does not pay for it.
    roots: OnceCell<Arc<RootCertStore>>,
}

impl Transport {
    pub fn new(environment: &Environment, problems: &mut Problems) -> Self {
        let readable = |path: &str| match std::fs::File::open(path) {
            Ok(_) => Ok(PathBuf::from(path)),
            Err(cause) => Err(format!("cannot read {path}: {cause}; name a PEM file of CA certificates")),
        };
        // The client would ignore a proxy that it cannot parse, and go round it.
        problems.optional(environment, "HTTPS_PROXY", |url| {
            config::http_url(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") })
        });
        let system = || SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.exists()).map(Path::to_owned);
        Self {
            bundle: problems.optional(environment, "SSL_CERT_FILE", readable).or_else(system),
            extra_roots: problems.optional(environment, "SIDEKEY_CA_DATA", parse_certificates).unwrap_or_default(),
            roots: OnceCell::new(),
        }
    }

    pub fn roots(&self) -> Result<Arc<RootCertStore>, Failure> {
        if let Some(roots) = self.roots.get() {
            return Ok(roots.clone());
        }
        let bundle = self.bundle.iter().flat_map(CertificateDer::pem_file_iter).flatten().map_while(Result::ok);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.chain(self.extra_roots.iter().cloned()));
        if roots.is_empty() {
            return Err(Failure::unavailable("tls", "no CA certificate was found; set SSL_CERT_FILE to a PEM bundle"));
        }
        Ok(self.roots.get_or_init(|| Arc::new(roots)).clone())
    }

    pub fn client(&self, url: &Url) -> Result<Client, Failure> {
        let builder = client_builder(self.roots()?)?;
        let link_local =
            url.host_str().and_then(|host| host.parse::<Ipv4Addr>().ok()).is_some_and(|ip| ip.is_link_local());
        if link_local { builder.no_proxy() } else { builder }.build().map_err(unreachable)
    }

    pub async fn post_form(&self, url: &Url, fields: &[(&str, &str)]) -> Result<Answer, Failure> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.client(url)?.post(url.clone()).header("content-type", "application/x-www-form-urlencoded");
        send(request.body(form)).await
    }
}

pub fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    certificates
        .ok()
        .filter(|all| !all.is_empty())
        .ok_or("not PEM; it must start with -----BEGIN CERTIFICATE-----".into())
}

/// No pool, since exchanges are minutes apart and its timer would wake the agent. No redirect, which would hand
/// the pod's token to another host.
pub fn client_builder(roots: Arc<RootCertStore>) -> Result<ClientBuilder, Failure> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; docs/performance.md says why it was chosen")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let versions = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let versions = versions.map_err(|cause| Failure::unavailable("tls", cause.to_string()))?;
    let mut tls = versions.with_root_certificates(roots).with_no_client_auth();
    tls.resumption = Resumption::disabled();
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("sidekey-agent/", env!("CARGO_PKG_VERSION"))))
}

pub async fn send(request: RequestBuilder) -> Result<Answer, Failure> {
    let mut response = request.send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > LARGEST_REPLY {
            return Err(Failure::unavailable(
                "bad_reply",
                format!("the provider's reply is over {LARGEST_REPLY} bytes"),
            ));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer::new(response.status(), response.headers(), body))
}

fn unreachable(error: reqwest::Error) -> Failure {
    let host = error.url().and_then(Url::host_str).unwrap_or("the provider").to_owned();
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let causes = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let (code, mend) = if causes.contains("certificate") {
        (
            "tls",
            "if a private CA signs it, set the annotation sidekey.dev/ca-configmap, the install value defaults.ca-bundle, or SSL_CERT_FILE",
        )
    } else if causes.contains("dns error") {
        ("dns", "check the pod's DNS")
    } else {
        ("network", "check the pod's network egress, and HTTPS_PROXY if it needs one")
    };
    Failure::unavailable(code, format!("cannot reach {host}: {causes}; {mend}"))
}
