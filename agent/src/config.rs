//! Turns flags and variables into a [`Config`], or into the list of everything that is wrong with them.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use reqwest::Url;
use tracing::Level;

use crate::clouds::{self, Cloud};
use crate::options::Options;
use crate::provider::Transport;
use crate::server::AllowList;

pub struct Config {
    pub proxy_port: u16,
    pub admin_port: Option<u16>,
    pub forward: AllowList,
    pub metadata_address: SocketAddr,
    pub drain: Duration,
    pub allow_quit: bool,
    pub clouds: Vec<Box<dyn Cloud>>,
    /// Why a cloud that was asked for is off, while others serve.
    pub cloud_problems: Vec<String>,
}

impl Config {
    pub fn new(options: &Options, environment: &Environment) -> Result<Self, Vec<String>> {
        let mut problems = Problems::default();
        problems.take("--log-level", log_level(&options.log_level));
        let proxy_port = problems.take("--proxy-port", port(&options.proxy_port));
        let admin_port = options.admin_port.as_deref().and_then(|text| problems.take("--admin-port", port(text)));
        if admin_port.is_some() && admin_port == proxy_port {
            problems.add("--admin-port", "it is the same as --proxy-port; choose another");
        }
        let paths =
            options.forward.as_ref().map_or_else(|| clouds::DEFAULT_FORWARD.to_owned(), |lists| lists.join(","));
        let paths = problems.take("--forward", AllowList::parse_paths(&paths));
        let methods = problems.take("--forward-methods", AllowList::parse_methods(&options.forward_methods));
        let metadata_address = options.metadata_address.parse().map_err(|_| "write it as 169.254.169.254:80".into());
        let metadata_address = problems.take("--metadata-address", metadata_address);
        let drain = options.drain_seconds.parse::<u32>().map_err(|_| "use a whole number of seconds".into());
        let drain = problems.take("--drain-seconds", drain);
        let transport = Rc::new(Transport::new(environment, &mut problems));

        let mut cloud_problems = Problems::default();
        let clouds = clouds::configure(options, environment, &transport, &mut cloud_problems);
        match (proxy_port, paths, methods, metadata_address, drain) {
            (Some(proxy_port), Some(paths), Some(methods), Some(metadata_address), Some(drain))
                if problems.0.is_empty() && !clouds.is_empty() =>
            {
                Ok(Self {
                    proxy_port,
                    admin_port,
                    forward: AllowList::new(paths, methods, clouds::CREDENTIAL_SEGMENTS),
                    metadata_address,
                    drain: Duration::from_secs(drain.into()),
                    allow_quit: options.allow_quit,
                    clouds,
                    cloud_problems: cloud_problems.0,
                })
            }
            _ => Err([problems.0, cloud_problems.0].concat()),
        }
    }
}

pub fn probe_port(options: &Options) -> Result<u16, Vec<String>> {
    port(&options.proxy_port).map_err(|problem| vec![format!("--proxy-port: {problem}")])
}

/// Variables, handed in so that tests need not touch the process's own.
pub struct Environment(Vec<(String, String)>);

impl Environment {
    pub fn of_process() -> Self {
        // A pod gets several variables for each Service in its namespace; keep only what can be ours.
        const PREFIXES: [&str; 8] = ["AZURE_", "AWS_", "GCP_", "GOOGLE_", "IDENTITY_", "SIDEKEY_", "SSL_", "HTTPS_"];
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let all = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        all.filter(|(name, _)| PREFIXES.iter().any(|prefix| name.starts_with(prefix))).collect()
    }

