//! AdmissionReview v1: the question, and its answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Injection;

#[derive(Deserialize)]
struct Review {
    request: Question,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    uid: String,
    #[serde(default)]
    kind: Value,
    #[serde(default)]
    operation: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub object: Value,
}

impl Question {
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        // serde's own message can quote the input, and a pod may hold secrets.
        let unreadable =
            |cause: serde_json::Error| format!("not an AdmissionReview with a request (at column {})", cause.column());
        serde_json::from_slice(body).map(|review: Review| review.request).map_err(unreadable)
    }

    /// Containers can be added at no other time.
    pub fn creates_pod(&self) -> bool {
        self.operation == "CREATE" && self.kind["kind"] == "Pod"
    }

    pub fn allow(&self, injection: Option<&Injection>) -> Value {
        let mut response = json!({ "uid": self.uid, "allowed": true });
        if let Some(Injection { patch, warnings, .. }) = injection {
            if !patch.is_empty() {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
            }
            // The API server drops a warning that has a control character.
            response["warnings"] = warnings.iter().map(|it| it.replace(char::is_control, " ")).collect();
        }
        envelope(response)
    }

    pub fn deny(&self, code: u16, message: &str) -> Value {
        envelope(json!({ "uid": self.uid, "allowed": false, "status": { "code": code, "message": message } }))
    }
}

fn envelope(response: Value) -> Value {
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
}
