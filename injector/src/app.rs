//! Changes to the pod's own containers: variables and mounts, never replacing what the user wrote.

use serde_json::{Value, json};

use crate::patcher::Patcher;
use crate::pod::{CONTAINER_LISTS, items, variable};
use crate::sidecar::{AGENT, INIT};
use crate::{Context, Origin, Refusal, keys};

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
const LOOPBACK: &str = "127.0.0.1";

/// The kubelet expands `$(NAME)` in variables and arguments; `$$` is its escape.
pub fn escaped(text: &str) -> String {
    text.replace('$', "$$")
}

pub fn literal(name: &str, value: &str) -> Value {
    json!({ "name": name, "value": escaped(value) })
}

pub fn from_field(name: &str, field: &str) -> Value {
    json!({ "name": name, "valueFrom": { "fieldRef": { "apiVersion": "v1", "fieldPath": field } } })
}

pub fn mount(volume: &str, path: &str) -> Value {
    json!({ "name": volume, "mountPath": path, "readOnly": true })
}

/// One of the pod's own containers, by its place in the pod.
pub struct App {
    list: &'static str,
    index: String,
}

/// The containers that are neither ours nor named in `skip-containers`.
pub fn all(context: &Context<'_>, pod: &Value) -> Vec<App> {
    let skip = context.annotations.on(Origin::Pod, keys::AZURE_SKIP);
    let skipped: Vec<_> =
        skip.iter().flat_map(|found| found.text.split(';').map(str::trim)).chain([AGENT, INIT]).collect();
    let of = |list: &'static str| {
        let own =
            items(&pod["spec"][list]).enumerate().filter(|(_, it)| !skipped.iter().any(|name| it["name"] == *name));
        own.map(move |(index, _)| App { list, index: index.to_string() })
    };
    CONTAINER_LISTS.into_iter().flat_map(of).collect()
}

impl App {
    fn path<'a>(&'a self, field: &'a str) -> [&'a str; 4] {
        ["spec", self.list, &self.index, field]
    }

    pub fn container<'a>(&self, pod: &'a Value) -> &'a Value {
        pod["spec"][self.list].pointer(&format!("/{}", self.index)).unwrap_or(&Value::Null)
    }

    pub fn is_init(&self) -> bool {
        self.list == "initContainers"
    }

    pub fn add_variable(&self, patcher: &mut Patcher, entry: &Value) -> Result<(), Refusal> {
        patcher.append_named(&self.path("env"), entry.clone())
    }

    /// Variables that work only together: if the user set one, all are left alone, with a warning.
    pub fn add_group(&self, patcher: &mut Patcher, group: &[Value], warnings: &mut Vec<String>) -> Result<(), Refusal> {
        let container = self.container(&patcher.pod);
        let differs = |ours: &&Value| {
            variable(container, ours["name"].as_str().unwrap_or_default()).is_some_and(|own| own != *ours)
        };
        if let Some(entry) = group.iter().find(differs) {
            let (container, name) = (&container["name"], &entry["name"]);
            warnings.push(format!(
                "container {container} sets {name} itself, so clients that read it may not reach sidekey"
            ));
            return Ok(());
        }
        group.iter().try_for_each(|entry| self.add_variable(patcher, entry))
    }

    /// Left out where a mount of the user's, or of Azure's own webhook, already provides the path.
    pub fn add_mount(&self, patcher: &mut Patcher, mount: &Value) -> Result<(), Refusal> {
        let path = mount["mountPath"].as_str().unwrap_or_default();
        let provides = |own: &str| {
            own == path || (own.starts_with("/var/run/secrets/azure") && path.starts_with(&format!("{own}/")))
        };
        let own = items(&self.container(&patcher.pod)["volumeMounts"]).filter_map(|it| it["mountPath"].as_str());
        if own.map(|it| it.trim_end_matches('/')).any(provides) {
            return Ok(());
        }
        patcher.append(&self.path("volumeMounts"), mount.clone())
    }

    /// Adds loopback to the hosts that skip the app's HTTP proxy, keeping every host that is listed already.
    pub fn exempt_loopback(&self, patcher: &mut Patcher) -> Result<(), Refusal> {
        let container = self.container(&patcher.pod).clone();
        let has = |names: &[&str]| names.iter().any(|name| variable(&container, name).is_some());
        let unseen_variables = items(&container["envFrom"]).len() > 0;
        if !(has(&PROXY_VARIABLES) || has(&NO_PROXY_VARIABLES) || unseen_variables) {
            return Ok(());
        }
        for name in NO_PROXY_VARIABLES {
            let position = items(&container["env"]).rposition(|entry| entry["name"] == name);
            let own = position.map(|index| &container["env"][index]).filter(|entry| entry["valueFrom"].is_null());
            // Where the list cannot be seen, the kubelet splices it in. An unset name stays as harmless text.
            let hosts = match (own, position) {
                (Some(entry), _) => entry["value"].as_str().unwrap_or_default().to_owned(),
                (None, Some(_)) => format!("$({name})"),
                // Clients prefer one spelling, so adding it would hide the user's other one.
                (None, None) if has(&NO_PROXY_VARIABLES) => continue,
                (None, None) if unseen_variables => "$(NO_PROXY),$(no_proxy)".to_owned(),
                (None, None) => String::new(),
            };
            if hosts.split(',').any(|host| [LOOPBACK, "*"].contains(&host.trim())) {
                continue;
            }
            let value = if hosts.is_empty() { LOOPBACK.to_owned() } else { format!("{hosts},{LOOPBACK}") };
            match position.filter(|_| own.is_some()) {
                Some(index) => {
                    patcher.set(&["spec", self.list, &self.index, "env", &index.to_string(), "value"], value.into())?
                }
                None => patcher.append(&self.path("env"), json!({ "name": name, "value": value }))?,
            }
        }
        Ok(())
    }
}
