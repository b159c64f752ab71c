//! The pure function, by example.

mod clouds;
mod opting_in;
mod sizing;

use serde_json::{Value, json};
use sidekey_injector::{Facts, Settings, inject, pod};

/// A pod with our label, in a plain namespace, whose service account names an Azure identity.
#[derive(Clone)]
struct Case {
    pod: Value,
    facts: Facts,
    settings: Settings,
}

struct Injected {
    pod: Value,
    warnings: String,
}

fn case() -> Case {
    Case {
        pod: json!({"metadata": {"name": "p", "labels": {"sidekey.dev/inject": "true"}}, "spec": {"containers": [{"name": "app"}]}}),
        facts: Facts::default(),
        settings: Settings { tenant_id: "tenant".into(), ..Settings::default() },
    }
    .account(json!({"azure.workload.identity/client-id": "client"}))
}

fn prefixed(annotations: Value) -> Value {
    let name = |key: &String| if key.contains('/') { key.clone() } else { format!("sidekey.dev/{key}") };
    json!({"metadata": {"annotations": pod::entries(&annotations).map(|(key, value)| (name(key), value.clone())).collect::<Value>()}})
}

impl Case {
    fn with(mut self, change: Value) -> Self {
        json_patch::merge(&mut self.pod, &change);
        self
    }

    fn azure_label(self) -> Self {
        self.with(json!({"metadata": {"labels": {"sidekey.dev/inject": null, "azure.workload.identity/use": "true"}}}))
    }

    fn spec(self, change: Value) -> Self {
        self.with(json!({"spec": change}))
    }

    fn app(mut self, change: Value) -> Self {
        json_patch::merge(&mut self.pod["spec"]["containers"][0], &change);
        self
    }

    fn annotated(self, annotations: Value) -> Self {
        self.with(prefixed(annotations))
    }

    fn account(mut self, annotations: Value) -> Self {
        json_patch::merge(&mut self.facts.service_account, &prefixed(annotations));
        self
    }

    fn namespace(mut self, annotations: Value) -> Self {
        json_patch::merge(&mut self.facts.namespace, &prefixed(annotations));
        self
    }

    fn installed(mut self, settings: Value) -> Self {
        let mut all = json!(self.settings);
        json_patch::merge(&mut all, &settings);
        self.settings = serde_json::from_value(all).unwrap();
        self
    }

    /// Every case also shows that the patch only adds, and that a second injection under another name adds nothing.
    #[track_caller]
    fn injected(&self) -> Injected {
        let injection = inject(&self.pod, &self.facts, &self.settings).unwrap();
        assert!(injection.patch.iter().all(|it| matches!(it, json_patch::PatchOperation::Add(_))));
        let mut pod = self.pod.clone();
        json_patch::patch(&mut pod, &injection.patch).unwrap();
        let mut copy = pod.clone();
        copy["metadata"]["name"] = "copy".into();
        assert_eq!(json!(inject(&copy, &self.facts, &self.settings).unwrap().patch), json!([]));
        Injected { pod, warnings: injection.warnings.join("\n") }
    }

    #[track_caller]
    fn refused(&self, words: &[&str]) {
        let refusal = inject(&self.pod, &self.facts, &self.settings).err().expect("it was admitted").0;
        assert!(words.iter().all(|word| refusal.contains(word)), "{refusal}");
    }
}

impl Injected {
    fn container(&self, name: &str) -> &Value {
        pod::container(&self.pod, name).unwrap_or(&Value::Null)
    }

    fn agent(&self) -> &Value {
        self.container("sidekey-agent")
    }

    fn names(&self) -> Vec<&str> {
        pod::containers(&self.pod).map(|it| it["name"].as_str().unwrap()).collect()
    }

    fn variable(&self, container: &str, name: &str) -> &Value {
        let entry = pod::variable(self.container(container), name).unwrap_or(&Value::Null);
        entry.get("valueFrom").unwrap_or(&entry["value"])
    }

    fn has_argument(&self, argument: &str) -> bool {
        pod::items(&self.agent()["args"]).any(|it| it == argument)
    }

    #[track_caller]
    fn warned(&self, words: &str) -> &Self {
        assert!(self.warnings.contains(words), "{:?} lacks {words:?}", self.warnings);
        self
    }
}
