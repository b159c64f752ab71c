//! The list that `check` prints.

use std::fmt;

use serde::Serialize;
use sidekey_injector::cluster::ApiError;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Warn,
    Fail,
    Skipped,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    status: Status,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    mend: String,
}

#[derive(Serialize)]
pub struct Findings {
    namespace: String,
    checks: Vec<Finding>,
}

/// What RBAC's refusal says is missing, as against a refusal by policy, which has the same status.
pub fn missing_right(message: &str) -> Option<&str> {
    message.split_once("\" cannot ").map(|(_, right)| right)
}

impl Findings {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.into(), checks: Vec::new() }
    }

    pub fn add(&mut self, status: Status, check: &str, message: impl Into<String>, mend: &str) {
        self.checks.push(Finding { check: check.into(), status, message: message.into(), mend: mend.into() });
    }

    pub fn pass(&mut self, check: &str, message: impl Into<String>) {
        self.add(Status::Pass, check, message, "");
    }

    /// The injector's messages end with their mend.
    pub fn relay(&mut self, status: Status, check: &str, text: &str) {
        let (message, mend) = text.rsplit_once("; ").unwrap_or((text, ""));
        self.add(status, check, message, mend);
    }

    /// A missing right skips the check. Any other error fails it.
    pub fn unread(&mut self, check: &str, message: &str) {
        match missing_right(message) {
            Some(right) => self.add(
                Status::Skipped,
                check,
                format!("needs the right to {right}"),
                "ask for that right, or ask someone who has it",
            ),
            None => self.add(Status::Fail, check, message, "check the connection to the cluster, and run this again"),
        }
    }

    pub fn read<T>(&mut self, check: &str, result: Result<T, ApiError>) -> Option<T> {
        result.inspect_err(|cause| self.unread(check, &cause.message)).ok()
    }

    pub fn any(&self, status: Status) -> bool {
        self.checks.iter().any(|finding| finding.status == status)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Namespace {}", self.namespace)?;
        for Finding { check, status, message, mend } in &self.checks {
            writeln!(f, "{:8} {check}: {message}", ["pass", "warn", "FAIL", "skipped"][*status as usize])?;
            if !mend.is_empty() {
                writeln!(f, "{:8} mend: {mend}", "")?;
            }
        }
        Ok(())
    }
}
