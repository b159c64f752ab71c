use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use super::*;

#[test]
fn bad_settings_are_all_reported_and_exit_2() {
    sealed(|| {
        let output = Command::new(binary("sidekey-agent"))
            .args(["--proxy-port=x", "--log-level=loud"])
            .env_clear()
            .output()
            .unwrap();
        let lines: Vec<Value> =
            String::from_utf8(output.stderr).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(output.status.code(), Some(2), "{lines:?}");
        assert_eq!(lines.len(), 3, "{lines:?}");
    });
}

#[test]
fn a_misconfigured_cloud_is_logged_and_the_others_serve() {
    sealed(|| {
        let agent = Launch::default().variable("GCP_WORKLOAD_IDENTITY_PROVIDER", "nonsense").start();
        assert!(agent.log().contains("that cloud is off"));
        agent.aws().expect(200, "AccessKeyId");
    });
}

#[test]
fn the_probe_waits_for_the_listener_and_readiness_ignores_the_provider() {
    sealed(|| {
        let mut probe = Command::new(binary("sidekey-agent"))
            .args(["--probe", "--proxy-port=8000", "--log-level="])
            .env_clear()
            .spawn()
            .unwrap();
        let launch = Launch::default();
        launch.provider.fail("", Fault::Reset);
        assert!(probe.try_wait().unwrap().is_none());
        let _agent = launch.start();
        assert!(probe.wait().unwrap().success());
    });
}

#[test]
fn sigterm_finishes_what_is_in_flight_and_exits_0() {
    sealed(|| {
        let mut agent = Agent::start();
        agent.provider.fail("", Fault::Hang);
        let (_idle, in_flight) = (http::connect(PROXY), agent.begin_azure(VAULT));
        eventually("the exchange is under way", || agent.provider.calls() == 2);
        agent.terminate();
        eventually("the port closes", || TcpStream::connect(PROXY).is_err());
        agent.provider.recover();
        http::receive(in_flight).expect(200, "access_token");
        assert_eq!(agent.process.wait().unwrap().code(), Some(0));
    });
}

#[test]
fn a_caller_that_had_connected_but_not_yet_asked_is_served_after_sigterm() {
    sealed(|| {
        let mut agent = Agent::start();
        let mut caller = http::connect(PROXY);
        // Connections are accepted in order, so the caller's has been accepted once this one is answered.
        agent.azure(VAULT).expect(200, "access_token");
        agent.terminate();
        eventually("the port closes", || TcpStream::connect(PROXY).is_err());

        let request = format!("GET {TOKEN_PATH}?{VAULT} HTTP/1.1\r\nHost: test\r\nMetadata: true\r\n\r\n");
        caller.write_all(request.as_bytes()).unwrap();
        let reply = http::receive(caller).expect(200, "access_token");
        assert_eq!(reply.header("connection"), Some("close"));
        assert_eq!(agent.process.wait().unwrap().code(), Some(0));
    });
}

#[test]
fn callers_that_were_waiting_for_a_full_port_are_served_after_sigterm() {
    sealed(|| {
        // With this limit the port holds 50 connections.
        let mut agent = Launch::default().variable("DESCRIPTORS", "100").start();
        agent.provider.fail("", Fault::Hang);
        let callers: Vec<_> = (0..60).map(|_| agent.begin_azure(VAULT)).collect();
        eventually("the exchange is under way", || agent.provider.calls() == 2);
        agent.terminate();
        eventually("the port closes", || TcpStream::connect(PROXY).is_err());
        agent.provider.recover();
        for caller in callers {
            http::receive(caller).expect(200, "access_token");
        }
        assert_eq!(agent.process.wait().unwrap().code(), Some(0));
    });
}

#[test]
fn a_classic_sidecar_serves_after_sigterm_until_it_is_told_to_quit() {
    sealed(|| {
        let mut agent = Launch::default().flag("--drain-seconds=600").flag("--allow-quit").start();
        agent.terminate();
        eventually("it has seen the signal", || agent.log().contains("asked to stop"));
        agent.assert_still_works();
        agent.get("/quitquitquit", &[]).expect(404, "");
        http::request(ADMIN, "POST /quitquitquit", &[]).expect(404, "");
        http::request(PROXY, "POST /quitquitquit", &[]).expect(200, "stopping");
        assert_eq!(agent.process.wait().unwrap().code(), Some(0));
    });
}

#[test]
fn credentials_are_on_loopback_and_the_admin_port_has_none() {
    sealed(|| {
        let agent = Agent::start();
        agent.azure("resource=api://callers-text").expect(200, "");
        assert!(TcpStream::connect("169.254.169.254:8000").is_err());
        http::request("169.254.169.254:9000", "GET /healthz", &[]).expect(200, "ok");
        http::request(ADMIN, &format!("GET {TOKEN_PATH}?{VAULT}"), &["Metadata: true"]).expect(404, "");
        http::request(PROXY, "POST /quitquitquit", &[]).expect(404, "");
        for text in ["eyJ", "ASIA", "callers-text"] {
            assert!(!agent.metrics().contains(text), "{text}");
        }
        assert!(agent.metric("sidekey_agent_projected_token_expiry_timestamp_seconds{cloud=\"gcp\"}") > 1e9);
    });
}

#[test]
fn quit_stops_only_an_agent_that_allows_it() {
    sealed(|| {
        let quit = || Command::new(binary("sidekey-agent")).arg("--quit").env_clear().output().unwrap();
        let native = Agent::start();
        assert!(String::from_utf8(quit().stderr).unwrap().contains("--allow-quit"));
        native.assert_still_works();
        drop(native);

        let mut classic = Launch::default().flag("--drain-seconds=600").flag("--allow-quit").start();
        assert!(quit().status.success());
        assert_eq!(classic.process.wait().unwrap().code(), Some(0));
    });
}
