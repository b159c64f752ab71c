//! Plays the kubelet for the example pod: writes its projected tokens, and runs the containers that were injected.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sidekey_injector::clouds::subject;
use sidekey_injector::pod::{container, items};
use sidekey_injector::sidecar::{AGENT, INIT};
use sidekey_injector::{Facts, Settings, inject, keys};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::standin::server::Tls;
use crate::standin::{self, Clouds, Trust, jwt};
use crate::{manifest, sealed};

const ISSUER: &str = "https://issuer.example";

pub struct DemoPod {
    pub injected: Value,
    pub clouds: Arc<Clouds>,
    /// What sidekey-init said, if there is a private network for it to work in.
    pub redirect: Option<String>,
    pub metadata_address: String,
    pub admin_port: u16,
    _agent: Child,
    _files: TempDir,
}

impl DemoPod {
    pub async fn start(private: bool) -> Result<Self> {
        let (agent_program, init_program) = (find(AGENT)?, find(INIT)?);
        let spare = [TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?];
        let (proxy_port, admin_port) =
            if private { (16925, 16926) } else { (spare[0].local_addr()?.port(), spare[1].local_addr()?.port()) };
        let settings = Settings { tenant_id: standin::TENANT.into(), ..Settings::default() };
        let injected = example(&settings)?;

        let trust = Trust {
            issuer: ISSUER.into(),
            keys: jwt::key_set(),
            subjects: vec![subject("demo", "app")],
            azure_audience: settings.azure_audience().into(),
        };
        let (clouds, tls) = (Arc::new(Clouds::new(trust)), Tls::for_names(&["127.0.0.1"])?);
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("https://{}", listener.local_addr()?);
        let files = TempDir::new().context("cannot make a temporary folder")?;
        std::fs::write(files.path().join("ca.crt"), &tls.ca_pem)?;
        let answering = clouds.clone();
        tokio::spawn(tls.serve(listener, move |request| std::future::ready(Some(answering.answer(&request)))));

        let redirect = if private { Some(finish(&mut command(&init_program, &injected, INIT)).await?) } else { None };
        let mut agent = command(&agent_program, &injected, AGENT);
        agent.envs(variables(&injected, files.path())?).env("SSL_CERT_FILE", files.path().join("ca.crt"));
        agent.envs(
            ["AZURE_AUTHORITY_HOST", "AWS_ENDPOINT_URL_STS", "GCP_STS_ENDPOINT", "GCP_IAM_CREDENTIALS_ENDPOINT"]
                .map(|name| (name, &url)),
        );
        // There is no node to forward to, and outside the private network there may be a real one.
        let port = format!("--proxy-port={proxy_port}");
        agent.args([&port, &format!("--admin-port={admin_port}"), "--forward=", "--log-level=warning"]);
        drop(spare);
        let agent = agent.spawn().context("cannot run sidekey-agent")?;
        finish(Command::new(&agent_program).args(["--probe", &port])).await?;

        let metadata_address =
            if private { sealed::METADATA_IP.to_string() } else { format!("127.0.0.1:{proxy_port}") };
        Ok(Self { injected, clouds, redirect, metadata_address, admin_port, _agent: agent, _files: files })
    }
}

fn example(settings: &Settings) -> Result<Value> {
    let mut pod = manifest::parse_one(include_str!("example.yaml"))?;
    let annotations = json!({
        keys::AZURE_CLIENT_ID: standin::AZURE_IDENTITIES[0].client_id,
        keys::AWS_ROLE: standin::AWS_ROLE,
        "sidekey.dev/aws-region": "eu-west-1",
        keys::GCP_PROVIDER: standin::GCP_PROVIDER,
        keys::GCP_ACCOUNT: standin::GCP_ACCOUNT,
    });
    let facts = Facts { service_account: json!({ "metadata": { "annotations": annotations } }), ..Facts::default() };
    let patch = inject(&pod, &facts, settings)?.patch;
    json_patch::patch(&mut pod, &patch)?;
    Ok(pod)
}

/// Beside this program, else on the PATH.
fn find(program: &str) -> Result<PathBuf> {
    let beside = std::env::current_exe()?.parent().map(Path::to_owned);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = beside
        .into_iter()
        .chain(std::env::split_paths(&path))
        .map(|folder| folder.join(program))
        .find(|it| it.is_file());
    found.with_context(|| format!("{program} is neither beside sidekey nor on the PATH; install all three programs"))
}

fn command(program: &Path, pod: &Value, name: &str) -> Command {
    let mut command = Command::new(program);
    let arguments = container(pod, name).into_iter().flat_map(|it| items(&it["args"])).filter_map(Value::as_str);
    command.args(arguments).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).kill_on_drop(true);
    command
}

/// Returns what it logged.
async fn finish(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    let log = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    ensure!(output.status.success(), "{log}");
    Ok(log)
}

/// The agent's variables, with each token's path leading to a file in `folder` that holds such a token.
fn variables(pod: &Value, folder: &Path) -> Result<Vec<(String, String)>> {
    let agent = container(pod, AGENT).context("the example has no agent")?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut variables = Vec::new();
    for entry in items(&agent["env"]) {
        let mut value = text(&entry["value"]);
        let mount = items(&agent["volumeMounts"]).find(|mount| value.starts_with(&text(&mount["mountPath"])));
        if let Some(volume) =
            items(&pod["spec"]["volumes"]).find(|volume| mount.is_some_and(|it| it["name"] == volume["name"]))
        {
            let audience = &volume["projected"]["sources"][0]["serviceAccountToken"]["audience"];
            value = folder.join(text(&volume["name"])).display().to_string();
            std::fs::write(
                &value,
                jwt::sign(json!({ "iss": ISSUER, "sub": subject("demo", "app"), "aud": [audience] }), 86_400),
            )?;
        }
        variables.push((text(&entry["name"]), value));
    }
    Ok(variables)
}
