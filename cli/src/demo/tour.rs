//! The demo's own requests, and its one screen. Every figure on it is read from the running agent.

use std::time::Instant;

use anyhow::{Result, ensure};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use sidekey_injector::pod::{entries, items};

use super::pod::DemoPod;
use crate::inject::sizes;
use crate::output::print;

pub async fn give(pod: &DemoPod) -> Result<()> {
    let mut screen = vec!["1. A pod asks for sidekey, and sizes it by annotation".to_owned()];
    let asked = ["labels", "annotations"].into_iter().flat_map(|section| entries(&pod.injected["metadata"][section]));
    screen.extend(asked.filter(|(key, _)| !key.ends_with("status")).map(|(key, value)| format!("     {key}: {value}")));
    for container in items(&pod.injected["spec"]["initContainers"]) {
        screen.push(format!("   + {:14} {}", text(&container["name"]), sizes(&container["resources"])));
    }
    screen.push(match &pod.redirect {
        Some(said) => format!(
            "\n2. In a private network with no uplink, the real sidekey-init and sidekey-agent start\n   {said}"
        ),
        None => format!("\n2. The real sidekey-agent starts on {}", pod.metadata_address),
    });

    let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
    let url = |path: &str| format!("http://{}/{path}", pod.metadata_address);
    let azure = url("metadata/identity/oauth2/token?resource=https://vault.azure.net");
    screen.push(format!("\n3. The app asks for an Azure token, twice\n   GET {azure}"));
    for _ in 0..2 {
        let (before, started) = (exchanges(pod, "azure"), Instant::now());
        let token = json(client.get(&azure).header("Metadata", "true")).await?;
        let how = if exchanges(pod, "azure") > before {
            "exchange: the stand-in Entra verified the pod's token"
        } else {
            "cache hit"
        };
        let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
        screen.push(format!(
            "   {milliseconds:5.1} ms  token {}, expires_in {}  {how}",
            ending(&token["access_token"]),
            text(&token["expires_in"])
        ));
    }

    let session =
        body(client.put(url("latest/api/token")).header("X-aws-ec2-metadata-token-ttl-seconds", "60")).await?;
    let aws = json(
        client.get(url("latest/meta-data/iam/security-credentials/demo")).header("X-aws-ec2-metadata-token", session),
    )
    .await?;
    let google = client.get(url("computeMetadata/v1/instance/service-accounts/default/token"));
    let google = json(google.header("Metadata-Flavor", "Google")).await?;
    screen.push("\n4. The same agent serves the other two clouds".into());
    screen.push(format!("   AWS     key {}, until {}", ending(&aws["AccessKeyId"]), text(&aws["Expiration"])));
    screen.push(format!("   Google  token {}, expires_in {}", ending(&google["access_token"]), google["expires_in"]));

    screen.push(format!("\n5. Prometheus would read this on port {}", pod.admin_port));
    let metrics = body(client.get(format!("http://127.0.0.1:{}/metrics", pod.admin_port))).await?;
    let shown = |line: &&str| {
        line.starts_with("sidekey_agent_exchanges_total") || line.contains("lookups_total{cloud=\"azure\"")
    };
    screen.extend(metrics.lines().filter(shown).map(|line| format!("   {line}")));
    screen.push("\nRun your own program there: sidekey demo -- COMMAND\n".into());
    print(&screen.join("\n"))
}

fn exchanges(pod: &DemoPod, cloud: &str) -> usize {
    pod.clouds.exchanges().iter().filter(|exchange| exchange.cloud == cloud).count()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Enough to see that two tokens are the same.
fn ending(token: &Value) -> String {
    format!("...{}", text(token).get(text(token).len().saturating_sub(6)..).unwrap_or_default())
}

async fn body(request: RequestBuilder) -> Result<String> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "the agent answered {status}: {body}");
    Ok(body)
}

async fn json(request: RequestBuilder) -> Result<Value> {
    Ok(serde_json::from_str(&body(request).await?)?)
}
