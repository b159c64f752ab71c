//! Google's IAM API, with the operator's usual credentials.

use anyhow::{Result, anyhow, ensure};
use reqwest::{Client, Url};
use serde_json::Value;

use crate::trust::accounts::Accounts;
use crate::trust::http::{self, Call, found, refusal_of};
use crate::trust::variable;

pub struct Google {
    url: Url,
    token: String,
    client: Client,
}

async fn default_token() -> Result<String, gcp_auth::Error> {
    let token = gcp_auth::provider().await?.token(&["https://www.googleapis.com/auth/cloud-platform"]).await?;
    Ok(token.as_str().to_owned())
}

fn explain(error: gcp_auth::Error) -> anyhow::Error {
    match error {
        // The parser's own words can quote the key.
        gcp_auth::Error::Json(what, _) => anyhow!(
            "your Google credentials cannot be used ({what}). GOOGLE_APPLICATION_CREDENTIALS must name a service \
             account's JSON key; for any other kind, put an access token in CLOUDSDK_AUTH_ACCESS_TOKEN"
        ),
        other => {
            anyhow!(other).context("no Google credentials were found; run `gcloud auth application-default login`")
        }
    }
}

/// Only where the address spells it out: a default account has a number there, and a domain's project is reordered.
fn project_of(account: &str) -> Option<&str> {
    account.split_once('@')?.1.strip_suffix(".iam.gserviceaccount.com").filter(|project| !project.contains('.'))
}

impl Google {
    /// `None` if the file does not use Google Cloud, and did not before.
    pub async fn connect(accounts: &Accounts<'_>) -> Result<Option<Self>> {
        if accounts.now_and_before().all(|it| it.gcp.is_none()) {
            return Ok(None);
        }
        let token = match variable("CLOUDSDK_AUTH_ACCESS_TOKEN") {
            Some(token) => token.trim().to_owned(),
            None => default_token().await.map_err(explain)?,
        };
        ensure!(
            token.bytes().all(|it| it.is_ascii_graphic()),
            "CLOUDSDK_AUTH_ACCESS_TOKEN holds more than a token; set it to the token alone"
        );
        let url = http::endpoint(&["CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM"], "https://iam.googleapis.com/")?;
        Ok(Some(Self { url, token, client: http::client()? }))
    }

    pub async fn call(&self, permission: &str, method: &str, resource: &str, body: Option<&Value>) -> Result<Value> {
        let call = Call { permission, patient_with: &[], read_error: http::json_error };
        call.send_json(&self.client, method, self.url.join(&format!("v1/{resource}"))?, &self.token, body).await
    }

    /// Version 3, or bindings with conditions would come back disguised, and be damaged by writing them.
    pub async fn policy(&self, account: &str) -> Result<Value> {
        let resource = format!("projects/-/serviceAccounts/{account}:getIamPolicy?options.requestedPolicyVersion=3");
        self.call("iam.serviceAccounts.getIamPolicy", "POST", &resource, None).await
    }

    /// `None` if the account does not exist. Under `projects/-`, Google reports that as a missing permission.
    pub async fn policy_if_any(&self, account: &str) -> Result<Option<Value>> {
        let policy = self.policy(account).await;
        if refusal_of(&policy).is_none_or(|it| it.status != 403) {
            return found(policy);
        }
        match self.exists(account).await {
            Some(false) => Ok(None),
            Some(true) => policy.map(Some),
            None => policy.map(Some).map_err(|denied| denied.context(format!("{account} may not exist, or else"))),
        }
    }

    /// `None` where there is no telling.
    async fn exists(&self, account: &str) -> Option<bool> {
        let resource = format!("projects/{}/serviceAccounts/{account}", project_of(account)?);
        Some(found(self.call("iam.serviceAccounts.get", "GET", &resource, None).await).ok()?.is_some())
    }
}
