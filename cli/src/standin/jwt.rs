//! RS256 tokens, the only kind that Entra accepts. One key, made at first use, signs for the whole process.

use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents};
use rsa::pkcs8::EncodePrivateKey;
use serde_json::{Value, json};
use sidekey_injector::pod::items;
use sidekey_injector::webhook::certificates::unix_now;

const KEY_ID: &str = "stand-in";

/// ring signs, but cannot make an RSA key.
static KEY: LazyLock<RsaKeyPair> = LazyLock::new(|| {
    let key = rsa::RsaPrivateKey::new(&mut rsa::rand_core::OsRng, 2048).ok().and_then(|key| key.to_pkcs8_der().ok());
    key.and_then(|der| RsaKeyPair::from_pkcs8(der.as_bytes()).ok()).expect("the kernel gives random bytes")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Malformed,
    Signature,
    Expired,
    Issuer,
    Audience,
    Subject,
}

pub fn key_set() -> Value {
    let RsaPublicKeyComponents::<Vec<u8>> { n, e } = KEY.public().into();
    json!({ "keys": [{ "kty": "RSA", "alg": "RS256", "use": "sig", "kid": KEY_ID, "n": BASE64.encode(n), "e": BASE64.encode(e) }] })
}

/// Adds the times, and an ID that makes each token differ from the last.
pub fn sign(mut claims: Value, lifetime_seconds: i64) -> String {
    let now = unix_now();
    for (name, value) in [("iat", now), ("nbf", now), ("exp", now + lifetime_seconds)] {
        claims[name] = value.into();
    }
    claims["jti"] = format!("{:032x}", fastrand::u128(..)).into();
    let signed = [json!({ "alg": "RS256", "typ": "JWT", "kid": KEY_ID }), claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; KEY.public().modulus_len()];
    KEY.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .expect("the buffer fits the key");
    format!("{signed}.{}", BASE64.encode(signature))
}

/// The claims of a token that one of `keys` signed and that is valid now.
pub fn verify(token: &str, keys: &Value) -> Result<Value, Flaw> {
    let (signed, signature) = token.rsplit_once('.').ok_or(Flaw::Malformed)?;
    let (header, claims) = signed.split_once('.').ok_or(Flaw::Malformed)?;
    let bytes = |text: &str| BASE64.decode(text).unwrap_or_default();
    let object = |text| serde_json::from_slice::<Value>(&bytes(text)).map_err(|_| Flaw::Malformed);
    let (header, claims) = (object(header)?, object(claims)?);
    let key = items(&keys["keys"])
        .find(|key| key["kid"] == header["kid"] && header["alg"] == "RS256")
        .ok_or(Flaw::Signature)?;
    let [n, e] = ["n", "e"].map(|name| bytes(key[name].as_str().unwrap_or_default()));
    RsaPublicKeyComponents { n, e }
        .verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &bytes(signature))
        .map_err(|_| Flaw::Signature)?;
    let in_force = claims["nbf"].as_i64().unwrap_or(0)..claims["exp"].as_i64().unwrap_or(0);
    if in_force.contains(&unix_now()) { Ok(claims) } else { Err(Flaw::Expired) }
}
