//! What the injector writes, the real parsers of the agent and the init binary accept.

use clap::Parser;
use serde_json::{Value, json};
use sidekey::standin::{AWS_ROLE, GCP_ACCOUNT, GCP_PROVIDER, server::Tls};
use sidekey_agent::config::Config;
use sidekey_agent::options::Options;
use sidekey_injector::pod::items;
use sidekey_injector::{Facts, Settings, inject, keys};

fn command_line(command: &Value, arguments: &Value) -> Vec<String> {
    items(command).chain(items(arguments)).map(|it| it.as_str().unwrap().replace("$$", "$")).collect()
}

#[test]
fn every_annotation_becomes_something_that_the_binaries_accept() {
    let ca = Tls::for_names(&["x"]).unwrap().ca_pem;
    let defaults = json!({
        "drain-seconds": 3, "prefetch": "https://a/, api://b", "forward": "/metadata/instance, /latest/", "forward-methods": "get,post",
        "require-metadata-header": "False", "admin-port": 9000, "log-level": "warning", "https-proxy": "http://u:p$@proxy:3128",
        "no-proxy": ".local", "ca-bundle": ca, "azure-identities": "o=c, /subscriptions/x=d", "aws-region": "eu-west-1",
        "aws-audience": "a", "aws-session-duration": 900, "aws-imdsv1": true, "gcp-provider": GCP_PROVIDER, "gcp-project": "p",
    });
    let endpoint = json!({"annotationSuffix": "binding", "audience": "a", "azureKubernetesTokenProxy": "https://p", "azureKubernetesSniName": "s", "azureKubernetesCaData": ca});
    let settings: Settings =
        serde_json::from_value(json!({"tenantId": "t", "defaults": defaults, "customTokenEndpoint": endpoint}))
            .unwrap();
    let account = json!({"metadata": {"annotations": {keys::AZURE_CLIENT_ID: "c", keys::AWS_ROLE: AWS_ROLE, keys::GCP_ACCOUNT: GCP_ACCOUNT}}});

    for (mode, minor, forward) in
        [("redirect", 34, Value::Null), ("env", 34, json!("")), ("redirect", 25, json!("none"))]
    {
        let annotations = json!({"sidekey.dev/mode": mode, "sidekey.dev/forward": forward, "azure.workload.identity/use-binding": "true"});
        let pod = json!({"metadata": {"labels": {keys::INJECT_LABEL: "true"}, "annotations": annotations}, "spec": {"containers": [{"name": "app"}]}});
        let facts = Facts { service_account: account.clone(), kubernetes_minor: Some(minor), ..Facts::default() };
        let mut injected = pod.clone();
        json_patch::patch(&mut injected, &inject(&pod, &facts, &settings).unwrap().patch).unwrap();

        let agent = sidekey_injector::pod::container(&injected, "sidekey-agent").unwrap();
        let variables = items(&agent["env"]).map(|it| {
            (it["name"].as_str().unwrap(), it["value"].as_str().unwrap_or("from-the-pod").replace("$$", "$"))
        });
        let options = Options::from_arguments(command_line(&agent["command"], &agent["args"])).unwrap();
        let config = Config::new(&options, &variables.collect()).unwrap_or_else(|problems| panic!("{problems:?}"));
        assert_eq!(
            (config.clouds.len(), config.admin_port, config.allow_quit),
            (3, Some(9000), minor == 25),
            "{:?}",
            config.cloud_problems
        );

        let hook =
            Options::from_arguments(command_line(&agent["lifecycle"]["postStart"]["exec"]["command"], &Value::Null))
                .unwrap();
        assert!(hook.probe && hook.proxy_port == options.proxy_port);
        let init = sidekey_injector::pod::container(&injected, "sidekey-init");
        let init =
            init.map(|it| sidekey_init::Options::try_parse_from(command_line(&it["command"], &it["args"])).unwrap());
        let expected = (mode == "redirect").then(|| (config.proxy_port, agent["securityContext"]["runAsUser"].clone()));
        assert_eq!(init.map(|it| (it.proxy_port, json!(it.proxy_uid))), expected);
    }
}
