//! What Google's client libraries and gcloud ask the metadata server for.

use hyper::StatusCode;
use serde_json::{Value, json};

use super::Gcp;
use super::exchange::{CLOUD_PLATFORM, Key};
use crate::server::Call;
use crate::server::reply::{self, Reply};

const DEFAULT_SCOPES: [&str; 2] = [CLOUD_PLATFORM, "https://www.googleapis.com/auth/userinfo.email"];
const LONGEST_PARAMETER: usize = 2048;

impl Gcp {
    /// `path` follows `/computemetadata/`.
    pub(super) async fn metadata(&self, call: &Call<'_>, path: &str) -> (&'static str, Reply) {
        let segments: Vec<_> = path.split('/').collect();
        let flavored = call.header("metadata-flavor").is_some_and(|value| value.eq_ignore_ascii_case("google"));
        let reply = match segments[..] {
            _ if !flavored || call.was_proxied() => {
                reply::error(StatusCode::FORBIDDEN, "forbidden", "send Metadata-Flavor: Google, and no X-Forwarded-For")
            }
            ["v1", "instance", "service-accounts", account, leaf @ ("token" | "identity")] if self.is_ours(account) => {
                return ("gcp_token", self.credential(call, leaf == "identity").await);
            }
            _ if !call.reads() => reply::error(StatusCode::METHOD_NOT_ALLOWED, "invalid_request", "use GET"),
            ["v1", ref rest @ ..] => self.describe(call, rest).unwrap_or_else(not_found),
            _ => not_found(),
        };
        ("gcp_metadata", reply)
    }

    /// With no Google service account, the pool stands in for one.
    fn email(&self) -> &str {
        self.cache.source.account.as_ref().unwrap_or(&self.provider.pool)
    }

    fn is_ours(&self, account: &str) -> bool {
        account == "default" || account.eq_ignore_ascii_case(self.email())
    }

    async fn credential(&self, call: &Call<'_>, id_token: bool) -> Reply {
        let invalid = |why: &str| reply::error(StatusCode::BAD_REQUEST, "invalid_request", why);
        let parameter = call.parameter(if id_token { "audience" } else { "scopes" });
        let key = match parameter {
            Some(text) if text.len() > LONGEST_PARAMETER => return invalid("the parameter is longer than 2048 bytes"),
            _ if id_token && self.cache.source.account.is_none() => {
                let why = "an ID token needs a Google service account: annotate with iam.gke.io/gcp-service-account";
                return reply::error(StatusCode::NOT_FOUND, "not_found", why);
            }
            None if id_token => return invalid("non-empty audience parameter required"),
            Some(audience) if id_token => Key::Identity { audience: audience.into() },
            scopes => {
                let listed = scopes.as_deref().unwrap_or_default().split([',', ' ']).filter(|it| !it.is_empty());
                let mut scopes: Vec<_> = listed.collect();
                scopes.sort_unstable();
                scopes.dedup();
                Key::Access { scopes: if scopes.is_empty() { DEFAULT_SCOPES.join(" ") } else { scopes.join(" ") } }
            }
        };
        match self.cache.get(&key).await {
            Ok(lease) if id_token => reply::text(&*lease.secret),
            Ok(lease) => {
                let token = json!({ "access_token": *lease.secret, "expires_in": lease.seconds_left(), "token_type": "Bearer" });
                reply::json(StatusCode::OK, &token)
            }
            Err(failure) => {
                reply::failure(&failure, &json!({ "error": failure.code, "error_description": failure.message }))
            }
        }
    }

    /// Everything but credentials is one tree, read as a value, a listing, or recursively as JSON.
    fn describe(&self, call: &Call<'_>, segments: &[&str]) -> Option<Reply> {
        let account = json!({ "aliases": ["default"], "email": self.email(), "scopes": DEFAULT_SCOPES });
        let mut tree = json!({
            "instance": { "service-accounts": { "default": account, self.email(): account } },
            "project": { "numeric-project-id": self.provider.project_number.parse::<u64>().ok() },
            "universe": { "universe-domain": self.universe },
        });
        if let Some(project) = &self.project {
            tree["project"]["project-id"] = project.as_str().into();
        }
        let node = segments.iter().try_fold(&tree, |node, segment| {
            // An old Go client spells universe-domain with an underscore.
            let same = |name: &str| name.replace('_', "-").eq_ignore_ascii_case(&segment.replace('_', "-"));
            node.as_object()?.iter().find(|(name, _)| same(name)).map(|(_, child)| child)
        })?;
        let recursive = call.parameter("recursive").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        if (recursive && node.is_object()) || call.parameter("alt").is_some_and(|format| format == "json") {
            return Some(reply::json(StatusCode::OK, &camel_case(node)));
        }
        Some(reply::text(match node {
            Value::Object(children) => {
                let names = children
                    .iter()
                    .map(|(name, child)| format!("{name}{}\n", if child.is_object() { "/" } else { "" }));
                names.chain((*node == account).then(|| "identity\ntoken\n".into())).collect()
            }
            Value::Array(items) => items.iter().filter_map(Value::as_str).flat_map(|item| [item, "\n"]).collect(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        }))
    }
}

fn not_found() -> Reply {
    reply::error(StatusCode::NOT_FOUND, "not_found", "sidekey serves the service account, the project and the universe")
}

/// The real server spells these names one way in paths and another in JSON.
fn camel_case(node: &Value) -> Value {
    let Value::Object(children) = node else { return node.clone() };
    let rename = |name: &str| match name {
        "service-accounts" => "serviceAccounts".to_owned(),
        "project-id" => "projectId".to_owned(),
        "numeric-project-id" => "numericProjectId".to_owned(),
        "universe-domain" => "universeDomain".to_owned(),
        other => other.to_owned(),
    };
    children.iter().map(|(name, child)| (rename(name), camel_case(child))).collect()
}
