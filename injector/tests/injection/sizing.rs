use super::*;

/// Written as `cpu request/limit memory request/limit`, with `-` for a value left out.
fn resources(text: &str) -> Value {
    let mut resources = json!({});
    for (resource, pair) in ["cpu", "memory"].into_iter().zip(text.split_whitespace()) {
        for (side, value) in ["requests", "limits"].into_iter().zip(pair.split('/')).filter(|(_, value)| *value != "-")
        {
            resources[side][resource] = value.into();
        }
    }
    resources
}

fn app(text: &str) -> Case {
    case().app(json!({"resources": resources(text)}))
}

impl Case {
    fn limits(mut self, kind: &str, mut entry: Value) -> Self {
        entry["type"] = kind.into();
        self.facts.limit_ranges.push(json!({"metadata": {"name": "range"}, "spec": {"limits": [entry]}}));
        self
    }

    fn quota(mut self, spec: Value, used: Value) -> Self {
        self.facts.quotas.push(json!({"metadata": {"name": "quota"}, "spec": spec, "status": {"used": used}}));
        self
    }

    fn budget(self, text: &str) -> Self {
        self.spec(json!({"resources": resources(text)}))
    }

    #[track_caller]
    fn sized(&self, expected: &str) -> Injected {
        let injected = self.injected();
        assert_eq!(injected.agent()["resources"], resources(expected));
        injected
    }
}

#[test]
fn values_merge_field_by_field_and_init_follows_the_proxy() {
    case().sized("5m/100m 8Mi/32Mi");
    let case = case()
        .annotated(json!({"proxy-cpu-request": "0.02", "init-memory-limit": "20Mi"}))
        .account(json!({"proxy-cpu-request": "30m", "proxy-cpu-limit": "none"}))
        .namespace(json!({"proxy-memory-request": "10Mi", "proxy-cpu-limit": "1"}))
        .installed(json!({"defaults": {"proxy-memory-request": "9Mi", "proxy-memory-limit": "48Mi"}}));
    assert_eq!(case.sized("20m/- 10Mi/48Mi").container("sidekey-init")["resources"], resources("20m/- 10Mi/20Mi"));
}

