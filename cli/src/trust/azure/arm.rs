//! Azure Resource Manager, with the operator's usual credentials.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::http::ClientOptions;
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, DeveloperToolsCredential,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use reqwest::{Client, Url};
use serde_json::Value;
use sidekey_injector::pod::items;
use sidekey_injector::settings::AzureCloud;

use crate::trust::accounts::Accounts;
use crate::trust::http::{self, Call, MOST_PAGES};
use crate::trust::variable;

pub struct Arm {
    url: Url,
    token: Secret,
    client: Client,
}

/// A kind of resource, by its name in permissions.
#[derive(Clone, Copy)]
pub struct Api {
    kind: &'static str,
    version: &'static str,
}

pub const IDENTITIES: Api = Api { kind: "Microsoft.ManagedIdentity/userAssignedIdentities", version: "2024-11-30" };
pub const CREDENTIALS: Api =
    Api { kind: "Microsoft.ManagedIdentity/userAssignedIdentities/federatedIdentityCredentials", ..IDENTITIES };
pub const ASSIGNMENTS: Api = Api { kind: "Microsoft.Authorization/roleAssignments", version: "2022-04-01" };
pub const DEFINITIONS: Api = Api { kind: "Microsoft.Authorization/roleDefinitions", ..ASSIGNMENTS };

/// A client secret, a federated token, or else the login of `az` or `azd`.
fn credential(cloud: CloudConfiguration) -> Result<Arc<dyn TokenCredential>> {
    // The library reads the variable only when it is given no cloud.
    let cloud = variable("AZURE_AUTHORITY_HOST").is_none().then(|| cloud.into());
    let client_options = ClientOptions { cloud, ..ClientOptions::default() };
    let token_file = variable("AZURE_FEDERATED_TOKEN_FILE");
    Ok(match (variable("AZURE_TENANT_ID"), variable("AZURE_CLIENT_ID"), variable("AZURE_CLIENT_SECRET")) {
        (Some(tenant), Some(client), Some(secret)) => ClientSecretCredential::new(
            &tenant,
            client,
            secret.into(),
            Some(ClientSecretCredentialOptions { client_options }),
        )?,
        _ if token_file.is_some() => {
            // The library's own message quotes the value, which may be the token itself.
            ensure!(
                token_file.is_some_and(|path| Path::new(&path).exists()),
                "AZURE_FEDERATED_TOKEN_FILE names no file; set it to the token's path"
            );
            let credential_options = ClientAssertionCredentialOptions { client_options };
            WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options,
                ..Default::default()
            }))?
        }
        _ => DeveloperToolsCredential::new(None)?,
    })
}

impl Arm {
    /// `None` if the file does not use Azure, and did not before.
    pub async fn connect(accounts: &Accounts<'_>) -> Result<Option<Self>> {
        if accounts.now_and_before().all(|it| it.azure.is_none()) {
            return Ok(None);
        }
        let (default, cloud) = match accounts.settings.cloud {
            AzureCloud::Public => ("https://management.azure.com", CloudConfiguration::AzurePublic),
            AzureCloud::UsGovernment => ("https://management.usgovcloudapi.net", CloudConfiguration::AzureGovernment),
            AzureCloud::China => ("https://management.chinacloudapi.cn", CloudConfiguration::AzureChina),
        };
        let token =
            async { anyhow::Ok(credential(cloud)?.get_token(&[&format!("{default}/.default")], None).await?.token) };
        let token = token.await.context("no Azure credentials were found; run `az login`")?;
        Ok(Some(Self {
            url: http::endpoint(&["AZURE_RESOURCE_MANAGER_URL"], default)?,
            token,
            client: http::client()?,
        }))
    }

    fn url(&self, api: Api, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url.query_pairs_mut().append_pair("api-version", api.version);
        url
    }

    async fn send(&self, api: Api, method: &str, url: Url, body: Option<&Value>) -> Result<Value> {
        let verb = match method {
            "GET" => "read",
            "PUT" => "write",
            _ => "delete",
        };
        // An identity takes one write at a time, and a new one takes a while to be known everywhere.
        let call = Call {
            permission: &format!("{}/{verb}", api.kind),
            patient_with: &[
                "Conflict",
                "ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity",
                "PrincipalNotFound",
            ],
            read_error: http::json_error,
        };
        call.send_json(&self.client, method, url, self.token.secret(), body).await
    }

    pub async fn call(&self, api: Api, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        self.send(api, method, self.url(api, path), body).await
    }

    pub async fn list(&self, api: Api, path: &str, filter: Option<&str>) -> Result<Vec<Value>> {
        let (mut all, mut url) = (Vec::new(), self.url(api, path));
        url.query_pairs_mut().extend_pairs(filter.map(|filter| ("$filter", filter)));
        for _ in 0..MOST_PAGES {
            let page = self.send(api, "GET", url, None).await?;
            all.extend(items(&page["value"]).cloned());
            let Some(next) = page["nextLink"].as_str().filter(|link| !link.is_empty()) else { return Ok(all) };
            url = next.parse()?;
            ensure!(
                url.origin() == self.url.origin(),
                "a listing's next page is on another host, which will not be sent your token"
            );
        }
        bail!("{path} has more than {MOST_PAGES} pages")
    }
}
