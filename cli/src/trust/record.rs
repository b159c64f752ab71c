//! What a trust file last gave a service account, kept in an annotation there. The clouds cannot be searched for a
//! Google binding or an Azure identity that has left the file, so this is how a later run finds one.
//!
//! Whoever may edit the account may edit its record. So a record only says where to look: what is removed there must
//! still name this cluster's issuer and that account, or carry the file's own mark.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use sidekey_injector::cluster::{ApiError, Cluster, core_path, segment};
use sidekey_injector::pod::{self, entries, items};

use super::file::{Account, File};
use crate::note;

/// The file's name follows.
const PREFIX: &str = "trust.sidekey.dev/";

pub struct Recorded {
    pub account: Account,
    pub live: Value,
}

pub fn key(file: &File) -> String {
    format!("{PREFIX}{}", file.name)
}

/// The account's entry in the file, cut down to the places where things were made.
pub fn of(Account { aws, azure, gcp, .. }: &Account) -> String {
    let mut record = json!({});
    let azure = azure.as_ref().map(|it| json!({ "identity": it.identity, "roleAssignments": it.role_assignments }));
    let sections = json!({
        "aws": aws.as_ref().map(|it| json!({ "role": it.role, "region": it.region })),
        "azure": azure,
        "gcp": gcp.as_ref().map(|it| json!({ "provider": it.provider, "serviceAccount": it.service_account })),
    });
    // A merge leaves the nulls out.
    json_patch::merge(&mut record, &sections);
    record.to_string()
}

/// `None` unless it passes the checks of a trust file, since its text goes into URLs.
fn parse(live: &Value, record: &Value) -> Option<Account> {
    let mut entry: Value = serde_json::from_str(record.as_str()?).ok()?;
    json_patch::merge(&mut entry, &json!({ "name": pod::name(live), "namespace": live["metadata"]["namespace"] }));
    serde_json::from_value(entry).ok().filter(Account::is_sound)
}

/// Two files that speak for one account in one cloud would undo each other.
pub fn refuse_rival(file: &File, account: &Account, live: &Value) -> Result<()> {
    for (key, record) in entries(&live["metadata"]["annotations"]) {
        let rival = key.strip_prefix(PREFIX).filter(|name| *name != file.name);
        let Some((rival, theirs)) = rival.and_then(|name| Some((name, parse(live, record)?))) else { continue };
        if let Some(cloud) = account.clouds().find(|cloud| theirs.clouds().any(|it| it == *cloud)) {
            bail!(
                "the {} has its {cloud} identity from the trust file named {rival}; take it out there and apply that \
                 first, or if that file is lost, remove the account's annotation {key}",
                account.title()
            );
        }
    }
    Ok(())
}

/// Every service account that this file was applied to.
pub async fn read_all(cluster: &Cluster, file: &File) -> Result<Vec<Recorded>> {
    let (key, mut marked) = (key(file), Vec::new());
    match list_marked(cluster, "/api/v1/serviceaccounts", &key).await {
        Err(ApiError { status: 403, .. }) => {
            note!(
                "note: you may not list every service account, so only this file's namespaces are searched for ones that have left it"
            );
            for namespace in file.service_accounts.iter().map(|it| &it.namespace).collect::<BTreeSet<_>>() {
                marked.extend(list_marked(cluster, &core_path(namespace, "serviceaccounts"), &key).await?);
            }
        }
        all => marked = all.context("cannot list the service accounts")?,
    }
    let read = |live: Value| {
        let account = parse(&live, &live["metadata"]["annotations"][&key]);
        if account.is_none() {
            let (namespace, name) = (live["metadata"]["namespace"].as_str().unwrap_or_default(), pod::name(&live));
            note!(
                "warning: {key} on the service account {namespace}/{name} is not a record that sidekey wrote, and is passed over"
            );
        }
        Some(Recorded { account: account?, live })
    };
    Ok(marked.into_iter().filter_map(read).collect())
}

async fn list_marked(cluster: &Cluster, path: &str, key: &str) -> Result<Vec<Value>, ApiError> {
    let (mut marked, mut next) = (Vec::new(), String::new());
    loop {
        let page = cluster.get(&format!("{path}?limit=500&continue={}", segment(&next))).await?.unwrap_or_default();
        marked.extend(items(&page["items"]).filter(|it| !it["metadata"]["annotations"][key].is_null()).cloned());
        match page["metadata"]["continue"].as_str() {
            None | Some("") => return Ok(marked),
            Some(token) => next = token.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(record: &str) -> Option<Account> {
        parse(&json!({"metadata": {"name": "app", "namespace": "team"}}), &record.into())
    }

    #[test]
    fn the_stored_form_is_read_and_written() {
        let stored = concat!(
            r#"{"aws":{"role":"app"},"azure":{"identity":"/subscriptions/s/resourceGroups/g/providers/"#,
            r#"Microsoft.ManagedIdentity/userAssignedIdentities/app","roleAssignments":[{"role":"Reader","#,
            r#""scope":"/subscriptions/t"}]},"gcp":{"provider":"projects/1/locations/global/workloadIdentityPools/"#,
            r#"pool/providers/cluster","serviceAccount":"app@shop.iam.gserviceaccount.com"}}"#
        );
        assert_eq!(of(&parsed(stored).unwrap()), stored);
    }

    #[test]
    fn an_edited_record_cannot_name_another_account_or_path() {
        let renamed = parsed(r#"{"name":"admin","namespace":"other","aws":{"role":"app"}}"#).unwrap();
        assert_eq!(renamed.subject(), "system:serviceaccount:team:app");
        for record in
            [r#"{"azure":{"identity":"/subscriptions/../x"}}"#, r#"{"aws":{"role":"a","region":"x.test/"}}"#, "[]", "{"]
        {
            assert!(parsed(record).is_none(), "{record}");
        }
    }
}
