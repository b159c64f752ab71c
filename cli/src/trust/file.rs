//! The trust file. Every mistake is reported with its line, before any call is made.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde_json::Value;
use sidekey_injector::clouds::{aws, gcp, subject};
use sidekey_injector::pod::entries;
use sidekey_injector::settings::AzureCloud;

use crate::manifest::{self, yaml};

const API_VERSION: &str = "sidekey.dev/v1";
const STATEMENT_KEYS: [&str; 7] = ["Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Condition"];
const LARGEST_POLICY: usize = 6144;
const LONGEST_GOOGLE_SUBJECT: usize = 127;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    #[serde(rename = "apiVersion")]
    _checked_first: String,
    kind: String,
    /// Marks what this file makes, so that no other file changes or removes it.
    pub name: String,
    pub issuer: Option<String>,
    pub azure_cloud: Option<AzureCloud>,
    pub service_accounts: Vec<Account>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub aws: Option<Aws>,
    pub azure: Option<Azure>,
    pub gcp: Option<Gcp>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Aws {
    pub role: String,
    pub region: Option<String>,
    pub audience: Option<String>,
    pub session_duration: Option<u32>,
    #[serde(default)]
    pub policies: Vec<Policy>,
    /// ARNs of policies that exist already.
    #[serde(default)]
    pub attach: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub name: String,
    pub statements: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Azure {
    /// A user-assigned identity's resource ID.
    pub identity: String,
    #[serde(default)]
    pub role_assignments: Vec<RoleAssignment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleAssignment {
    /// A name, or a definition's GUID.
    pub role: String,
    pub scope: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Gcp {
    pub provider: String,
    pub service_account: String,
    pub project: Option<String>,
}

impl Account {
    pub fn subject(&self) -> String {
        subject(&self.namespace, &self.name)
    }
}

/// Each is a JSON pointer, and what is wrong there.
#[derive(Default)]
struct Mistakes(Vec<(String, String)>);

impl Mistakes {
    fn require(&mut self, sound: bool, pointer: String, why: &str) {
        self.0.extend((!sound).then(|| (pointer, why.into())));
    }
}

impl File {
    pub fn read(path: &Path, default_namespace: &str) -> Result<Self> {
        let (text, name) = (manifest::read_text(path)?, manifest::name_of(path));
        let mut reader = yaml::Reader::with_lines();
        let value = reader.read(&text).map_err(|(line, why)| anyhow!("{name}, line {line}: {why}"))?;
        let describe = |(pointer, why): &(String, String)| {
            let place = pointer.trim_start_matches('/').replace('/', ".");
            format!(
                "{name}, line {}: {place}{}{why}",
                reader.line_of(pointer),
                if place.is_empty() { "" } else { ": " }
            )
        };
        // Before anything else, since another version's fields would only confuse.
        if value["apiVersion"] != API_VERSION {
            bail!(describe(&(
                "/apiVersion".into(),
                format!("this sidekey reads trust files that start with apiVersion: {API_VERSION}")
            )));
        }
        let mut file: Self = serde_path_to_error::deserialize(&value).map_err(|error| {
            let pointer =
                error.path().iter().map(|step| format!("/{}", step.to_string().trim_matches(['[', ']']))).collect();
            anyhow!(describe(&(pointer, error.inner().to_string())))
        })?;
        for account in file.service_accounts.iter_mut().filter(|it| it.namespace.is_empty()) {
            account.namespace = default_namespace.into();
        }
        let mistakes: Vec<_> = file.mistakes().0.iter().map(describe).collect();
        if mistakes.is_empty() { Ok(file) } else { Err(anyhow!(mistakes.join("\nerror: "))) }
    }

    fn mistakes(&self) -> Mistakes {
        let mut found = Mistakes::default();
        found.require(self.kind == "Trust", "/kind".into(), "it must be Trust");
        found.require(
            is_label(&self.name, "-") && self.name.len() <= 40,
            "/name".into(),
            "use up to 40 lower-case letters, digits and '-'",
        );
        found.require(
            self.issuer.as_deref().is_none_or(is_issuer),
            "/issuer".into(),
            "it must be an https URL with no query, exactly as in the cluster's tokens",
        );
        let (mut subjects, mut policies) = (HashMap::new(), BTreeMap::new());
        for (index, account) in self.service_accounts.iter().enumerate() {
            let at = |rest: &str| format!("/serviceAccounts/{index}{rest}");
            found.require(
                is_label(&account.name, "-.") && account.name.len() <= 253,
                at("/name"),
                "it is not a service account's name",
            );
            found.require(
                is_label(&account.namespace, "-") && account.namespace.len() <= 63,
                at("/namespace"),
                "it is not a namespace's name",
            );
            found.require(
                subjects.insert(account.subject(), ()).is_none(),
                at("/name"),
                "this service account is listed twice; join the entries",
            );
            found.require(
                account.aws.is_some() || account.azure.is_some() || account.gcp.is_some(),
                at(""),
                "give it aws, azure or gcp",
            );
            account.aws.iter().for_each(|aws| aws.check(&at("/aws"), &mut policies, &mut found));
            account.azure.iter().for_each(|azure| azure.check(&at("/azure"), &mut found));
            if let Some(google) = &account.gcp {
                found.require(
                    gcp::provider_name(&google.provider).is_some(),
                    at("/gcp/provider"),
                    &format!("write it as {}", gcp::PROVIDER_FORM),
                );
                found.require(
                    gcp::is_account(&google.service_account),
                    at("/gcp/serviceAccount"),
                    &format!("it is not {}", gcp::ACCOUNT_FORM),
                );
                found.require(
                    google.project.as_deref().is_none_or(|it| is_label(it, "-.:")),
                    at("/gcp/project"),
                    "it is not a project ID",
                );
                found.require(
                    account.subject().len() <= LONGEST_GOOGLE_SUBJECT,
                    at("/name"),
                    "Google takes a subject of at most 127 characters; use shorter names",
                );
            }
        }
        found
    }
}

fn is_label(text: &str, extra: &str) -> bool {
    let plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|it| plain(it) || extra.contains(it))
}

pub fn is_issuer(text: &str) -> bool {
    text.starts_with("https://") && !text.contains(['?', '#', ' ', '@']) && reqwest::Url::parse(text).is_ok()
}

impl Aws {
    fn check<'a>(&'a self, at: &str, policies: &mut BTreeMap<String, &'a Policy>, found: &mut Mistakes) {
        let name_form = "use a name, not an ARN: up to 64 letters, digits and _+=,.@-";
        found.require(aws::is_name(&self.role), format!("{at}/role"), name_form);
        found.require(
            self.region.as_deref().is_none_or(aws::is_region),
            format!("{at}/region"),
            "write it as eu-west-1",
        );
        found.require(
            self.session_duration.is_none_or(|it| (900..=43_200).contains(&it)),
            format!("{at}/sessionDuration"),
            "use 900 to 43200 seconds",
        );
        for (index, arn) in self.attach.iter().enumerate() {
            found.require(
                arn.starts_with("arn:") && arn.contains(":policy/"),
                format!("{at}/attach/{index}"),
                "it is not a policy's ARN",
            );
        }
        for (index, policy) in self.policies.iter().enumerate() {
            let at = format!("{at}/policies/{index}");
            found.require(aws::is_name(&policy.name), format!("{at}/name"), name_form);
            let first = policies.entry(policy.name.to_lowercase()).or_insert(policy);
            let same = first.name == policy.name && first.statements == policy.statements;
            found.require(
                same,
                format!("{at}/name"),
                "an earlier policy has this name and differs; make them equal, or rename one",
            );
            let fits = !policy.statements.is_empty() && policy.document().to_string().len() <= LARGEST_POLICY;
            found.require(
                fits,
                format!("{at}/statements"),
                "IAM takes one statement or more, in at most 6144 characters",
            );
            for (index, statement) in policy.statements.iter().enumerate() {
                let at = format!("{at}/statements/{index}");
                for (key, _) in entries(statement).filter(|(key, _)| !STATEMENT_KEYS.contains(&key.as_str())) {
                    found.require(
                        false,
                        format!("{at}/{key}"),
                        &format!("did you mean {}?", sidekey_injector::spelling::nearest(key, STATEMENT_KEYS)),
                    );
                }
                found.require(
                    statement["Effect"] == "Allow" || statement["Effect"] == "Deny",
                    format!("{at}/Effect"),
                    "it must be Allow or Deny",
                );
                for key in ["Action", "Resource"] {
                    let one = statement[key].is_null() != statement[format!("Not{key}")].is_null();
                    found.require(one, at.clone(), &format!("give either {key} or Not{key}"));
                }
            }
        }
    }
}

impl Policy {
    pub fn document(&self) -> Value {
        serde_json::json!({ "Version": "2012-10-17", "Statement": self.statements })
    }
}

impl Azure {
    fn check(&self, at: &str, found: &mut Mistakes) {
        // These become URL paths.
        let is_path = |text: &str| {
            let segment = |it: &str| {
                !it.is_empty()
                    && !it.ends_with('.')
                    && it.chars().all(|it| it.is_alphanumeric() || "-_.()$".contains(it))
            };
            text.strip_prefix('/').is_some_and(|rest| rest.split('/').all(segment))
        };
        let lower = self.identity.to_lowercase();
        let segments: Vec<_> = lower.split('/').collect();
        let shaped = matches!(
            segments[..],
            [
                "",
                "subscriptions",
                _,
                "resourcegroups",
                _,
                "providers",
                "microsoft.managedidentity",
                "userassignedidentities",
                _
            ]
        );
        let form = "write it as /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME";
        found.require(shaped && is_path(&self.identity), format!("{at}/identity"), form);
        for (index, assignment) in self.role_assignments.iter().enumerate() {
            let form =
                "it must be a resource ID such as /subscriptions/ID/resourceGroups/GROUP, with no slash at the end";
            found.require(is_path(&assignment.scope), format!("{at}/roleAssignments/{index}/scope"), form);
        }
    }
}
