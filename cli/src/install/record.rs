//! What `sidekey install` remembers, in a ConfigMap beside the webhook.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sidekey_injector::cluster::{Cluster, core_path};

use super::{DEFAULT_NAMESPACE, MANAGER, VERSION};
use crate::installation;

pub const NAME: &str = "sidekey-install";
/// On a namespace that install created, which uninstall may therefore remove.
pub const MADE_NAMESPACE: &str = "sidekey.dev/made-by-install";
pub const BINDING: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/sidekey";
const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct Record {
    format: u32,
    #[serde(skip)]
    pub namespace: String,
    pub version: String,
    pub complete: bool,
    pub values: Value,
    /// API paths, in the order in which they are applied.
    pub objects: Vec<String>,
}

impl Record {
    pub fn new(namespace: &str) -> Self {
        Self {
            format: FORMAT,
            namespace: namespace.into(),
            version: VERSION.into(),
            complete: false,
            values: json!({}),
            objects: Vec::new(),
        }
    }

    /// Fails if sidekey is there but something else installed it.
    ///
    /// Anyone may make a ConfigMap of this name in a namespace of their own, and a record says what to run and what
    /// to delete. So it is read only where something that takes an administrator points, or where the user does.
    pub async fn find(cluster: &Cluster, asked: Option<&str>) -> Result<Option<Self>> {
        let registration = installation::registration(cluster).await?;
        if let Some(release) =
            registration.as_ref().and_then(|it| it["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str())
        {
            bail!(
                "sidekey belongs to the Helm release {release:?}, and was left alone; use helm upgrade or helm uninstall"
            );
        }
        let binding = cluster.get(BINDING).await?;
        let bound = binding.as_ref().and_then(|it| it["subjects"][0]["namespace"].as_str());
        let home = Self::new(
            registration.as_ref().and_then(installation::namespace_of).or(bound).or(asked).unwrap_or(DEFAULT_NAMESPACE),
        );
        let Some(config_map) = cluster.get(&home.path()).await? else {
            ensure!(
                registration.is_none(),
                "sidekey was installed by other means, and was left alone; use those to change or remove it"
            );
            return Ok(None);
        };
        let text = config_map["data"]["record.json"].as_str().unwrap_or_default();
        let record: Self = serde_json::from_str(text).with_context(|| format!("cannot read the ConfigMap {NAME}"))?;
        ensure!(record.format == FORMAT, "a newer sidekey, {}, made this installation; use that one", record.version);
        Ok(Some(Self { namespace: home.namespace, ..record }))
    }

    pub fn path(&self) -> String {
        format!("{}/{NAME}", core_path(&self.namespace, "configmaps"))
    }

    pub async fn save(&self, cluster: &Cluster) -> Result<()> {
        let metadata = json!({ "name": NAME, "labels": { "app.kubernetes.io/name": installation::NAME } });
        let object = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "record.json": format!("{:#}", json!(self)) } });
        cluster.apply(&self.path(), MANAGER, &object).await.map(drop).context("cannot record the installation")
    }

    pub fn is_newer_than(&self, version: &str) -> bool {
        semver::Version::parse(&self.version).ok() > semver::Version::parse(version).ok()
    }
}