#[test]
fn a_default_follows_an_explicit_value_that_crosses_it() {
    let injected =
        case().annotated(json!({"proxy-cpu-request": "250m", "proxy-memory-limit": "6Mi"})).sized("250m/250m 6Mi/6Mi");
    assert_eq!(injected.warned("under 16Mi").container("sidekey-init")["resources"], resources("250m/250m 6Mi/6Mi"));
    let status = injected.pod["metadata"]["annotations"]["sidekey.dev/status"].as_str().unwrap();
    assert!(
        status.contains(r#""proxy-cpu-limit":"from 100m by sidekey.dev/proxy-cpu-request on the pod""#),
        "{status}"
    );
    let crossed = case().annotated(json!({"proxy-cpu-request": "250m"})).account(json!({"proxy-cpu-limit": "200m"}));
    crossed.refused(&["proxy-cpu-request on the pod", "proxy-cpu-limit on the service account"]);
    case().namespace(json!({"proxy-memory-limit": "8Mi"})).sized("5m/100m 8Mi/16Mi");
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    for guaranteed in ["1/1 1Gi/1Gi", "-/1000m -/1Gi"] {
        app(guaranteed).sized("100m/100m 32Mi/32Mi");
    }
    app("-/1 -/1Gi").annotated(json!({"proxy-cpu-request": "20m"})).sized("20m/20m 32Mi/32Mi").warned("under 50m");
    app("-/1 -/1Gi").namespace(json!({"proxy-cpu-limit": "none"})).sized("100m/100m 32Mi/32Mi");
    app("-/1 -/1Gi").annotated(json!({"proxy-cpu-limit": "none"})).refused(&["Guaranteed", "proxy-cpu-limit"]);
    app("-/1 -/1Gi")
        .annotated(json!({"proxy-cpu-request": "10m", "proxy-cpu-limit": "1"}))
        .refused(&["Guaranteed", "proxy-cpu-request"]);
    case().limits("Container", json!({"max": {"cpu": "500m", "memory": "1Gi"}})).sized("100m/100m 32Mi/32Mi");
}

#[test]
fn defaults_fit_every_container_limit_range() {
    let range = |entry: Value| app("50m/50m 20Mi/24Mi").limits("Container", entry);
    range(json!({"min": {"cpu": "10m"}}))
        .limits("Container", json!({"max": {"memory": "24Mi"}}))
        .sized("10m/100m 8Mi/24Mi");
    range(json!({"maxLimitRequestRatio": {"cpu": 4, "memory": "3"}})).sized("25m/100m 11184811/32Mi");
    range(json!({"maxLimitRequestRatio": {"cpu": "1.1"}}))
        .annotated(json!({"proxy-cpu-limit": "110m"}))
        .sized("101m/110m 8Mi/32Mi");
    range(json!({"maxLimitRequestRatio": {"cpu": 4}}))
        .annotated(json!({"proxy-cpu-request": "20m"}))
        .sized("20m/80m 8Mi/32Mi");
    range(json!({"default": {"cpu": "400m"}, "maxLimitRequestRatio": {"cpu": 4}}))
        .annotated(json!({"proxy-cpu-limit": "none"}))
        .sized("100m/400m 8Mi/32Mi");
    range(json!({"max": {"cpu": "60m"}}))
        .annotated(json!({"proxy-cpu-limit": "1"}))
        .refused(&["LimitRange range (Container max 60m)", "proxy-cpu-limit"]);
    range(json!({"max": {"memory": "12Mi"}})).refused(&["floor of 16Mi", "LimitRange range"]);
    let storage = range(json!({"default": {"ephemeral-storage": "1Gi"}})).injected();
    assert_eq!(storage.agent()["resources"]["limits"]["ephemeral-storage"], "64Mi");
}

#[test]
fn a_limit_range_cannot_hand_our_containers_a_gpu() {
    let amounts = |case: Case, resource: &str| {
        let injected = case.injected();
        let [init, agent] = ["sidekey-init", "sidekey-agent"].map(|name| {
            json!(["requests", "limits"].map(|side| &injected.container(name)["resources"][side][resource]))
        });
        assert_eq!(init, agent);
        agent
    };
    let gpus = || case().limits("Container", json!({"max": {"example.com/gpu": 1}}));
    assert_eq!(amounts(gpus(), "example.com/gpu"), json!(["0", "0"]));
    let ratio = gpus().limits("Container", json!({"maxLimitRequestRatio": {"example.com/gpu": 1}}));
    assert_eq!(amounts(ratio, "example.com/gpu"), json!([null, null]));
    let pages = case()
        .limits("Container", json!({"default": {"hugepages-2Mi": "1Gi"}, "min": {"hugepages-2Mi": "2Mi"}}))
        .limits("Container", json!({"min": {"hugepages-2Mi": "4Mi"}}));
    assert_eq!(amounts(pages, "hugepages-2Mi"), json!(["4Mi", "4Mi"]));
}

#[test]
fn defaults_fit_the_room_in_a_pod_limit_range() {
    let range = |entry: Value| app("50m/100m 32Mi/64Mi").limits("Pod", entry);
    range(json!({"max": {"cpu": "120m", "memory": "84Mi"}})).sized("5m/20m 8Mi/20Mi");
    range(json!({"max": {"cpu": "100m", "memory": "70Mi"}})).sized("5m/- 8Mi/-");
    range(json!({"max": {"cpu": "100m"}}))
        .limits("Container", json!({"default": {"cpu": "50m"}}))
        .sized("0/0 8Mi/32Mi");
    range(json!({"max": {"cpu": "100m"}}))
        .limits("Container", json!({"default": {"cpu": "50m"}}))
        .annotated(json!({"proxy-cpu-request": "none"}))
        .sized("-/0 8Mi/32Mi");
    range(json!({"maxLimitRequestRatio": {"cpu": 2}})).sized("50m/100m 8Mi/32Mi");
    app("300m/-").limits("Pod", json!({"min": {"cpu": "200m"}})).sized("5m/200m 8Mi/32Mi");
    // A classic sidecar does not run beside the init container, and so fits under its peak.
    let init = range(json!({"max": {"cpu": "500m"}}))
        .spec(json!({"initContainers": [{"name": "big", "resources": resources("1m/490m")}]}));
    init.sized("5m/10m 8Mi/32Mi");
    init.annotated(json!({"native-sidecar": "false"})).sized("5m/100m 8Mi/32Mi");
}

#[test]
fn a_pod_level_budget_is_shared() {
    app("100m/- 64Mi/-").budget("100m/80m 64Mi/1Gi").sized("0/80m 0/32Mi");
    // Unpinned, the pod-level request would default to our 0, and the pod would lose its class.
    assert_eq!(case().budget("-/1 -/1Gi").injected().pod["spec"]["resources"], resources("1/1 1Gi/1Gi"));
    let raised =
        app("100m/-").budget("-/1").limits("Container", json!({"min": {"cpu": "10m"}})).sized("10m/100m 0/32Mi");
    assert_eq!(raised.warned("raised from 100m to 110m").pod["spec"]["resources"]["requests"]["cpu"], "110m");
    app("1/-")
        .budget("1/1")
        .limits("Container", json!({"min": {"cpu": "10m"}}))
        .refused(&["pod-level limit", "LimitRange"]);
}

#[test]
fn best_effort_stays_so_only_for_a_quota_scoped_on_it() {
    let scoped = |scope: &str| case().quota(json!({"scopes": [scope], "hard": {"pods": 9}}), json!({}));
    scoped("BestEffort").sized("");
    scoped("BestEffort").annotated(json!({"proxy-cpu-request": "0"})).sized("0/-");
    scoped("NotBestEffort").sized("");
    scoped("NotTerminating").sized("5m/100m 8Mi/32Mi");
    let zeros = app("0/0 0/0").quota(json!({"hard": {"limits.memory": "4Mi"}}), json!({}));
    zeros.sized("5m/100m 8Mi/32Mi").warned("has 4Mi of limits.memory left");
    let demanding = case().quota(json!({"scopes": ["NotBestEffort"], "hard": {"limits.cpu": 9}}), json!({}));
    demanding.annotated(json!({"proxy-cpu-request": "10m"})).refused(&[
        "proxy-cpu-request",
        "ResourceQuota quota",
        "\"app\"",
    ]);
}

#[test]
fn a_quota_gets_the_keys_that_it_demands_within_the_room_that_it_has() {
    let quota = |used: Value| {
        app("50m/100m 32Mi/64Mi")
            .quota(json!({"hard": {"limits.cpu": 1, "memory": "1Gi", "limits.memory": "1Gi"}}), used)
    };
    quota(json!({})).installed(json!({"defaults": {"proxy-cpu-limit": "none"}})).sized("5m/100m 8Mi/32Mi");
    quota(json!({})).annotated(json!({"proxy-cpu-limit": "none"})).refused(&["ResourceQuota quota (limits.cpu)"]);
    quota(json!({"memory": "990Mi", "limits.memory": "940Mi"})).sized("5m/100m 2Mi/20Mi");
    quota(json!({"limits.memory": "950Mi"}))
        .sized("5m/100m 8Mi/32Mi")
        .warned("has 74Mi of limits.memory left, and the pod needs 96Mi");
}

#[test]
fn a_limit_that_would_become_the_request_gives_way_to_a_full_quota() {
    let full = |hard: Value| {
        app("125m/500m")
            .annotated(json!({"proxy-cpu-request": "none"}))
            .limits("Container", json!({"max": {"cpu": "900m"}}))
            .quota(json!({"hard": hard}), json!({"requests.cpu": "125m"}))
    };
    let fitted = full(json!({"requests.cpu": "250m"})).injected();
    assert_eq!(fitted.agent()["resources"]["limits"]["cpu"], "0");
    assert!(fitted.agent()["resources"]["requests"]["cpu"].is_null() && fitted.warnings.is_empty());
    let counted = full(json!({"requests.cpu": "250m", "limits.cpu": "9"})).injected();
    assert_eq!(counted.warned("has 125m of requests.cpu left").agent()["resources"]["limits"]["cpu"], "100m");
}

#[test]
fn azures_own_proxy_gets_resources_and_no_second_sidecar() {
    let spec = json!({"initContainers": [{"name": "azwi-proxy-init", "resources": resources("1m/-")}], "containers": [{"name": "azwi-proxy"}, {"name": "app"}]});
    let injected = case().spec(spec).injected();
    assert_eq!(injected.names(), ["azwi-proxy-init", "azwi-proxy", "app"]);
    assert_eq!(injected.container("azwi-proxy")["resources"], resources("5m/100m 16Mi/64Mi"));
    assert_eq!(injected.container("azwi-proxy-init")["resources"], resources("1m/-"));
}
