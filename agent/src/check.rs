//! `--check`: one exchange with each cloud, for `sidekey check --probe`. It opens no port and prints no credential.

use std::io::{self, Write};

use serde_json::json;

use crate::config::Config;

pub async fn run(config: &Config) -> io::Result<()> {
    let mut verdicts: Vec<_> =
        config.cloud_problems.iter().map(|problem| ("settings", Some(problem.clone()))).collect();
    for cloud in &config.clouds {
        verdicts.push((cloud.name(), cloud.check().await.err().map(|failure| failure.message.clone())));
    }
    for (cloud, error) in &verdicts {
        writeln!(io::stdout(), "{}", json!({ "cloud": cloud, "ok": error.is_none(), "error": error }))?;
    }
    if verdicts.iter().all(|(_, error)| error.is_none()) {
        Ok(())
    } else {
        Err(io::Error::other("a cloud gave no credential"))
    }
}
