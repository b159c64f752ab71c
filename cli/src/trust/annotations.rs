//! The annotations that a service account should have, and the change that leads there. No I/O.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sidekey_injector::keys;
use sidekey_injector::pod::entries;

use super::file::Account;

/// The clouds add what only they know: a role's ARN, and an identity's client ID and tenant.
pub fn from_file(Account { aws, gcp, .. }: &Account) -> Value {
    let mut all = Vec::new();
    if let Some(aws) = aws {
        let duration = aws.session_duration.map(|seconds| seconds.to_string());
        all.extend([
            ("sidekey.dev/aws-region", aws.region.clone()),
            ("sidekey.dev/aws-audience", aws.audience.clone()),
            ("sidekey.dev/aws-session-duration", duration),
        ]);
    }
    if let Some(gcp) = gcp {
        all.extend([
            (keys::GCP_PROVIDER, Some(gcp.provider.clone())),
            (keys::GCP_ACCOUNT, Some(gcp.service_account.clone())),
            ("sidekey.dev/gcp-project", gcp.project.clone()),
        ]);
    }
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The annotations that `trust` wrote. The rest are someone else's, and are never removed.
fn written(live: &Value) -> BTreeSet<&str> {
    live["metadata"]["annotations"][keys::TRUST_KEYS].as_str().unwrap_or_default().split_whitespace().collect()
}

/// As a merge patch of the annotations. Another file may speak for what is not among `clouds`.
pub fn changes(clouds: &[&str], live: &Value, wanted: &Value) -> Value {
    let ours = |key: &str| clouds.iter().any(|cloud| key.contains(cloud));
    let (before, mut changes) = (written(live), json!({}));
    let mut after = before.clone();
    for key in before.iter().filter(|key| ours(key) && wanted[key].is_null()) {
        changes[key] = Value::Null;
        after.remove(key);
    }
    for (key, value) in entries(wanted).filter(|(key, value)| live["metadata"]["annotations"][key] != **value) {
        changes[key] = value.clone();
        after.insert(key);
    }
    if after != before {
        changes[keys::TRUST_KEYS] = json!((!after.is_empty()).then(|| Vec::from_iter(after).join(" ")));
    }
    changes
}
