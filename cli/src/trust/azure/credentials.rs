//! An identity's federated credentials, which are matched by issuer and subject.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::arm::{Arm, CREDENTIALS};
use super::{last_segment, text};
use crate::trust::accounts::Accounts;
use crate::trust::http::found;
use crate::trust::{Plan, fingerprint};

const MOST_CREDENTIALS: usize = 20;

fn credential_name(owner: &str, properties: &Value) -> String {
    format!("sidekey-{owner}-{}", fingerprint(&[text(&properties["issuer"]), text(&properties["subject"])], 16))
}

pub fn collection(identity: &str) -> String {
    format!("{identity}/federatedIdentityCredentials")
}

/// The same file may have been applied to another cluster, whose credentials are not ours to remove.
pub fn is_ours(credential: &Value, accounts: &Accounts<'_>) -> bool {
    let properties = &credential["properties"];
    credential["name"] == credential_name(&accounts.file.name, properties) && properties["issuer"] == accounts.issuer
}

pub fn plan<'a>(
    arm: &'a Arm,
    id: &str,
    accounts: &Accounts<'_>,
    live: &[Value],
    wanted: Vec<Value>,
    plan: &mut Plan<'a>,
) -> Result<()> {
    let (collection, identity, owner) = (collection(id), last_segment(id), &accounts.file.name);
    let is_ours = |credential: &Value| is_ours(credential, accounts);
    let same = |one: &Value, other: &Value| ["issuer", "subject"].iter().all(|field| one[field] == other[field]);

    plan.marked
        .extend(live.iter().filter(|it| is_ours(it)).map(|it| ("azure", text(&it["properties"]["subject"]).into())));

    // Removals come first, to make room.
    let mut count = live.len();
    for stale in live.iter().filter(|it| is_ours(it) && !wanted.iter().any(|wanted| same(wanted, &it["properties"]))) {
        let path = format!("{collection}/{}", text(&stale["name"]));
        let remove = async move { found(arm.call(CREDENTIALS, "DELETE", &path, None).await).map(drop) };
        plan.add(
            format!("- Azure federated credential of {identity} for {}", text(&stale["properties"]["subject"])),
            remove,
        );
        count -= 1;
    }
    for properties in wanted {
        let existing = live.iter().find(|it| same(&properties, &it["properties"]));
        match existing {
            Some(it) if it["properties"]["audiences"] == properties["audiences"] => continue,
            Some(it) if !is_ours(it) => bail!(
                "the credential {} of {identity} has this issuer and subject but the audience {}; change it to {}, or delete it",
                it["name"],
                it["properties"]["audiences"],
                properties["audiences"]
            ),
            Some(_) => {}
            None => count += 1,
        }
        ensure!(
            count <= MOST_CREDENTIALS,
            "{identity} would have over {MOST_CREDENTIALS} federated credentials, which is Azure's limit; remove one, or use a second identity"
        );
        let path = format!("{collection}/{}", credential_name(owner, &properties));
        let step = format!(
            "{} Azure federated credential of {identity}: {properties}",
            if existing.is_some() { '~' } else { '+' }
        );
        plan.add(step, async move {
            arm.call(CREDENTIALS, "PUT", &path, Some(&json!({ "properties": properties }))).await.map(drop)
        });
    }
    Ok(())
}
