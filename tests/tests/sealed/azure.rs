use sidekey_standin::AZURE_IDENTITIES;

use super::*;

fn client_of(reply: http::Reply) -> Value {
    claims(&reply.expect(200, "").json()["access_token"])["appid"].clone()
}

#[test]
fn a_token_has_the_real_services_shape_and_is_cached() {
    sealed(|| {
        let agent = Agent::start();
        let query = "api-version=2018-02-01&resource=https%3A%2F%2Fdatabase.windows.net%2F";
        let first = agent.azure(query).expect(200, r#""resource":"https://database.windows.net/""#).json();
        assert!(first.as_object().unwrap().values().all(Value::is_string));
        assert_eq!(first["client_id"], AZURE_IDENTITIES[0].client_id);
        assert_eq!(agent.provider.clouds.exchanges().last().unwrap().asked, "https://database.windows.net//.default");
        eventually("expires_in counts down", || agent.azure(query).json()["expires_in"] != first["expires_in"]);
        assert_eq!(agent.azure(query).json()["access_token"], first["access_token"]);
        assert_eq!(agent.metric("sidekey_agent_exchanges_total{cloud=\"azure\""), 1.0);
    });
}

#[test]
fn any_spelling_of_the_path_is_served() {
    sealed(|| {
        let agent = Agent::start();
        for path in [
            "/Metadata/Identity/OAuth2/Token",
            "//metadata//identity/oauth2/token/",
            "/metadata/%69dentity/./oauth2/token",
        ] {
            agent.get(&format!("{path}?{VAULT}&xms_cc=cp1&x=1&x=2"), &["metadata: True"]).expect(200, "access_token");
        }
    });
}

#[test]
fn probes_and_forged_requests_are_refused_without_an_exchange() {
    sealed(|| {
        let agent = Agent::start();
        let (target, calls) = (format!("{TOKEN_PATH}?{VAULT}"), agent.provider.calls());
        assert_eq!(agent.get(&target, &[]).expect(400, "Required metadata header").json()["error"], "invalid_request");
        agent.get(&target, &["Metadata: false"]).expect(400, "Required metadata header");
        agent.get(&target, &["Metadata: true", "X-Forwarded-For: 192.0.2.1"]).expect(400, "X-Forwarded-For");
        http::request(PROXY, &format!("POST {target}"), &["Metadata: true"]).expect(405, "GET");
        agent.get("/metadata/identity/getplatformmetadata?cred-api-version=2.0", &[]).expect(404, "not_found");
        for query in ["", "resource=", "resource=a&resource=b", "resource=a+b", "resource=a&client_id=x&object_id=y"] {
            agent.azure(query).expect(400, "invalid_request");
        }
        assert_eq!(agent.provider.calls(), calls);
    });
}

#[test]
fn a_cached_token_is_guarded_as_the_first_one_is() {
    sealed(|| {
        let agent = Agent::start();
        agent.azure(VAULT).expect(200, "access_token");
        let (imds, app_service) = (format!("{TOKEN_PATH}?{VAULT}"), format!("/msi/token?{VAULT}"));
        let secret = format!("X-IDENTITY-HEADER: {SECRET}");
        for (method, target, headers, status) in [
            ("GET", &imds, &[][..], 400),
            ("GET", &imds, &["Metadata: false"], 400),
            ("GET", &imds, &["Metadata: true", "X-FORWARDED-FOR: 192.0.2.1"], 400),
            ("GET", &imds, &["Metadata: true", "X-aws-ec2-metadata-token: forged"], 401),
            ("POST", &imds, &["Metadata: true"], 405),
            ("GET", &app_service, &["X-IDENTITY-HEADER: wrong"], 401),
            ("GET", &app_service, &[&secret, "X-Forwarded-For: 192.0.2.1"], 400),
        ] {
            let reply = http::request(PROXY, &format!("{method} {target}"), headers).expect(status, "");
            assert!(!reply.body.contains("eyJ"), "{reply:?}");
        }
    });
}

#[test]
fn a_cached_token_has_the_first_ones_headers_and_is_counted() {
    sealed(|| {
        let agent = Agent::start();
        let secret = format!("X-IDENTITY-HEADER: {SECRET}");
        let head_without_date = || {
            let reply = agent.get(&format!("/msi/token?{VAULT}"), &[&secret]).expect(200, "access_token");
            reply.head.replace(reply.header("date").unwrap(), "")
        };
        let first = head_without_date();
        for cached in [1.0, 2.0] {
            assert_eq!(head_without_date(), first);
            assert_eq!(agent.metric(r#"sidekey_agent_cache_lookups_total{cloud="azure",result="hit"}"#), cached);
            assert_eq!(agent.metric(r#"sidekey_agent_cache_lookups_total{cloud="azure",result="miss"}"#), 1.0);
            for series in [
                r#"sidekey_agent_requests_total{result="ok",route="azure_app_service"}"#,
                r#"sidekey_agent_request_duration_seconds_count{route="azure_app_service"}"#,
            ] {
                assert_eq!(agent.metric(series), cached + 1.0, "{series}");
            }
        }
    });
}

#[test]
fn the_header_can_be_made_optional() {
    sealed(|| {
        let agent = Launch::default().flag("--require-metadata-header=false").start();
        agent.get(&format!("{TOKEN_PATH}?{VAULT}"), &[]).expect(200, "access_token");
        agent.get(&format!("{TOKEN_PATH}?{VAULT}"), &["X-Forwarded-For: 192.0.2.1"]).expect(400, "X-Forwarded-For");
    });
}

#[test]
fn each_refusal_of_the_assertion_is_explained() {
    sealed(|| {
        let agent = Agent::start();
        let good = json!({"iss": "https://issuer.test", "sub": "system:serviceaccount:team:app", "aud": ["api://AzureADTokenExchange"]});
        let with = |claim: &str, value: &str| {
            let mut claims = good.clone();
            claims[claim] = value.into();
            jwt::sign(claims, 600)
        };
        let forged = format!("{}.AAAA", jwt::sign(good.clone(), 600).rsplit_once('.').unwrap().0);
        for (token, status, code, words) in [
            (with("iss", "https://issuer.test/"), 400, 700211, r#"issuer "https://issuer.test/""#),
            (with("aud", "other"), 400, 700212, r#"audience "other""#),
            (with("sub", "system:serviceaccount:team:App"), 400, 700213, r#"subject "system:serviceaccount:team:App""#),
            (forged, 400, 700027, "signing keys"),
            (jwt::sign(good.clone(), -1), 503, 700024, "clock"),
        ] {
            std::fs::write(agent.file("AZURE_FEDERATED_TOKEN_FILE"), token).unwrap();
            let body = agent.azure(&format!("resource=api://{code}")).expect(status, &format!("AADSTS{code}")).json();
            assert!(body["error_description"].as_str().unwrap().contains(words), "{body}");
        }
    });
}

#[test]
fn selectors_give_the_named_identity_or_none() {
    sealed(|| {
        let [first, second] = &AZURE_IDENTITIES;
        let agent = Launch::default().flag(&format!("--identity=mapped={}", second.client_id)).start();
        let ask = |selector: &str| agent.azure(&format!("{VAULT}&{selector}"));
        for (selector, expected) in [
            ("client_id=".to_owned(), first),
            (format!("client_id={}", second.client_id), second),
            (format!("object_id={}", first.object_id.to_uppercase()), first),
            (format!("principal_id={}", first.client_id), first),
            (format!("msi_res_id={}", first.resource_id.unwrap().to_lowercase()), first),
            ("object_id=mapped".to_owned(), second),
        ] {
            assert_eq!(client_of(ask(&selector)), expected.client_id, "{selector}");
        }
        for selector in
            [&format!("object_id={}", second.object_id), "mi_res_id=/subscriptions/other", "client_id=unknown"]
        {
            assert!(!ask(selector).expect(400, "Identity not found").body.contains("eyJ"));
        }
        assert_eq!(agent.log().matches("identity_not_found").count(), 1);
    });
}

#[test]
fn a_selector_that_cannot_be_judged_gets_the_default_and_a_warning() {
    sealed(|| {
        let application = AZURE_IDENTITIES[1].client_id;
        let agent = Launch::default().variable("AZURE_CLIENT_ID", application).start();
        assert_eq!(client_of(agent.azure(&format!("{VAULT}&mi_res_id=/subscriptions/any"))), application);
        assert!(agent.log().contains("cannot tell which identity"));
    });
}

#[test]
fn app_service_speaks_both_versions_and_terraforms() {
    sealed(|| {
        let (agent, second) = (Agent::start(), AZURE_IDENTITIES[1].client_id);
        let ask = |rest: &str, header: &str| agent.get(&format!("/msi/token{rest}&{VAULT}"), &[header]);
        assert_eq!(
            client_of(ask(
                &format!("?api-version=2019-08-01&client_id={second}"),
                &format!("X-IDENTITY-HEADER: {SECRET}")
            )),
            second
        );
        assert_eq!(
            client_of(ask(&format!("/?api-version=2017-09-01&clientid={second}"), &format!("secret: {SECRET}"))),
            second
        );
        ask("?api-version=2019-08-01", "Metadata: true").expect(200, "expires_in");
        for header in ["X-IDENTITY-HEADER: wrong", "secret: pod-uid-and-more", "Accept: */*"] {
            let body = ask("?api-version=2019-08-01", header).expect(401, "IDENTITY_HEADER").json();
            assert_eq!(body["statusCode"], 401);
            assert!(body["message"].is_string());
            assert!(body["correlationId"].is_string());
        }
    });
}

#[test]
fn app_service_is_off_without_its_variable() {
    sealed(|| {
        let agent = Launch::default().variable("IDENTITY_HEADER", "").start();
        agent.get(&format!("/msi/token?{VAULT}"), &["Metadata: true"]).expect(404, "");
    });
}

#[test]
fn a_rejected_token_is_replaced_once() {
    sealed(|| {
        let agent = Agent::start();
        let reject = |token: &Value| {
            let hash = ring::digest::digest(&ring::digest::SHA256, token.as_str().unwrap().as_bytes());
            let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
            agent.azure(&format!("{VAULT}&token_sha256_to_refresh={hex}")).json()["access_token"].clone()
        };
        let first = agent.azure(VAULT).json()["access_token"].clone();
        assert_eq!(reject(&json!("another token")), first);
        let second = reject(&first);
        assert_ne!(second, first);
        assert_eq!(reject(&second), second);
    });
}

#[test]
fn prefetch_gets_the_token_before_the_app_asks() {
    sealed(|| {
        let agent = Launch::default().flag("--prefetch=https://vault.azure.net").start();
        eventually("it is fetched", || agent.metric("sidekey_agent_token_expiry_seconds{cloud=\"azure\"}") > 3500.0);
        agent.azure(VAULT).expect(200, "access_token");
        assert_eq!(agent.metric("sidekey_agent_cache_lookups_total{cloud=\"azure\",result=\"miss\"}"), 0.0);
    });
}

#[test]
fn a_pod_without_azure_is_told_so_in_the_words_that_clients_do_not_retry() {
    sealed(|| {
        let agent = Launch::default().without(CloudKind::Azure).start();
        assert_eq!(agent.azure(VAULT).expect(400, "Identity not found").json()["error"], "invalid_request");
    });
}
