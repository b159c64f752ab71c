//! What an object must hold while old and new webhook pods both run, so that an upgrade refuses no pod.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sidekey_injector::pod::items;

pub struct Change {
    pub object: Value,
    /// Applied first, if the old pods run as a service account that `object` no longer binds.
    pub during_roll: Option<Value>,
}

impl Change {
    pub fn new(mut object: Value, live: Option<&Value>, values: &Value) -> Self {
        let live = live.unwrap_or(&Value::Null);
        if object["kind"] == "MutatingWebhookConfiguration" {
            keep_trust(&mut object, live, values);
        }
        let mut during_roll = object.clone();
        // Not their rules: an old pod that may still patch the registration would drop a newly supplied CA from it.
        if let Some(Value::Array(subjects)) = during_roll.get_mut("subjects") {
            subjects.extend(
                items(&live["subjects"]).filter(|it| !items(&object["subjects"]).any(|own| own == *it)).cloned(),
            );
        }
        Self { during_roll: (during_roll != object).then_some(during_roll), object }
    }
}

/// The live CA bundle goes to every entry, new ones too. When a supplied CA changes, the old stays beside it until
/// the next upgrade, since a changed Secret reaches running pods only when the kubelet gets round to it.
fn keep_trust(registration: &mut Value, live: &Value, values: &Value) {
    let decoded =
        live["webhooks"][0]["clientConfig"]["caBundle"].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
    let registered = String::from_utf8(decoded.unwrap_or_default()).unwrap_or_default();
    let supplied = values["tls"]["caBundle"].as_str().filter(|_| values["tls"]["source"] == "secret");
    let bundle = match supplied {
        Some(ca) if registered.is_empty() || registered.starts_with(ca) => ca.to_owned(),
        Some(ca) => format!("{ca}\n{registered}"),
        None if registered.is_empty() => return,
        None => registered,
    };
    for webhook in registration["webhooks"].as_array_mut().into_iter().flatten() {
        webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&bundle).into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn old_pods_keep_their_binding_but_not_the_right_to_rewrite_the_ca_bundle() {
        let binding = Change::new(json!({"subjects": ["new"]}), Some(&json!({"subjects": ["old"]})), &json!({}));
        assert_eq!(binding.during_roll, Some(json!({"subjects": ["new", "old"]})));
        let role = Change::new(json!({"rules": ["read"]}), Some(&json!({"rules": ["read", "patch"]})), &json!({}));
        assert_eq!(role.during_roll, None);
    }
}
