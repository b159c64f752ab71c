//! Google's STS, and IAM Credentials for one service account.

use bytes::Bytes;
use hyper::Response;
use serde_json::{Value, json};
use sidekey_injector::pod::items;
use sidekey_injector::webhook::certificates::unix_now;

use super::jwt::{self, Flaw};
use super::{Form, GCP_ACCOUNT, GCP_PROVIDER, Trust, field, respond_json};

const LIFETIME: i64 = 3599;
const SCOPE_PREFIX: &str = "https://www.googleapis.com/auth/";

fn is_scope(scope: &str) -> bool {
    scope.strip_prefix(SCOPE_PREFIX).is_some_and(|name| !name.contains([',', ' ']))
        || ["openid", "email"].contains(&scope)
}

pub fn exchange(form: &Form, authorization: &str, trust: &Trust) -> Response<Bytes> {
    let refuse = |error: &str, why: &str| respond_json(400, &json!({ "error": error, "error_description": why }));
    let fixed = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
    ];
    if !authorization.is_empty() || fixed.iter().any(|(name, value)| field(form, name) != *value) {
        return refuse("invalid_request", "Not a token exchange.");
    }
    let provider = format!("//iam.googleapis.com/{GCP_PROVIDER}");
    if field(form, "audience") != provider {
        return refuse("invalid_target", "The pool or provider does not exist.");
    }
    let scope = field(form, "scope");
    match trust.check(field(form, "subject_token"), &[&provider, &format!("https:{provider}")]) {
        Err(Flaw::Subject) => refuse("unauthorized_client", "The attribute condition rejects the credential."),
        Err(flaw) => refuse("invalid_grant", &format!("The subject token was rejected ({flaw:?}).")),
        Ok(_) if !scope.split(' ').all(is_scope) => refuse("invalid_scope", "A scope is not valid."),
        Ok(claims) => {
            let token =
                jwt::sign(json!({ "iss": "sts.googleapis.com", "sub": claims["sub"], "scope": scope }), LIFETIME);
            respond_json(
                200,
                &json!({ "access_token": token, "issued_token_type": fixed[1].1, "token_type": "Bearer", "expires_in": LIFETIME }),
            )
        }
    }
}

/// `call` is `EMAIL:METHOD`.
pub fn impersonate(call: &str, authorization: &str, body: &[u8]) -> Response<Bytes> {
    let refuse = |code: u16, status: &str, why: &str| {
        respond_json(code, &json!({ "error": { "code": code, "status": status, "message": why } }))
    };
    let bearer = authorization.strip_prefix("Bearer ").and_then(|token| jwt::verify(token, &jwt::key_set()).ok());
    let Some(federated) = bearer.filter(|claims| claims["iss"] == "sts.googleapis.com") else {
        return refuse(401, "UNAUTHENTICATED", "The request has no valid credential.");
    };
    let mut scopes =
        federated["scope"].as_str().unwrap_or_default().split(' ').filter_map(|it| it.strip_prefix(SCOPE_PREFIX));
    let may_use_iam = scopes.any(|name| ["cloud-platform", "iam"].contains(&name));
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let asked: Vec<_> = items(&body["scope"]).filter_map(Value::as_str).collect();
    match call.split_once(':').filter(|(account, _)| *account == GCP_ACCOUNT && may_use_iam) {
        None => refuse(403, "PERMISSION_DENIED", "Permission 'iam.serviceAccounts.getAccessToken' is denied."),
        Some((_, "generateAccessToken")) if !asked.is_empty() && asked.iter().all(|it| is_scope(it)) => {
            let token = jwt::sign(json!({ "email": GCP_ACCOUNT, "scope": asked.join(" ") }), LIFETIME);
            let expiry = jiff::Timestamp::from_second(unix_now() + LIFETIME).unwrap_or_default();
            respond_json(200, &json!({ "accessToken": token, "expireTime": expiry.to_string() }))
        }
        Some((_, "generateIdToken")) if body["audience"].is_string() => {
            let claims = json!({ "iss": "https://accounts.google.com", "aud": body["audience"], "email": GCP_ACCOUNT });
            respond_json(200, &json!({ "token": jwt::sign(claims, LIFETIME) }))
        }
        Some(_) => refuse(400, "INVALID_ARGUMENT", "The request has an invalid argument."),
    }
}
