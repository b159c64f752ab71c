//! Patches the plain YAML so that it equals what the chart renders for the same values. A test holds them equal.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sidekey_injector::Settings;
use sidekey_injector::pod::{self, entries, items};

use crate::installation::SETTINGS_ANNOTATION;
use crate::manifest;

const PLAIN: [&str; 4] = [
    include_str!("../../manifests/plain/sidekey.yaml"),
    include_str!("../../manifests/plain/optional/cert-manager.yaml"),
    include_str!("../../manifests/plain/optional/monitors.yaml"),
    include_str!("../../manifests/plain/optional/network-policy.yaml"),
];

/// What a template's `with` or `if` takes for true.
fn is_set(value: &Value) -> bool {
    ![json!(null), json!(false), json!(""), json!([]), json!({})].contains(value)
}

fn set_or_remove(object: &mut Value, key: &str, value: Value) {
    match object.as_object_mut() {
        Some(object) if is_set(&value) => drop(object.insert(key.into(), value)),
        Some(object) => drop(object.shift_remove(key)),
        None => {}
    }
}

/// In the order to apply them: the registration last, since from then on pods depend on the webhook.
pub fn render(values: &Value, namespace: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in manifest::parse(&PLAIN.join("---\n"))? {
        let mut object = document.value;
        if let Some(own) = object.pointer_mut("/metadata/namespace") {
            *own = namespace.into();
        }
        if is_wanted(&object, values) {
            patch(&mut object, values, namespace)?;
            objects.push(object);
        }
    }
    objects.sort_by_key(|it| (it["kind"] == "MutatingWebhookConfiguration", it["kind"] == "Deployment"));
    Ok(objects)
}

fn is_wanted(object: &Value, values: &Value) -> bool {
    let tls = &values["tls"];
    match (object["kind"].as_str().unwrap_or_default(), pod::name(object)) {
        ("Secret" | "Role" | "RoleBinding", _) => tls["source"] == "self-managed",
        ("Certificate", "sidekey") => tls["source"] == "cert-manager",
        ("Certificate" | "Issuer", _) => tls["source"] == "cert-manager" && !is_set(&tls["issuerRef"]),
        ("PodDisruptionBudget", _) => is_set(&values["podDisruptionBudget"]["enabled"]),
        ("NetworkPolicy", _) => is_set(&values["networkPolicy"]["enabled"]),
        ("PodMonitor", _) => is_set(&values["monitoring"]["podMonitor"]),
        ("ServiceMonitor", _) => is_set(&values["monitoring"]["serviceMonitor"]),
        _ => true,
    }
}

fn patch(object: &mut Value, values: &Value, namespace: &str) -> Result<()> {
    let tls = &values["tls"];
    match object["kind"].as_str().unwrap_or_default() {
        "ServiceAccount" => object["metadata"]["name"] = values["serviceAccount"].clone(),
        "RoleBinding" | "ClusterRoleBinding" => {
            json_patch::merge(
                &mut object["subjects"][0],
                &json!({ "name": values["serviceAccount"], "namespace": namespace }),
            );
        }
        "ClusterRole" if tls["source"] != "self-managed" => {
            object["rules"] = items(&object["rules"]).filter(|rule| rule["apiGroups"][0] == "").cloned().collect();
        }
        "Certificate" if pod::name(object) == "sidekey" => {
            object["spec"]["dnsNames"] = json!([format!("sidekey.{namespace}.svc")]);
            if is_set(&tls["issuerRef"]) {
                object["spec"]["issuerRef"] = tls["issuerRef"].clone();
            }
        }
        "PodDisruptionBudget" => {
            object["spec"]["maxUnavailable"] = values["podDisruptionBudget"]["maxUnavailable"].clone()
        }
        "NetworkPolicy" => {
            let blocks =
                items(&values["networkPolicy"]["apiServerCIDRs"]).map(|cidr| json!({ "ipBlock": { "cidr": cidr } }));
            object["spec"]["ingress"][0]["from"] = blocks.collect();
        }
        "PodMonitor" | "ServiceMonitor" => {
            let all = entries(&values["monitoring"]["labels"]).chain(entries(&object["metadata"]["labels"]));
            object["metadata"]["labels"] = all.map(|(key, value)| (key.clone(), value.clone())).collect();
        }
        "Deployment" => patch_deployment(&mut object["spec"], values)?,
        "MutatingWebhookConfiguration" => patch_registration(object, values, namespace),
        _ => {}
    }
    Ok(())
}

