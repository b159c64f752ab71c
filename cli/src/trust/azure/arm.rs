//! Azure Resource Manager, with the operator's usual credentials.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use azure_core::credentials::{Secret, TokenCredential};
use azure_identity::{ClientSecretCredential, DeveloperToolsCredential, WorkloadIdentityCredential};
use reqwest::{Client, Url};
use serde_json::Value;
use sidekey_injector::pod::items;
use sidekey_injector::settings::AzureCloud;

use crate::trust::accounts::Accounts;
use crate::trust::http::{self, Call, MOST_PAGES};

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
fn credential() -> Result<Arc<dyn TokenCredential>> {
    let variable = |name| std::env::var(name).ok().filter(|value: &String| !value.is_empty());
    Ok(match (variable("AZURE_TENANT_ID"), variable("AZURE_CLIENT_ID"), variable("AZURE_CLIENT_SECRET")) {
        (Some(tenant), Some(client), Some(secret)) => {
            ClientSecretCredential::new(&tenant, client, secret.into(), None)?
        }
        _ if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() => WorkloadIdentityCredential::new(None)?,
        _ => DeveloperToolsCredential::new(None)?,
    })
}

impl Arm {
    /// `None` if the file does not use Azure, and did not before.
    pub async fn connect(accounts: &Accounts<'_>) -> Result<Option<Self>> {
        if accounts.now_and_before().all(|it| it.azure.is_none()) {
            return Ok(None);
        }
        let default = match accounts.settings.cloud {
            AzureCloud::Public => "https://management.azure.com",
            AzureCloud::UsGovernment => "https://management.usgovcloudapi.net",
            AzureCloud::China => "https://management.chinacloudapi.cn",
        };
        let token = async { anyhow::Ok(credential()?.get_token(&[&format!("{default}/.default")], None).await?.token) };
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
            patient_with: &["Conflict", "PrincipalNotFound"],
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
