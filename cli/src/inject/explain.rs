//! The tables of `sidekey inject --explain`.

use sidekey_injector::sizing::Report;

use crate::output::table;

pub fn tables(report: &Report) -> String {
    let mut values = vec![["CONTAINER", "SETTING", "VALUE", "FROM", "MOVED"].map(String::from)];
    for row in &report.rows {
        let value = row.value.clone().unwrap_or("none".into());
        values.push([
            row.container.into(),
            row.key.clone(),
            value,
            row.origin.to_string(),
            row.moved().unwrap_or_default(),
        ]);
    }
    let mut costs = vec![["POD COSTS", "WITHOUT", "WITH SIDEKEY", "QUOTA"].map(String::from)];
    for cost in &report.costs {
        let quotas = cost.quotas.iter().map(|it| {
            let room = if it.room(0, 0) == u64::MAX { "any number".into() } else { it.room(0, 0).to_string() };
            format!("{}: {} of {} used, room for {room}", it.name, it.used, it.hard)
        });
        costs.push([cost.key.clone(), cost.before.clone(), cost.after.clone(), quotas.collect::<Vec<_>>().join("; ")]);
    }
    format!("{}\n{}", table(&values), table(&costs))
}

/// One container's `resources` on a line.
pub fn sizes(resources: &serde_json::Value) -> String {
    let amount = |side: &str, resource: &str| resources[side][resource].as_str().unwrap_or("none").to_owned();
    ["cpu", "memory"].map(|it| format!("{it} {} to {}", amount("requests", it), amount("limits", it))).join(", ")
}
