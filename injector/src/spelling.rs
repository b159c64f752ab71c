//! Warnings about keys that were meant for us and will do nothing: misspelt, or in the wrong place.

use serde_json::Value;

use crate::pod::entries;
use crate::{Facts, Settings, keys};

const LABELS: [&str; 2] = [keys::INJECT_LABEL, keys::AZURE_LABEL];
const POD_ONLY: [&str; 3] = [keys::AZURE_SKIP, keys::AZURE_SIDECAR, keys::AZURE_PORT];
const ACCOUNT_ONLY: [&str; 3] = [keys::AZURE_CLIENT_ID, keys::AZURE_TENANT_ID, keys::AWS_ROLE];
const ISTIO: [(&str, &str); 4] = [
    ("proxyCPU", "proxy-cpu-request"),
    ("proxyCPULimit", "proxy-cpu-limit"),
    ("proxyMemory", "proxy-memory-request"),
    ("proxyMemoryLimit", "proxy-memory-limit"),
];

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Pod,
    Account,
    Namespace,
    Workload,
}

pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let word: String = word.to_lowercase().chars().take(100).collect();
    known.into_iter().min_by_key(|it| strsim::damerau_levenshtein(&word, &it.to_lowercase())).unwrap_or_default()
}

pub fn check_pod(pod: &Value, settings: &Settings) -> Vec<String> {
    let mut warnings = check(pod, Place::Pod, "the pod", settings);
    let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
    if annotations[keys::AZURE_SIDECAR] == "true" && LABELS.iter().all(|label| labels[label].is_null()) {
        warnings.push(format!(
            "{} does nothing without the pod label {}: \"true\"",
            keys::AZURE_SIDECAR,
            keys::AZURE_LABEL
        ));
    }
    warnings
}

pub(crate) fn check_surroundings(facts: &Facts, settings: &Settings) -> Vec<String> {
    let account = check(&facts.service_account, Place::Account, "the service account", settings);
    [account, check(&facts.namespace, Place::Namespace, "the namespace", settings)].concat()
}

/// Keys on a Deployment or the like that its pod template lacks, and so its pods never get.
pub fn check_workload(workload: &Value, template: &Value, settings: &Settings) -> Vec<String> {
    let mut own = serde_json::json!({ "metadata": {} });
    for section in ["labels", "annotations"] {
        let only_here =
            entries(&workload["metadata"][section]).filter(|(key, _)| template["metadata"][section][key].is_null());
        own["metadata"][section] = only_here.map(|(key, value)| (key.clone(), value.clone())).collect();
    }
    check(&own, Place::Workload, &format!("the {} itself", workload["kind"].as_str().unwrap_or("workload")), settings)
}

fn check(object: &Value, place: Place, on: &str, settings: &Settings) -> Vec<String> {
    /// A pod may hold thousands of keys, and one mistake is usually enough to learn from.
    const MOST: usize = 10;
    let layered = keys::LAYERED.map(|name| format!("{}{name}", keys::PREFIX));
    let custom = settings.custom_endpoint_key();
    let fixed = [keys::AZURE_EXPIRATION, keys::STATUS, keys::TRUST_KEYS, keys::WEBHOOK_LABEL]
        .into_iter()
        .chain(LABELS)
        .chain(POD_ONLY)
        .chain(ACCOUNT_ONLY);
    let known: Vec<&str> = layered.iter().map(String::as_str).chain(custom.as_deref()).chain(fixed).collect();

    let found = ["labels", "annotations"].into_iter().flat_map(|section| {
        entries(&object["metadata"][section]).map(move |(key, _)| (key.as_str(), section == "labels"))
    });
    let problem = |(key, is_label): (&str, bool)| {
        if !known.contains(&key) {
            return Some(format!(
                "{key} on {on} is unknown and does nothing; did you mean {}?",
                intended(key, &known)?
            ));
        }
        let home = match key {
            // Older guides label the service account, and copied pods carry our own marks.
            keys::AZURE_LABEL if place == Place::Account => return None,
            keys::STATUS | keys::TRUST_KEYS | keys::WEBHOOK_LABEL => return None,
            _ if LABELS.contains(&key) => {
                (place != Place::Pod || !is_label).then_some("the labels of the pod template")
            }
            _ if ACCOUNT_ONLY.contains(&key) => {
                (place != Place::Account || is_label).then_some("the service account's annotations")
            }
            _ => {
                let read_here = place == Place::Pod || (place != Place::Workload && !POD_ONLY.contains(&key));
                (is_label || !read_here).then_some("the annotations of the pod template")
            }
        };
        Some(format!("{key} on {on} does nothing there; move it to {}", home?))
    };
    found.filter_map(problem).take(MOST).collect()
}

/// The key that was probably meant, if this one was meant for us at all.
fn intended(key: &str, known: &[&str]) -> Option<String> {
    let (domain, name) = key.split_once('/').filter(|(domain, _)| domain.len() < 40)?;
    let near = |prefix: &str| strsim::damerau_levenshtein(&format!("{domain}/"), prefix) <= 2;
    if !(domain.starts_with("sidekey.") || near(keys::PREFIX) || near(keys::AZURE_PREFIX))
        || key == "sidekey.dev/settings"
    {
        return None;
    }
    if let Some((_, ours)) = ISTIO.iter().find(|(istio, _)| istio.eq_ignore_ascii_case(name)) {
        return Some(format!("{}{ours}", keys::PREFIX));
    }
    let name = nearest(name, known.iter().filter_map(|it| Some(it.split_once('/')?.1)));
    known.iter().find(|it| it.split_once('/').is_some_and(|(_, it)| it == name)).map(|it| (*it).to_owned())
}
