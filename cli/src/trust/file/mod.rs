//! The trust file. Every mistake is reported with its line, before any call is made.

mod checks;

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sidekey_injector::clouds::subject;
use sidekey_injector::settings::AzureCloud;

use crate::manifest::{self, yaml};
pub use checks::is_issuer;

const API_VERSION: &str = "sidekey.dev/v1";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    #[serde(rename = "apiVersion")]
    _checked_first: String,
    kind: String,
    /// Marks what this file makes, so that no other file changes or removes it.
    pub name: String,
    pub issuer: Option<String>,
    pub azure_cloud: Option<AzureCloud>,
    pub service_accounts: Vec<Account>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub aws: Option<Aws>,
    pub azure: Option<Azure>,
    pub gcp: Option<Gcp>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Aws {
    pub role: String,
    pub region: Option<String>,
    pub audience: Option<String>,
    pub session_duration: Option<u32>,
    #[serde(default)]
    pub policies: Vec<Policy>,
    /// ARNs of policies that exist already.
    #[serde(default)]
    pub attach: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub name: String,
    pub statements: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Azure {
    /// A user-assigned identity's resource ID.
    pub identity: String,
    #[serde(default)]
    pub role_assignments: Vec<RoleAssignment>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RoleAssignment {
    /// A name, or a definition's GUID.
    pub role: String,
    pub scope: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Gcp {
    pub provider: String,
    pub service_account: String,
    pub project: Option<String>,
}

impl Account {
    pub fn subject(&self) -> String {
        subject(&self.namespace, &self.name)
    }

    pub fn title(&self) -> String {
        format!("service account {}/{}", self.namespace, self.name)
    }

    /// The sections that it has.
    pub fn clouds(&self) -> impl Iterator<Item = &'static str> {
        let all = [("aws", self.aws.is_some()), ("azure", self.azure.is_some()), ("gcp", self.gcp.is_some())];
        all.into_iter().filter_map(|(cloud, listed)| listed.then_some(cloud))
    }
}

impl Policy {
    pub fn document(&self) -> Value {
        serde_json::json!({ "Version": "2012-10-17", "Statement": self.statements })
    }
}

impl File {
    pub fn read(path: &Path, default_namespace: &str) -> Result<Self> {
        let (text, name) = (manifest::read_text(path)?, manifest::name_of(path));
        let mut reader = yaml::Reader::with_lines();
        let value = reader.read(&text).map_err(|(line, why)| anyhow!("{name}, line {line}: {why}"))?;
        let describe = |(pointer, why): &(String, String)| {
            let place = pointer.trim_start_matches('/').replace('/', ".");
            format!(
                "{name}, line {}: {place}{}{why}",
                reader.line_of(pointer),
                if place.is_empty() { "" } else { ": " }
            )
        };
        // Before anything else, since another version's fields would only confuse.
        if value["apiVersion"] != API_VERSION {
            bail!(describe(&(
                "/apiVersion".into(),
                format!("this sidekey reads trust files that start with apiVersion: {API_VERSION}")
            )));
        }
        let mut file: Self = serde_path_to_error::deserialize(&value).map_err(|error| {
            let pointer =
                error.path().iter().map(|step| format!("/{}", step.to_string().trim_matches(['[', ']']))).collect();
            anyhow!(describe(&(pointer, error.inner().to_string())))
        })?;
        for account in file.service_accounts.iter_mut().filter(|it| it.namespace.is_empty()) {
            account.namespace = default_namespace.into();
        }
        let mistakes: Vec<_> = file.mistakes().0.iter().map(describe).collect();
        if mistakes.is_empty() { Ok(file) } else { Err(anyhow!(mistakes.join("\nerror: "))) }
    }
}
