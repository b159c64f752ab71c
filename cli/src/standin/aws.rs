//! AWS STS's `AssumeRoleWithWebIdentity`, for one role whose longest session is two hours.

use bytes::Bytes;
use hyper::Response;
use sidekey_injector::clouds::aws::{AUDIENCE, is_name};
use sidekey_injector::webhook::certificates::unix_now;

use super::jwt::Flaw;
use super::{AWS_ROLE, Form, Trust, field, respond};

const NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";

fn refuse(status: u16, code: &str, message: &str) -> Response<Bytes> {
    let error = format!("<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>");
    respond(
        status,
        "text/xml",
        format!(r#"<ErrorResponse xmlns="{NAMESPACE}">{error}<RequestId>stand-in</RequestId></ErrorResponse>"#),
    )
}

pub fn assume_role(form: &Form, trust: &Trust) -> Response<Bytes> {
    if field(form, "Action") != "AssumeRoleWithWebIdentity" || field(form, "Version") != "2011-06-15" {
        return refuse(400, "InvalidAction", "No such operation in this version");
    }
    let session = field(form, "RoleSessionName");
    let seconds: i64 = form.get("DurationSeconds").map_or(3600, |text| text.parse().unwrap_or(0));
    if session.len() < 2 || !is_name(session) || !(900..=7200).contains(&seconds) {
        return refuse(
            400,
            "ValidationError",
            "The session's name is invalid, or its duration exceeds the role's maximum",
        );
    }
    match trust.check(field(form, "WebIdentityToken"), &[AUDIENCE]) {
        Ok(_) if field(form, "RoleArn") == AWS_ROLE => {}
        Ok(_) | Err(Flaw::Subject) => {
            return refuse(403, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity");
        }
        Err(Flaw::Expired) => return refuse(400, "ExpiredTokenException", "The token has expired"),
        Err(flaw) => {
            return refuse(400, "InvalidIdentityToken", &format!("The web identity token was rejected ({flaw:?})"));
        }
    }
    let random = |length| (0..length).map(|_| fastrand::uppercase()).collect::<String>();
    let expiration = jiff::Timestamp::from_second(unix_now() + seconds).unwrap_or_default();
    let credentials = format!(
        "<AccessKeyId>ASIA{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey><SessionToken>{}</SessionToken><Expiration>{expiration}</Expiration>",
        random(16),
        random(40),
        random(800)
    );
    let result = format!(
        "<AssumeRoleWithWebIdentityResult><Credentials>{credentials}</Credentials></AssumeRoleWithWebIdentityResult>"
    );
    respond(
        200,
        "text/xml",
        format!(
            r#"<AssumeRoleWithWebIdentityResponse xmlns="{NAMESPACE}">{result}</AssumeRoleWithWebIdentityResponse>"#
        ),
    )
}
