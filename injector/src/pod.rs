//! Reading a pod that is held as raw JSON, so that fields newer than this program survive.

use serde_json::Value;

use crate::annotations::{Annotations, text_of};
use crate::{Facts, Origin, Refusal, Settings, keys};

pub const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(|it| it.iter()).unwrap_or_default()
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Init containers first.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.into_iter().flat_map(|list| items(&pod["spec"][list]))
}

pub fn container<'a>(pod: &'a Value, name: &str) -> Option<&'a Value> {
    containers(pod).find(|container| container["name"] == name)
}

/// The entry that takes effect, which is the last.
pub fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a Value> {
    items(&container["env"]).rfind(|entry| entry["name"] == name)
}

pub fn service_account(pod: &Value) -> &str {
    let named = ["serviceAccountName", "serviceAccount"].iter().filter_map(|field| pod["spec"][field].as_str());
    named.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
}

/// What a pod's labels and annotations ask for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// The projected token and the `AZURE_*` variables, in the app's own containers.
    pub azure_variables: bool,
    pub sidecar: bool,
    /// By our own label, which means every cloud that the service account names.
    pub every_cloud: bool,
}

impl Wants {
    pub fn of(pod: &Value, settings: &Settings) -> Result<Self, Refusal> {
        // The API server's copy of a static pod cannot be changed to any effect.
        if pod["metadata"]["annotations"].get("kubernetes.io/config.mirror").is_some() {
            return Ok(Self::default());
        }
        // Exact, because the registration's label selector is.
        let label = |key: &str| match &pod["metadata"]["labels"][key] {
            Value::Null => Ok(None),
            value if value == "true" || value == "false" => Ok(Some(value == "true")),
            value if text_of(value).is_none() => Ok(None),
            value => Err(Refusal(format!("the label {key} is {value}; write \"true\" or \"false\", in quotes"))),
        };
        let ours = label(keys::INJECT_LABEL)?;
        let azure_variables = settings.azure_label && label(keys::AZURE_LABEL)? == Some(true);
        let facts = Facts::default();
        let annotation = Annotations::new(pod, &facts, settings).on(Origin::Pod, keys::AZURE_SIDECAR);
        let by_annotation = annotation.filter(|_| azure_variables).map(|found| found.boolean()).transpose()?;
        Ok(Self { azure_variables, sidecar: ours.or(by_annotation) == Some(true), every_cloud: ours == Some(true) })
    }

    pub fn anything(self) -> bool {
        self.azure_variables || self.sidecar
    }
}

/// A manifest may hold anything; the API server has checked all this before a webhook sees a pod.
pub(crate) fn check_shape(pod: &Value) -> Result<(), Refusal> {
    if items(&pod["spec"]["containers"]).len() == 0 || !containers(pod).all(|it| it["name"].is_string()) {
        return Err(Refusal("spec.containers must be a list of containers, each with a name".into()));
    }
    let ours = |key: &str| key.starts_with(keys::PREFIX) || key.starts_with(keys::AZURE_PREFIX);
    match entries(&pod["metadata"]["annotations"])
        .find(|(key, value)| ours(key) && !value.is_string() && !value.is_null())
    {
        Some((key, value)) => Err(Refusal(format!("{key} on the pod: an annotation is text; put {value} in quotes"))),
        None => Ok(()),
    }
}
