//! What an object must hold while old and new webhook pods both run, so that an upgrade refuses no pod.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sidekey_injector::pod::items;

pub struct Change {
    pub object: Value,
    /// Applied first, if the old pods need something that `object` lacks.
    pub during_roll: Option<Value>,
}

impl Change {
    pub fn new(mut object: Value, live: Option<&Value>, values: &Value) -> Self {
        let live = live.unwrap_or(&Value::Null);
        if object["kind"] == "MutatingWebhookConfiguration" {
            keep_trust(&mut object, live, values);
        }
        let mut during_roll = object.clone();
        for field in ["rules", "subjects"] {
            if let Some(Value::Array(wanted)) = during_roll.get_mut(field) {
                wanted.extend(items(&live[field]).filter(|it| !items(&object[field]).any(|own| own == *it)).cloned());
            }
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