    /// Trimmed, since a value from a Secret often ends in a newline. Empty means unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(it, _)| it == name).map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

#[derive(Default)]
pub struct Problems(Vec<String>);

impl Problems {
    pub fn add(&mut self, setting: &str, problem: &str) {
        self.0.push(format!("{setting}: {problem}"));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn take<T>(&mut self, setting: &str, parsed: Result<T, String>) -> Option<T> {
        parsed.inspect_err(|problem| self.add(setting, problem)).ok()
    }

    /// Parses the variable `name` if it is set.
    pub fn optional<T>(&mut self, from: &Environment, name: &str, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        self.take(name, parse(from.get(name)?))
    }

    pub fn required<T>(&mut self, from: &Environment, name: &str, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        self.take(name, from.get(name).map_or(Err("not set, but its cloud's other variables are".into()), parse))
    }
}

pub fn log_level(text: &str) -> Result<Level, String> {
    match text {
        "" | "warn" | "warning" => Ok(Level::WARN),
        "info" => Ok(Level::INFO),
        "debug" => Ok(Level::DEBUG),
        "trace" | "all" => Ok(Level::TRACE),
        _ => Err(format!("{text:?} is not a level; use warning, info, debug, trace or all")),
    }
}

fn port(text: &str) -> Result<u16, String> {
    text.parse().ok().filter(|port| *port != 0).ok_or_else(|| format!("{text:?} is not a port; use 1 to 65535"))
}

pub fn text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

/// Go's spellings.
pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

/// Text that is safe as one label of a host name or one segment of a path.
pub fn name(text: &str) -> Result<String, String> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'));
    if plain && text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        Ok(text.to_owned())
    } else {
        Err(format!("{text:?} may hold only letters, digits, '-' and '.'"))
    }
}

// These never repeat a URL, which may hold a password.

pub fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "not a URL; write it as https://host[:port]".into())
}

pub fn https_url(text: &str) -> Result<Url, String> {
    let url = http_url(text)?;
    if url.scheme() == "https" { Ok(url) } else { Err("must start with https://, since a token is sent there".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AZURE: [(&str, &str); 2] = [("AZURE_TENANT_ID", "t\n"), ("AZURE_FEDERATED_TOKEN_FILE", "/token")];

    fn configure(flags: &str, variables: &[(&str, &str)]) -> Result<Config, Vec<String>> {
        let options = Options::from_arguments(["agent"].into_iter().chain(flags.split_whitespace())).unwrap();
        Config::new(&options, &variables.iter().copied().collect())
    }

    #[test]
    fn every_bad_setting_is_reported_at_once() {
        let flags = "--proxy-port=x --admin-port=70000 --log-level=loud --forward=nope --require-metadata-header=maybe";
        let variables =
            [("AZURE_TENANT_ID", "a/b"), ("AZURE_AUTHORITY_HOST", "http://u:hunter2@x"), ("SSL_CERT_FILE", "/no")];
        let problems = configure(flags, &variables).err().unwrap().join("\n");
        let flag_names = flags.split(' ').map(|flag| flag.split('=').next().unwrap());
        for setting in flag_names.chain(variables.map(|it| it.0)).chain(["AZURE_FEDERATED_TOKEN_FILE"]) {
            assert!(problems.contains(&format!("{setting}: ")), "{setting} missing from\n{problems}");
        }
        assert!(!problems.contains("hunter2"));
    }

    #[test]
    fn go_style_flags_work() {
        assert_eq!(configure("-proxy-port 81 -log-level=", &AZURE).ok().unwrap().proxy_port, 81);
        assert!(Options::from_arguments(["agent", "-probe", "--proxy-port=1"]).unwrap().probe);
        assert!(!Options::from_arguments(["agent", "--probe=false"]).unwrap().probe);
    }

    #[test]
    fn no_cloud_is_an_error() {
        assert!(configure("", &[]).err().unwrap()[0].contains("AZURE_TENANT_ID"));
    }

    #[test]
    fn a_misconfigured_cloud_leaves_the_others_on() {
        let config = configure("", &[AZURE[0], AZURE[1], ("AWS_ROLE_ARN", "nonsense")]).ok().unwrap();
        assert_eq!(config.clouds.len(), 1);
        assert!(config.cloud_problems[0].starts_with("AWS_ROLE_ARN"));
    }
}
