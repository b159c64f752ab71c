//! Tolerations and node selectors by label, for pods with or without an identity.

use serde_json::Value;

use crate::Refusal;
use crate::patcher::Patcher;
use crate::pod::items;
use crate::settings::TolerationRule;

pub fn apply(rules: &[TolerationRule], patcher: &mut Patcher) -> Result<(), Refusal> {
    for rule in rules {
        if !rule.selector.matches(&patcher.pod["metadata"]["labels"]) {
            continue;
        }
        for toleration in &rule.tolerations {
            if !items(&patcher.pod["spec"]["tolerations"]).any(|own| covers(own, toleration)) {
                patcher.append(&["spec", "tolerations"], toleration.clone())?;
            }
        }
        for (key, value) in &rule.node_selector {
            patcher.set_if_absent(&["spec", "nodeSelector", key], value.as_str().into())?;
        }
    }
    Ok(())
}

/// Whether `own` already tolerates every taint that `new` does. Its `tolerationSeconds` then stands.
fn covers(own: &Value, new: &Value) -> bool {
    let field = |toleration: &Value, name: &str| toleration[name].as_str().unwrap_or_default().to_owned();
    let any_or_same = |name| field(own, name).is_empty() || field(own, name) == field(new, name);
    let same_value = new["operator"] != "Exists" && field(own, "value") == field(new, "value");
    any_or_same("key") && any_or_same("effect") && (own["operator"] == "Exists" || same_value)
}
