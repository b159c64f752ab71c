//! Which identity a request names. Entra knows only client IDs, so the other selectors must be resolved.

use std::borrow::Cow;
use std::cell::Cell;

use tracing::warn;

use crate::failure::{Failure, Kind};
use crate::provider::claims;

const NOT_FOUND: &str = "identity_not_found";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SelectorKind {
    Client,
    Object,
    Resource,
}

impl SelectorKind {
    pub fn of(parameter: &str) -> Option<Self> {
        const NAMES: [(&str, SelectorKind); 6] = [
            ("client_id", SelectorKind::Client),
            ("clientid", SelectorKind::Client),
            ("object_id", SelectorKind::Object),
            ("principal_id", SelectorKind::Object),
            ("msi_res_id", SelectorKind::Resource),
            ("mi_res_id", SelectorKind::Resource),
        ];
        NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(parameter)).map(|(_, kind)| *kind)
    }
}

pub struct Selector<'a> {
    pub kind: SelectorKind,
    pub value: Cow<'a, str>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Same,
    Other,
    Unknown,
}

impl Selector<'_> {
    /// Whether `token` belongs to the identity that this selector names.
    pub fn judge(&self, token: &str) -> Verdict {
        let claim = if self.kind == SelectorKind::Object { "oid" } else { "xms_mirid" };
        match claims(token)[claim].as_str() {
            Some(own) if self.names(own) => Verdict::Same,
            Some(_) => Verdict::Other,
            None => Verdict::Unknown,
        }
    }

    fn names(&self, id: &str) -> bool {
        self.value.trim_matches('/').eq_ignore_ascii_case(id.trim_matches('/'))
    }

    pub fn not_found(&self) -> Failure {
        let why = format!(
            "{:?} is not this pod's identity; map it to a client ID in sidekey.dev/azure-identities",
            self.value
        );
        not_found(&why)
    }
}

/// Clients recognise these words.
fn not_found(why: &str) -> Failure {
    Failure::new(Kind::Refused, NOT_FOUND, format!("Identity not found: {why}"))
}

/// A client ID.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice<'a> {
    Certain(&'a str),
    IfClaimsAgree(&'a str),
}

pub struct Identities {
    default: Option<String>,
    /// Object ID or resource ID, then client ID.
    mapping: Vec<(String, String)>,
    warned: Cell<bool>,
    logged_not_found: Cell<bool>,
}

impl Identities {
    pub fn new(default: Option<&str>, mapping: &[String]) -> Result<Self, String> {
        let pair = |text: &String| match text.rsplit_once('=').map(|(id, client)| (id.trim(), client.trim())) {
            Some((id, client)) if !id.is_empty() && !client.is_empty() => Ok((id.to_owned(), client.to_owned())),
            _ => Err(format!("{text:?} is not OBJECT_ID=CLIENT_ID or RESOURCE_ID=CLIENT_ID")),
        };
        let mapping = mapping.iter().map(pair).collect::<Result<_, _>>()?;
        Ok(Self { default: default.map(str::to_owned), mapping, warned: false.into(), logged_not_found: false.into() })
    }

    pub fn default(&self) -> Option<&str> {
        self.default.as_deref()
    }

    pub fn choose<'a>(&'a self, selector: Option<&'a Selector<'_>>) -> Result<Choice<'a>, Failure> {
        let Some(selector) = selector else {
            let why = "the pod has no default one; send client_id, or give the service account the annotation \
                       azure.workload.identity/client-id, as `sidekey trust` does, and restart the pod";
            return self.default().map(Choice::Certain).ok_or_else(|| not_found(why));
        };
        if selector.kind == SelectorKind::Client {
            return Ok(Choice::Certain(&selector.value));
        }
        let mapped = self.mapping.iter().find(|(id, _)| selector.names(id)).map(|(_, client)| client);
        // Users of the ODBC driver often put a client ID where it sends an object ID.
        let mut clients = self.default.iter().chain(self.mapping.iter().map(|(_, client)| client));
        if let Some(client) = mapped.or_else(|| clients.find(|client| selector.names(client))) {
            return Ok(Choice::Certain(client));
        }
        let same_kind = |id: &str| id.contains('/') == (selector.kind == SelectorKind::Resource);
        let has_other_id =
            |default: &&str| self.mapping.iter().any(|(id, it)| it.eq_ignore_ascii_case(default) && same_kind(id));
        self.default()
            .filter(|default| !has_other_id(default))
            .map(Choice::IfClaimsAgree)
            .ok_or_else(|| selector.not_found())
    }

    /// No exchange logs this refusal, and many clients hide it. Once is enough, and a caller cannot flood the log.
    pub fn log_first_not_found(&self, failure: &Failure) {
        if failure.code == NOT_FOUND && !self.logged_not_found.replace(true) {
            warn!(cloud = "azure", code = NOT_FOUND, "{}", failure.message);
        }
    }

    pub fn warn_once(&self, selector: &Selector<'_>) {
        if !self.warned.replace(true) {
            warn!(
                selector = &*selector.value,
                "cannot tell which identity this selector names, so the default one is served; map it in \
                 sidekey.dev/azure-identities to be sure"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::{Choice::*, SelectorKind::*, *};

    fn selector(kind: SelectorKind, value: &str) -> Selector<'_> {
        Selector { kind, value: value.into() }
    }

    #[test]
    fn selectors_resolve_through_the_mapping_then_the_default() {
        let identities = Identities::new(Some("main"), &["o2=second".into(), "/subs/a/Main = MAIN".into()]).unwrap();
        for (kind, value, expected) in [
            (Client, "any", Some(Certain("any"))),
            (Object, "O2", Some(Certain("second"))),
            (Object, "main", Some(Certain("main"))),
            (Object, "second", Some(Certain("second"))),
            (Object, "unmapped", Some(IfClaimsAgree("main"))),
            (Resource, "/subs/A/main/", Some(Certain("MAIN"))),
            (Resource, "/subs/a/other", None),
        ] {
            assert_eq!(identities.choose(Some(&selector(kind, value))).ok(), expected, "{value}");
        }
        let none = Identities::new(None, &[]).unwrap();
        assert!(none.choose(None).unwrap_err().message.starts_with("Identity not found"));
    }

    #[test]
    fn a_tokens_claims_confirm_or_deny_a_selector() {
        let token = format!("h.{}.s", BASE64_URL_SAFE_NO_PAD.encode(r#"{"oid":"ABC"}"#));
        assert_eq!(selector(Object, "abc").judge(&token), Verdict::Same);
        assert_eq!(selector(Object, "xyz").judge(&token), Verdict::Other);
        assert_eq!(selector(Resource, "/subs/a").judge(&token), Verdict::Unknown);
        assert_eq!(selector(Object, "abc").judge("opaque"), Verdict::Unknown);
    }
}
