//! The Kubernetes side: the issuer, each account's audiences, and the annotations that name its identities.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use hyper::Method;
use serde_json::{Value, json};
use sidekey_injector::cluster::{Cluster, core_path, segment};
use sidekey_injector::pod::entries;
use sidekey_injector::{Facts, Settings, inject, keys};

use super::file::{Account, File, is_issuer};
use super::{Goal, Plan};
use crate::{federation, installation};

/// One object for each account, in the file's order.
pub type Annotations = Vec<Value>;

pub struct Accounts<'a> {
    pub file: &'a File,
    pub issuer: String,
    pub settings: Settings,
    pub each: Vec<Resolved<'a>>,
    cluster: Option<Cluster>,
}

pub struct Resolved<'a> {
    pub account: &'a Account,
    /// By cloud.
    pub audiences: BTreeMap<&'static str, String>,
    live: Option<Value>,
}

impl<'a> Accounts<'a> {
    pub async fn resolve(file: &'a File, cluster: Option<Cluster>) -> Result<Self> {
        let issuer = issuer(file, cluster.as_ref()).await?;
        let mut settings = Settings::default();
        if let Some(cluster) = &cluster {
            settings = installation::settings(cluster).await.unwrap_or_default();
        }
        settings.cloud = file.azure_cloud.unwrap_or(settings.cloud);
        let mut each = Vec::new();
        for account in &file.service_accounts {
            let (mut live, mut namespace) = (None, Value::Null);
            if let Some(cluster) = &cluster {
                live = cluster.service_account(&account.namespace, &account.name).await?;
                namespace = cluster.policy(&account.namespace).await.namespace;
            }
            let audiences =
                audiences(account, live.as_ref(), namespace, &settings).with_context(|| account.subject())?;
            each.push(Resolved { account, audiences, live });
        }
        Ok(Self { file, issuer, settings, each, cluster })
    }

    /// The clouds add what only they know: a role's ARN, and an identity's client ID and tenant.
    pub fn annotations_from_file(&self) -> Annotations {
        self.each.iter().map(|it| from_file(it.account)).collect()
    }

    /// With no cluster, returns the service accounts for the user to apply.
    pub fn plan<'p>(&'p self, annotations: Annotations, goal: Goal, plan: &mut Plan<'p>) -> Vec<Value> {
        let mut to_print = Vec::new();
        for (Resolved { account, live, .. }, wanted) in self.each.iter().zip(annotations) {
            let metadata = json!({ "name": account.name, "namespace": account.namespace, "annotations": wanted });
            let object = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata });
            let Some(cluster) = &self.cluster else {
                to_print.push(object);
                continue;
            };
            let (path, title) = (
                core_path(&account.namespace, "serviceaccounts"),
                format!("service account {}/{}", account.namespace, account.name),
            );
            let Some(live) = live else {
                if goal == Goal::Present {
                    let create = async move {
                        Ok(cluster.call(Method::POST, &path, Some(("application/json", &object))).await.map(drop)?)
                    };
                    plan.add(format!("+ {title}"), create);
                }
                continue;
            };
            // An annotation that someone has since changed is theirs, and stays.
            let changes = entries(&wanted)
                .filter(|(key, value)| (live["metadata"]["annotations"][key] == **value) == (goal == Goal::Absent));
            let changes: Value = changes
                .map(|(key, value)| (key.clone(), if goal == Goal::Absent { Value::Null } else { value.clone() }))
                .collect();
            if changes != json!({}) {
                let (path, text) =
                    (format!("{path}/{}", segment(&account.name)), format!("~ {title}: annotations {changes}"));
                plan.add(text, async move {
                    Ok(cluster.merge(&path, &json!({ "metadata": { "annotations": changes } })).await.map(drop)?)
                });
            }
        }
        to_print
    }
}

async fn issuer(file: &File, cluster: Option<&Cluster>) -> Result<String> {
    let published = match cluster {
        Some(cluster) => federation::published_issuer(cluster).await,
        None => Ok(None),
    };
    let issuer = match (file.issuer.clone(), published) {
        (Some(stated), Ok(Some(real))) if stated != real => {
            bail!(
                "the file's issuer is {stated}, but the cluster's tokens say {real}; correct the file, or use another context or --offline"
            )
        }
        (Some(stated), Ok(_)) => stated,
        (Some(stated), Err(cause)) if cause.status == 403 => stated,
        (None, Ok(Some(real))) => real,
        (None, Ok(None)) => bail!("no cluster gives an issuer; state `issuer` in the file"),
        (_, Err(cause)) => bail!("cannot read the cluster's issuer: {cause}; state it in the file, and use --offline"),
    };
    ensure!(
        is_issuer(&issuer),
        "the cluster's issuer, {issuer}, is not an https URL, so no cloud can trust it; see `sidekey trust issuer`"
    );
    Ok(issuer)
}

fn from_file(Account { aws, gcp, .. }: &Account) -> Value {
    let mut all = Vec::new();
    if let Some(aws) = aws {
        let duration = aws.session_duration.map(|seconds| seconds.to_string());
        all.extend([
            ("sidekey.dev/aws-region", aws.region.clone()),
            ("sidekey.dev/aws-audience", aws.audience.clone()),
            ("sidekey.dev/aws-session-duration", duration),
        ]);
    }
    if let Some(gcp) = gcp {
        all.extend([
            (keys::GCP_PROVIDER, Some(gcp.provider.clone())),
            (keys::GCP_ACCOUNT, Some(gcp.service_account.clone())),
            ("sidekey.dev/gcp-project", gcp.project.clone()),
        ]);
    }
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Asks the injector itself, about a pod of this account. The identities' names do not bear on the audiences.
fn audiences(
    account: &Account,
    live: Option<&Value>,
    namespace: Value,
    settings: &Settings,
) -> Result<BTreeMap<&'static str, String>> {
    let mut service_account = live.cloned().unwrap_or_default();
    let role = "arn:aws:iam::000000000000:role/any";
    let placeholders = json!({ keys::AZURE_CLIENT_ID: "any", keys::AZURE_TENANT_ID: "any", keys::AWS_ROLE: role, "sidekey.dev/aws-region": null });
    for annotations in [from_file(account), placeholders] {
        json_patch::merge(&mut service_account, &json!({ "metadata": { "annotations": annotations } }));
    }
    let metadata = json!({ "labels": { keys::INJECT_LABEL: "true" }, "annotations": { "sidekey.dev/mode": "env" } });
    let mut pod = json!({ "metadata": metadata, "spec": { "containers": [{ "name": "app" }] } });
    let patch = inject(&pod, &Facts { service_account, namespace, ..Facts::default() }, settings)?.patch;
    json_patch::patch(&mut pod, &patch)?;
    Ok(federation::CLOUDS
        .into_iter()
        .filter_map(|cloud| Some((cloud, federation::audience(&pod, cloud)?.to_owned())))
        .collect())
}
