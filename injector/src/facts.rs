//! What is known of the namespace that a pod goes to.

use serde_json::Value;

/// Objects are as the API server returns them, or as a manifest has them. Null means unknown.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub namespace: Value,
    pub service_account: Value,
    pub limit_ranges: Vec<Value>,
    pub quotas: Vec<Value>,
    /// The 34 of 1.34. An unknown version is taken for a current one.
    pub kubernetes_minor: Option<u32>,
    /// What could not be read. Each becomes a warning.
    pub gaps: Vec<String>,
}

impl Facts {
    /// The Pod Security level that the namespace enforces, if it forbids NET_ADMIN.
    pub fn pod_security(&self) -> Option<&str> {
        let level = self.namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"].as_str();
        level.filter(|level| *level != "privileged")
    }
}
