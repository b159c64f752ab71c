//! What can be wrong in a trust file that has the right shape.

use std::collections::{BTreeMap, HashSet};

use sidekey_injector::clouds::{aws, gcp};
use sidekey_injector::pod::entries;

use super::{Account, Aws, Azure, File, Gcp, Policy};

const STATEMENT_KEYS: [&str; 7] = ["Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Condition"];
const LARGEST_POLICY: usize = 6144;
const LONGEST_GOOGLE_SUBJECT: usize = 127;

/// Each is a JSON pointer, and what is wrong there.
#[derive(Default)]
pub struct Mistakes(pub Vec<(String, String)>);

impl Mistakes {
    fn require(&mut self, sound: bool, pointer: String, why: &str) {
        self.0.extend((!sound).then(|| (pointer, why.into())));
    }
}

impl File {
    pub(super) fn mistakes(&self) -> Mistakes {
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
        let (mut subjects, mut policies) = (HashSet::new(), BTreeMap::new());
        for (index, account) in self.service_accounts.iter().enumerate() {
            let at = format!("/serviceAccounts/{index}");
            found.require(
                subjects.insert(account.subject()),
                format!("{at}/name"),
                "this service account is listed twice; join the entries",
            );
            account.check(&at, &mut policies, &mut found);
        }
        found
    }
}

impl Account {
    pub fn is_sound(&self) -> bool {
        let mut found = Mistakes::default();
        self.check("", &mut BTreeMap::new(), &mut found);
        found.0.is_empty()
    }

    fn check<'a>(&'a self, at: &str, policies: &mut BTreeMap<String, &'a Policy>, found: &mut Mistakes) {
        found.require(
            is_label(&self.name, "-.") && self.name.len() <= 253,
            format!("{at}/name"),
            "it is not a service account's name",
        );
        found.require(
            is_label(&self.namespace, "-") && self.namespace.len() <= 63,
            format!("{at}/namespace"),
            "it is not a namespace's name",
        );
        found.require(self.clouds().next().is_some(), at.into(), "give it aws, azure or gcp");
        self.aws.iter().for_each(|aws| aws.check(&format!("{at}/aws"), policies, found));
        self.azure.iter().for_each(|azure| azure.check(&format!("{at}/azure"), found));
        self.gcp.iter().for_each(|google| google.check(&format!("{at}/gcp"), found));
        found.require(
            self.gcp.is_none() || self.subject().len() <= LONGEST_GOOGLE_SUBJECT,
            format!("{at}/name"),
            "Google takes a subject of at most 127 characters; use shorter names",
        );
    }
}

impl Gcp {
    fn check(&self, at: &str, found: &mut Mistakes) {
        found.require(
            gcp::provider_name(&self.provider).is_some(),
            format!("{at}/provider"),
            &format!("write it as {}", gcp::PROVIDER_FORM),
        );
        found.require(
            gcp::is_account(&self.service_account),
            format!("{at}/serviceAccount"),
            &format!("it is not {}", gcp::ACCOUNT_FORM),
        );
        found.require(
            self.project.as_deref().is_none_or(|it| is_label(it, "-.:")),
            format!("{at}/project"),
            "it is not a project ID",
        );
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
                for (key, value) in entries(statement) {
                    let (shaped, form): (fn(&str) -> bool, _) = match key.trim_start_matches("Not") {
                        "Action" => (|it| it.contains(':'), "write each as s3:GetObject, or \"*\""),
                        "Resource" => (|it| it.starts_with("arn:"), "write each as an ARN, or \"*\""),
                        _ => continue,
                    };
                    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    let sound = all.iter().all(|it| it.as_str().is_some_and(|it| it == "*" || shaped(it)));
                    found.require(sound && !all.is_empty(), format!("{at}/{key}"), form);
                }
            }
        }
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
