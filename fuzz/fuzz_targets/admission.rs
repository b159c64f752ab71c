//! No body makes the webhook panic. A patch always applies, and a second injection adds nothing.

#![no_main]

use sidekey_injector::webhook::review::Question;
use sidekey_injector::{Facts, Settings, inject};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(question) = Question::parse(body) else { return };
    let mut pod = question.object.clone();
    // The input also carries the namespace's side, under a key that no pod has.
    let list = |name: &str| pod["facts"][name].as_array().cloned().unwrap_or_default();
    let service_account = pod["facts"]["account"].clone();
    let facts = Facts { service_account, limit_ranges: list("ranges"), quotas: list("quotas"), ..Facts::default() };
    let settings = Settings { tenant_id: "tenant".into(), ..Settings::default() };
    let Ok(injection) = inject(&pod, &facts, &settings) else { return };
    assert_eq!(question.allow(Some(&injection))["response"]["allowed"], true);
    json_patch::patch(&mut pod, &injection.patch).unwrap();
    assert!(inject(&pod, &facts, &settings).unwrap().patch.is_empty());
});
