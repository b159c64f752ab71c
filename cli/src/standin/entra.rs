//! Entra's v2 token endpoint, for the client-credentials grant with a federated assertion.

use bytes::Bytes;
use hyper::Response;
use serde_json::json;

use super::jwt::{self, Flaw};
use super::{AZURE_IDENTITIES, Form, TENANT, Trust, field, respond_json};

const LIFETIME: i64 = 3599;
const LONGEST_ASSERTION_LIFE: i64 = 25 * 3600;
const GRAPH: &str = "00000003-0000-0000-c000-000000000000";
const RESOURCE_DOMAINS: [&str; 7] = [
    ".azure.com",
    ".azure.net",
    ".windows.net",
    ".microsoft.com",
    ".usgovcloudapi.net",
    ".chinacloudapi.cn",
    ".azure.cn",
];

fn refuse(status: u16, error: &str, code: u32, words: &str) -> Response<Bytes> {
    let description = format!("AADSTS{code}: {words}\r\nTrace ID: stand-in");
    respond_json(status, &json!({ "error": error, "error_description": description, "error_codes": [code] }))
}

pub fn token(tenant: &str, form: &Form, trust: &Trust) -> Response<Bytes> {
    if tenant != TENANT {
        return refuse(400, "invalid_request", 90002, "Tenant not found.");
    }
    if form.contains_key("resource") {
        return refuse(400, "invalid_request", 901002, "The 'resource' request parameter is not supported.");
    }
    let assertion_type = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
    if field(form, "grant_type") != "client_credentials" || field(form, "client_assertion_type") != assertion_type {
        return refuse(400, "invalid_request", 900144, "The request body lacks a required parameter.");
    }
    let Some(identity) = AZURE_IDENTITIES.iter().find(|it| it.client_id.eq_ignore_ascii_case(field(form, "client_id")))
    else {
        return refuse(400, "unauthorized_client", 700016, "No application has that identifier in the directory.");
    };
    let no_match = |code, what: &str| {
        refuse(401, "invalid_client", code, &format!("No federated identity record matches the assertion's {what}."))
    };
    match trust.check(field(form, "client_assertion"), &[&trust.azure_audience]) {
        Err(Flaw::Malformed) => return refuse(400, "invalid_request", 50027, "The JWT is invalid or malformed."),
        Err(Flaw::Signature) => {
            return refuse(401, "invalid_client", 700027, "The client assertion failed signature validation.");
        }
        Err(Flaw::Expired) => {
            return refuse(401, "invalid_client", 700024, "The client assertion is outside its valid time range.");
        }
        Err(Flaw::Issuer) => return no_match(700211, "issuer"),
        Err(Flaw::Audience) => return no_match(700212, "audience"),
        Err(Flaw::Subject) => return no_match(700213, "subject"),
        Ok(claims)
            if claims["exp"]
                .as_i64()
                .zip(claims["iat"].as_i64())
                .is_none_or(|(exp, iat)| exp - iat > LONGEST_ASSERTION_LIFE) =>
        {
            return refuse(401, "invalid_client", 70023, "The assertion's lifetime is too long.");
        }
        Ok(_) => {}
    }
    let Some(resource) = field(form, "scope").strip_suffix("/.default").filter(|it| !it.contains(' ')) else {
        return refuse(400, "invalid_scope", 70011, "The scope must be one resource followed by /.default.");
    };
    let azure_service = resource.starts_with("https://")
        && RESOURCE_DOMAINS.iter().any(|it| resource.trim_end_matches('/').ends_with(it));
    if !azure_service && !resource.starts_with("api://") && resource != GRAPH {
        return refuse(400, "invalid_resource", 500011, "No resource principal has that name in the tenant.");
    }
    let mut claims = json!({
        "aud": resource, "iss": format!("https://sts.windows.net/{TENANT}/"), "tid": TENANT, "idtyp": "app",
        "appid": identity.client_id, "oid": identity.object_id, "sub": identity.object_id,
    });
    if let Some(resource_id) = identity.resource_id {
        claims["xms_mirid"] = resource_id.into();
    }
    let token = jwt::sign(claims, LIFETIME);
    respond_json(
        200,
        &json!({ "token_type": "Bearer", "expires_in": LIFETIME, "ext_expires_in": LIFETIME, "access_token": token }),
    )
}
