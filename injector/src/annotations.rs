//! Looks our annotations up, level by level, and refuses a bad value by its name.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::{Facts, Refusal, Settings, keys};

/// Nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Pod,
    ServiceAccount,
    Namespace,
    Installation,
}

impl Origin {
    /// An explicit value never moves. The others are defaults.
    pub fn explicit(self) -> bool {
        self <= Self::ServiceAccount
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pod => "pod",
            Self::ServiceAccount => "service account",
            Self::Namespace => "namespace",
            Self::Installation => "installation",
        })
    }
}

pub struct Found<'a> {
    pub key: String,
    pub text: Cow<'a, str>,
    pub origin: Origin,
}

impl Found<'_> {
    pub fn name(&self) -> String {
        format!("{} on the {}", self.key, self.origin)
    }

    pub fn refuse(&self, why: impl fmt::Display) -> Refusal {
        Refusal(format!("{}: {why}", self.name()))
    }

    /// Refuses the value unless it is `sound`; `form` says what would be.
    pub fn require(&self, sound: bool, form: &str) -> Result<&str, Refusal> {
        let shown: String = self.text.chars().take(120).collect();
        if sound { Ok(&self.text) } else { Err(self.refuse(format!("{shown:?} is not {form}"))) }
    }

    pub fn one_of(&self, words: &[&'static str]) -> Result<&'static str, Refusal> {
        let word = words.iter().find(|word| word.eq_ignore_ascii_case(&self.text));
        self.require(word.is_some(), &format!("one of {}", words.join(", ")))?;
        Ok(word.unwrap_or(&""))
    }

    pub fn boolean(&self) -> Result<bool, Refusal> {
        Ok(self.one_of(&["true", "false"])? == "true")
    }

    pub fn number(&self, range: RangeInclusive<u32>) -> Result<u32, Refusal> {
        let number = self.text.parse().ok().filter(|number| range.contains(number));
        self.require(number.is_some(), &format!("a whole number from {} to {}", range.start(), range.end()))?;
        Ok(number.unwrap_or_default())
    }

    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.text.split([',', ';', '\n']).map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn is_none(&self) -> bool {
        self.text.eq_ignore_ascii_case("none")
    }
}

#[derive(Clone, Copy)]
pub struct Annotations<'a> {
    pod: &'a Value,
    facts: &'a Facts,
    settings: &'a Settings,
}

/// Trimmed. Empty means unset, which is what a template gives for a missing value.
pub fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Null => None,
        other => Some(other.to_string().into()),
    }
    .filter(|text: &Cow<'_, str>| !text.is_empty())
}

impl<'a> Annotations<'a> {
    pub fn new(pod: &'a Value, facts: &'a Facts, settings: &'a Settings) -> Self {
        Self { pod, facts, settings }
    }

    pub fn on(&self, origin: Origin, key: &str) -> Option<Found<'a>> {
        let value = match origin {
            Origin::Pod => &self.pod["metadata"]["annotations"][key],
            Origin::ServiceAccount => &self.facts.service_account["metadata"]["annotations"][key],
            Origin::Namespace => &self.facts.namespace["metadata"]["annotations"][key],
            Origin::Installation => self.settings.defaults.get(key.strip_prefix(keys::PREFIX)?)?,
        };
        // For this one key, an empty list is a value.
        let emptied = (key == "sidekey.dev/forward" && value.is_string()).then_some("none".into());
        Some(Found { key: key.into(), text: text_of(value).or(emptied)?, origin })
    }

    /// `name` is one of [`keys::LAYERED`].
    pub fn get(&self, name: &str) -> Option<Found<'a>> {
        debug_assert!(keys::LAYERED.contains(&name), "{name}");
        let key = format!("{}{name}", keys::PREFIX);
        [Origin::Pod, Origin::ServiceAccount, Origin::Namespace, Origin::Installation]
            .iter()
            .find_map(|it| self.on(*it, &key))
    }

    /// Like [`Self::get`], where `none` undoes a farther level's value.
    pub fn unless_none(&self, name: &str) -> Option<Found<'a>> {
        self.get(name).filter(|found| !found.is_none())
    }
}
