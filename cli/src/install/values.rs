//! The chart's values, from its defaults, files, `--set` and flags, checked against its schema.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};
use sidekey_injector::pod::entries;

use crate::{WrongCall, installation, manifest};

#[derive(clap::Args)]
#[group(id = "values-flags")]
pub struct Flags {
    /// The Azure tenant, for service accounts that name none
    #[arg(long, value_name = "ID")]
    tenant_id: Option<String>,
    /// The webhook's image
    #[arg(long)]
    image: Option<String>,
    /// The injected containers' image
    #[arg(long, value_name = "IMAGE")]
    proxy_image: Option<String>,
    /// How many webhook pods to run [default: 2]
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u32>,
    /// Node labels that the webhook's pods need
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    node_selectors: Vec<(String, String)>,
    /// The webhook's service account [default: sidekey]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// Use the nodes' network, for an API server that cannot reach pod addresses
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    net_host: Option<bool>,
    /// How many old revisions of the Deployment to keep [default: 3]
    #[arg(long, value_name = "COUNT")]
    history_max: Option<u32>,
    /// Require the API server's client certificate
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tls_verify: Option<bool>,
    /// A file of the chart's values (repeatable)
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Chart values, as Helm takes them: a.b=c,d[0].e=f,g={h,i} (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into())).ok_or("write it as KEY=VALUE")
}

impl Flags {
    /// Files, then `--set`, then the flags, each over the last.
    pub fn over(&self, mut values: Value) -> Result<Value> {
        for path in &self.values {
            overlay(&mut values, &manifest::read_one(path)?);
        }
        for assignment in self.set.iter().flat_map(|text| split(text, ',')) {
            set(&mut values, assignment).map_err(|why| WrongCall(format!("--set {assignment}: {why}")))?;
        }
        let flags = [
            ("tenantId", json!(self.tenant_id)),
            ("image", json!(self.image)),
            ("proxyImage", json!(self.proxy_image)),
            ("replicas", json!(self.replicas)),
            ("serviceAccount", json!(self.service_account)),
            ("hostNetwork", json!(self.net_host)),
            ("revisionHistoryLimit", json!(self.history_max)),
        ];
        overlay(&mut values, &flags.into_iter().filter(|(_, value)| !value.is_null()).collect());
        self.tls_verify.iter().for_each(|verify| overlay(&mut values, &json!({ "tls": { "verifyClient": verify } })));
        self.node_selectors
            .iter()
            .for_each(|(key, value)| overlay(&mut values, &json!({ "nodeSelector": { key: value } })));
        Ok(values)
    }
}

/// Merges, and keeps a null, which will remove the default's key.
pub fn overlay(values: &mut Value, change: &Value) {
    if values.is_object() && change.is_object() {
        entries(change).for_each(|(key, change)| overlay(&mut values[key], change));
    } else {
        *values = change.clone();
    }
}

/// At each `separator` that is neither escaped nor inside braces.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut escaped, mut in_braces) = (false, false);
    let divides = |character: char| {
        let plain = !std::mem::replace(&mut escaped, character == '\\');
        in_braces = if plain && "{}".contains(character) { character == '{' } else { in_braces };
        plain && !in_braces && character == separator
    };
    text.split(divides).collect()
}

fn set(values: &mut Value, assignment: &str) -> Result<(), &'static str> {
    const LONGEST_LIST: usize = 1000;
    let unescaped = |text: &str| text.replace("\\.", ".").replace("\\,", ",");
    let typed = |text: &str| match text {
        "true" | "false" | "null" => serde_json::from_str(text).unwrap_or_default(),
        _ => text
            .parse::<i64>()
            .ok()
            .filter(|number| number.to_string() == text)
            .map_or(unescaped(text).into(), Value::from),
    };
    let (path, text) = assignment.split_once('=').ok_or("write it as KEY=VALUE")?;
    let mut place = values;
    for step in split(path, '.') {
        let mut parts = step.split('[');
        *place = if place.is_object() { place.take() } else { json!({}) };
        place = &mut place[unescaped(parts.next().unwrap_or_default())];
        for index in parts {
            let index = index
                .strip_suffix(']')
                .and_then(|it| it.parse::<usize>().ok())
                .filter(|it| *it < LONGEST_LIST)
                .ok_or("a list's index is not 0 to 999")?;
            let mut items = place.as_array().cloned().unwrap_or_default();
            items.resize(items.len().max(index + 1), Value::Null);
            *place = items.into();
            place = &mut place[index];
        }
    }
    *place = match text.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
        Some(items) => split(items, ',').into_iter().filter(|it| !it.is_empty()).map(typed).collect(),
        None => typed(text),
    };
    Ok(())
}

/// The defaults with `overrides` over them.
pub fn complete(overrides: &Value) -> Result<Value> {
    let mut values = manifest::parse_one(include_str!("../../manifests/chart/values.yaml"))?;
    json_patch::merge(&mut values, overrides);
    let schema = serde_json::from_str(include_str!("../../manifests/chart/values.schema.json"))?;
    let validator = jsonschema::validator_for(&schema).map_err(|cause| anyhow!("{cause}"))?;
    let describe = |error: jsonschema::ValidationError<'_>| {
        format!("\n  values{}: {error}", error.instance_path.as_str().replace('/', "."))
    };
    let problems: String = validator.iter_errors(&values).map(describe).collect();
    if !problems.is_empty() {
        bail!(WrongCall(format!(
            "the values do not fit the chart, whose keys are in manifests/chart/values.yaml:{problems}"
        )));
    }
    installation::settings_from(&values)?.validate().map_err(WrongCall)?;
    Ok(values)
}
