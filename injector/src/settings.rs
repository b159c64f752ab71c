//! An installation's settings. The keys are the Helm chart's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Facts, keys, spelling};

pub const DEFAULT_PROXY_IMAGE: &str = concat!("localhost/sidekey-proxy:", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub tenant_id: String,
    pub cloud: AzureCloud,
    /// Empty means the cloud's own, as does an empty audience.
    pub authority_host: String,
    pub audience: String,
    /// False leaves pods that have only Azure's label to Azure's own webhook.
    pub azure_label: bool,
    pub custom_token_endpoint: CustomTokenEndpoint,
    pub proxy_image: String,
    pub proxy_image_pull_secrets: Vec<String>,
    /// An image that carries iptables, for nodes without nf_tables.
    pub iptables_image: String,
    pub scrape_annotations: bool,
    /// Annotation names without their prefix. A values file may give a number or a boolean for text.
    pub defaults: BTreeMap<String, Value>,
    pub toleration_rules: Vec<TolerationRule>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tenant_id: String::new(),
            cloud: AzureCloud::Public,
            authority_host: String::new(),
            audience: String::new(),
            azure_label: true,
            custom_token_endpoint: CustomTokenEndpoint::default(),
            proxy_image: DEFAULT_PROXY_IMAGE.into(),
            proxy_image_pull_secrets: Vec::new(),
            iptables_image: String::new(),
            scrape_annotations: false,
            defaults: BTreeMap::new(),
            toleration_rules: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub enum AzureCloud {
    #[default]
    #[serde(rename = "AzurePublicCloud")]
    Public,
    #[serde(rename = "AzureUSGovernmentCloud")]
    UsGovernment,
    #[serde(rename = "AzureChinaCloud")]
    China,
}

impl AzureCloud {
    pub fn authority_host(self) -> &'static str {
        match self {
            Self::Public => "https://login.microsoftonline.com/",
            Self::UsGovernment => "https://login.microsoftonline.us/",
            Self::China => "https://login.chinacloudapi.cn/",
        }
    }

    pub fn audience(self) -> &'static str {
        match self {
            Self::Public => "api://AzureADTokenExchange",
            Self::UsGovernment => "api://AzureADTokenExchangeUSGov",
            Self::China => "api://AzureADTokenExchangeChina",
        }
    }
}

/// AKS identity bindings, under the names that Azure's own chart uses.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CustomTokenEndpoint {
    pub annotation_suffix: String,
    pub audience: String,
    pub azure_kubernetes_token_proxy: String,
    pub azure_kubernetes_sni_name: String,
    pub azure_kubernetes_ca_data: String,
    #[serde(rename = "azureKubernetesCAConfigMapName")]
    pub ca_config_map: String,
    #[serde(rename = "azureKubernetesCACTBSignerName")]
    pub ca_signer: String,
    #[serde(rename = "azureKubernetesCACTBLabelSelector")]
    pub ca_selector: Selector,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TolerationRule {
    pub selector: Selector,
    #[serde(default)]
    pub tolerations: Vec<Value>,
    #[serde(default)]
    pub node_selector: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Operator {
    pub fn holds(self, value: Option<&str>, listed: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::In => value.is_some_and(listed),
            Self::NotIn => !value.is_some_and(listed),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Value) -> bool {
        let holds = |it: &Requirement| {
            it.operator.holds(labels[&it.key].as_str(), |value| it.values.iter().any(|v| v == value))
        };
        self.match_labels.iter().all(|(key, value)| labels[key] == *value) && self.match_expressions.iter().all(holds)
    }
}

impl Settings {
    /// Takes the settings out of a chart's values, and leaves the keys that concern only the webhook's own pods.
    pub fn part_of(values: &Value) -> Value {
        let known = json!(Self::default());
        let entries = values.as_object().into_iter().flatten().filter(|(key, _)| known.get(key).is_some());
        entries.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn azure_audience(&self) -> &str {
        if self.audience.is_empty() { self.cloud.audience() } else { &self.audience }
    }

    pub fn azure_authority_host(&self) -> &str {
        if self.authority_host.is_empty() { self.cloud.authority_host() } else { &self.authority_host }
    }

    /// The pod annotation that turns the custom token endpoint on, if there is one.
    pub fn custom_endpoint_key(&self) -> Option<String> {
        let suffix = &self.custom_token_endpoint.annotation_suffix;
        (!suffix.is_empty()).then(|| format!("{}use-{suffix}", keys::AZURE_PREFIX))
    }

    /// Finds now what would otherwise refuse every pod later.
    pub fn validate(&self) -> Result<(), String> {
        let endpoint = &self.custom_token_endpoint;
        let ca_sources = [&endpoint.ca_config_map, &endpoint.ca_signer].iter().filter(|it| !it.is_empty()).count();
        let needs = [&endpoint.annotation_suffix, &endpoint.audience, &endpoint.azure_kubernetes_token_proxy];
        let https = |url: &str| url.is_empty() || url.starts_with("https://");
        let checks = [
            (!self.proxy_image.is_empty(), "proxyImage: name the image that holds sidekey-agent"),
            (https(&self.authority_host), "authorityHost: it must start with https://"),
            (https(&endpoint.azure_kubernetes_token_proxy), "azureKubernetesTokenProxy: it must start with https://"),
            (
                needs.iter().all(|it| it.is_empty() == needs[0].is_empty()),
                "customTokenEndpoint: set annotationSuffix, audience and azureKubernetesTokenProxy together",
            ),
            (ca_sources < 2, "customTokenEndpoint: take the CA from a ConfigMap or from a trust bundle, not both"),
            (
                self.toleration_rules.iter().all(|rule| rule.selector != Selector::default()),
                "tolerationRules: an empty selector would intercept every pod; give it a label to match",
            ),
            (
                self.toleration_rules.iter().flat_map(|rule| &rule.tolerations).all(Value::is_object),
                "tolerationRules: each toleration is an object, as in a pod",
            ),
        ];
        let mut problems: Vec<String> =
            checks.iter().filter(|(sound, _)| !sound).map(|(_, why)| (*why).into()).collect();
        for key in self.defaults.keys().filter(|key| !keys::LAYERED.contains(&key.as_str())) {
            problems
                .push(format!("defaults: {key:?} is unknown; did you mean {}?", spelling::nearest(key, keys::LAYERED)));
        }
        problems.extend(self.trial_injection().err());
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }

    /// A pod that uses every cloud reads every default.
    fn trial_injection(&self) -> Result<(), String> {
        let mut annotations = json!({
            keys::AZURE_CLIENT_ID: "client",
            keys::AWS_ROLE: "arn:aws:iam::123456789012:role/trial",
            keys::GCP_ACCOUNT: "trial@trial.iam.gserviceaccount.com",
        });
        if self.tenant_id.is_empty() {
            annotations[keys::AZURE_TENANT_ID] = "tenant".into();
        }
        let facts =
            Facts { service_account: json!({ "metadata": { "annotations": annotations } }), ..Facts::default() };
        let pod = json!({ "metadata": { "labels": { keys::INJECT_LABEL: "true" } }, "spec": { "containers": [{ "name": "app" }] } });
        crate::inject(&pod, &facts, self).map(drop).map_err(|refusal| refusal.0)
    }
}