fn patch_deployment(spec: &mut Value, values: &Value) -> Result<()> {
    let tls = &values["tls"];
    for key in ["replicas", "revisionHistoryLimit"] {
        spec[key] = values[key].clone();
    }
    if is_set(&values["hostNetwork"]) {
        spec["strategy"]["rollingUpdate"] = json!({ "maxSurge": 0, "maxUnavailable": 1 });
    }
    let annotations = &mut spec["template"]["metadata"]["annotations"];
    annotations[SETTINGS_ANNOTATION] = manifest::to_yaml(&Settings::part_of(values))?.into();
    set_or_remove(
        annotations,
        "sidekey.dev/client-ca",
        if is_set(&tls["verifyClient"]) { tls["clientCA"].clone() } else { Value::Null },
    );

    let pod = &mut spec["template"]["spec"];
    pod["serviceAccountName"] = values["serviceAccount"].clone();
    set_or_remove(
        pod,
        "imagePullSecrets",
        items(&values["imagePullSecrets"]).map(|name| json!({ "name": name })).collect(),
    );
    for key in ["hostNetwork", "priorityClassName", "nodeSelector", "tolerations", "topologySpreadConstraints"] {
        set_or_remove(pod, key, values[key].clone());
    }
    pod["containers"][0]["image"] = values["image"].clone();
    set_or_remove(&mut pod["containers"][0], "resources", values["resources"].clone());

    let mut arguments = vec![pod["containers"][0]["args"][0].clone()];
    if tls["source"] == "self-managed" {
        arguments.push(format!("--cert-lifetime={}", tls["lifetimeSeconds"]).into());
    } else {
        arguments.extend(["--tls-cert=/etc/sidekey-tls/tls.crt".into(), "--tls-key=/etc/sidekey-tls/tls.key".into()]);
        let secret =
            if tls["source"] == "secret" { tls["secretName"].clone() } else { "sidekey-cert-manager-tls".into() };
        push(&mut pod["volumes"], json!({ "name": "tls", "secret": { "secretName": secret } }));
        push(
            &mut pod["containers"][0]["volumeMounts"],
            json!({ "name": "tls", "mountPath": "/etc/sidekey-tls", "readOnly": true }),
        );
    }
    if is_set(&tls["verifyClient"]) {
        let ca = if is_set(&tls["clientCA"]) {
            "/etc/sidekey/client-ca.crt"
        } else {
            "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
        };
        arguments.push(format!("--client-ca={ca}").into());
        arguments.extend(
            items(&tls["clientNames"]).filter_map(Value::as_str).map(|name| format!("--client-name={name}").into()),
        );
    }
    pod["containers"][0]["args"] = arguments.into();
    Ok(())
}

fn patch_registration(registration: &mut Value, values: &Value, namespace: &str) {
    let tls = &values["tls"];
    let ours = registration["webhooks"][0].clone();
    let mut webhooks: Vec<_> =
        items(&registration["webhooks"]).take(if is_set(&values["azureLabel"]) { 2 } else { 1 }).cloned().collect();
    for (index, rule) in items(&values["tolerationRules"]).enumerate() {
        let mut webhook = ours.clone();
        (webhook["name"], webhook["failurePolicy"]) =
            (format!("tolerations-{index}.sidekey.dev").into(), "Ignore".into());
        let selector = &mut webhook["objectSelector"];
        set_or_remove(selector, "matchLabels", rule["selector"]["matchLabels"].clone());
        selector["matchExpressions"] =
            items(&rule["selector"]["matchExpressions"]).chain(items(&selector["matchExpressions"])).cloned().collect();
        webhooks.push(webhook);
    }
    for webhook in &mut webhooks {
        webhook["clientConfig"]["service"]["namespace"] = namespace.into();
        set_or_remove(webhook, "namespaceSelector", values["namespaceSelector"].clone());
        if tls["source"] == "secret" {
            webhook["clientConfig"]["caBundle"] =
                BASE64_STANDARD.encode(tls["caBundle"].as_str().unwrap_or_default()).into();
        }
    }
    registration["webhooks"] = webhooks.into();
    if tls["source"] == "cert-manager" {
        registration["metadata"]["annotations"] =
            json!({ "cert-manager.io/inject-ca-from": format!("{namespace}/sidekey") });
    }
}

fn push(list: &mut Value, item: Value) {
    *list = items(list).cloned().chain([item]).collect();
}
