//! The certificate that the webhook serves, swapped in memory, and the check on its clients'.

mod identity;
mod managed;
mod rotation;

use std::path::PathBuf;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tracing::{info, warn};
use x509_parser::extensions::GeneralName;

use crate::cluster::Cluster;
pub use identity::{Identity, expiry_of, parse_pem};
pub use managed::Managed;

const FILE_INTERVAL: Duration = Duration::from_secs(2);

pub fn crypto_provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; docs/performance.md says why it was chosen")]
    rustls::crypto::ring::default_provider()
}

pub fn unix_now() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}

pub enum Source {
    Managed(Managed),
    /// From cert-manager or the operator, as a mounted Secret.
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
}

impl Source {
    pub(super) async fn keep_current(&self, cluster: &Cluster, serving: &Serving) {
        let (certificate, key) = match self {
            Self::Managed(managed) => return managed.keep_current(cluster, serving).await,
            Self::Files { certificate, key } => (certificate, key),
        };
        let read =
            |path: &PathBuf| std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()));
        loop {
            // A half-written pair fails to load, and the last good one stays.
            match read(certificate).and_then(|certificate| Identity::from_pem(&certificate, &read(key)?)) {
                Ok(identity) => serving.serve(identity),
                Err(problem) => serving.report(problem),
            }
            tokio::time::sleep(FILE_INTERVAL).await;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Serving {
    identity: RwLock<Option<Identity>>,
    problem: RwLock<Option<String>>,
}

impl Serving {
    fn current(&self) -> Option<Identity> {
        self.identity.read().ok()?.clone()
    }

    fn serve(&self, identity: Identity) {
        if let Ok(mut current) = self.identity.write()
            && current.as_ref() != Some(&identity)
        {
            info!(expires = identity.not_after, "serving a new certificate");
            *current = Some(identity);
        }
    }

    /// Logs a problem once, and keeps it for `/readyz`.
    fn report(&self, problem: String) {
        if let Ok(mut last) = self.problem.write()
            && last.as_ref() != Some(&problem)
        {
            warn!("{problem}");
            *last = Some(problem);
        }
    }

    pub fn expiry(&self) -> Option<i64> {
        self.current().map(|identity| identity.not_after)
    }

    pub fn not_ready(&self) -> Option<String> {
        match self.expiry() {
            Some(expiry) => (expiry < unix_now()).then(|| "the certificate has expired".into()),
            None => self.problem.read().ok().and_then(|it| it.clone()).or(Some("waiting for a certificate".into())),
        }
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current().map(|identity| identity.key)
    }
}

pub struct ClientCheck {
    pub ca: PathBuf,
    /// Empty allows any certificate that the CA signed.
    pub names: Vec<String>,
}

pub(super) fn server_config(serving: Arc<Serving>, client_check: Option<&ClientCheck>) -> Result<ServerConfig, String> {
    let provider = Arc::new(crypto_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| cause.to_string())?;
    let mut config = match client_check {
        None => builder.with_no_client_auth(),
        Some(ClientCheck { ca, .. }) => {
            let failed = |cause: String| format!("the client CA {}: {cause}", ca.display());
            let pem = std::fs::read(ca).map_err(|cause| failed(cause.to_string()))?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(parse_pem(&pem).map_err(failed)?);
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
            builder.with_client_cert_verifier(verifier.map_err(|cause| failed(cause.to_string()))?)
        }
    }
    .with_cert_resolver(serving);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// By common name or DNS name. A cluster's CA also signs every kubelet's certificate.
pub(super) fn client_is_named(chain: Option<&[CertificateDer<'_>]>, allowed: &[String]) -> bool {
    let named = || {
        let (_, leaf) = x509_parser::parse_x509_certificate(chain?.first()?).ok()?;
        let alternatives = leaf.subject_alternative_name().ok()?.map_or(&[][..], |it| &it.value.general_names);
        let dns = alternatives
            .iter()
            .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None });
        let mut names = leaf.subject().iter_common_name().filter_map(|name| name.as_str().ok()).chain(dns);
        Some(names.any(|name| allowed.iter().any(|it| it == name)))
    };
    allowed.is_empty() || named() == Some(true)
}
