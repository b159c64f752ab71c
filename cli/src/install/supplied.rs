//! A certificate that the operator supplies.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sidekey_injector::cluster::core_path;
use sidekey_injector::webhook::certificates::{Identity, unix_now};

use crate::installation::NAME;
use crate::{manifest, note};

const SECRET: &str = "sidekey-supplied-tls";

#[derive(clap::Args)]
#[group(id = "certificate-flags")]
pub struct Flags {
    /// The webhook's certificate, for sidekey.NAMESPACE.svc [default: the webhook makes its own]
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca_cert"])]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The CA that signed it
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca_cert: Option<PathBuf>,
}

pub struct Supplied {
    pub secret: Value,
    pub values: Value,
}

impl Flags {
    pub fn load(&self, namespace: &str) -> Result<Option<Supplied>> {
        let (Some(certificate), Some(key), Some(ca)) = (&self.tls_cert, &self.tls_key, &self.tls_ca_cert) else {
            return Ok(None);
        };
        let (certificate, key, ca) =
            (manifest::read_text(certificate)?, manifest::read_text(key)?, manifest::read_text(ca)?);
        ensure!(
            !ca.contains("PRIVATE KEY"),
            "--tls-ca-cert holds a private key, which would be published; give the certificate alone"
        );
        let unusable = |why: String| anyhow!("the supplied certificate cannot be used: {why}");
        let identity = Identity::from_pem(certificate.as_bytes(), key.as_bytes()).map_err(unusable)?;
        identity.verify(ca.as_bytes(), &format!("{NAME}.{namespace}.svc")).map_err(unusable)?;
        if let days @ ..30 = (identity.not_after - unix_now()) / 86_400 {
            note!("warning: the supplied certificate expires in {days} days, and sidekey cannot renew it");
        }
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
            "metadata": { "name": SECRET, "namespace": namespace, "labels": { "app.kubernetes.io/name": NAME } },
            "data": { "tls.crt": BASE64_STANDARD.encode(certificate), "tls.key": BASE64_STANDARD.encode(key) },
        });
        Ok(Some(Supplied {
            secret,
            values: json!({ "tls": { "source": "secret", "secretName": SECRET, "caBundle": ca } }),
        }))
    }
}

pub fn path_if_used(values: &Value, namespace: &str) -> Option<String> {
    let used = values["tls"]["source"] == "secret" && values["tls"]["secretName"] == SECRET;
    used.then(|| format!("{}/{SECRET}", core_path(namespace, "secrets")))
}
