//! The command line, and the redirect that it asks for.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use clap::{Parser, ValueEnum, value_parser};

/// Redirects this network namespace's connections to the cloud metadata address to sidekey-agent.
#[derive(Debug, Parser)]
#[command(name = "sidekey-init", version)]
pub struct Options {
    /// Loopback port that the agent listens on
    #[arg(long, env = "PROXY_PORT", default_value_t = 8000, value_parser = value_parser!(u16).range(1..))]
    pub proxy_port: u16,
    /// User that the agent runs as; its connections are not redirected
    #[arg(long, env = "PROXY_UID", default_value_t = 1501)]
    pub proxy_uid: u32,
    /// Address to redirect
    #[arg(long, env = "METADATA_IP", default_value = "169.254.169.254")]
    pub metadata_ip: Ipv4Addr,
    /// Port to redirect
    #[arg(long, env = "METADATA_PORT", default_value_t = 80, value_parser = value_parser!(u16).range(1..))]
    pub metadata_port: u16,
    /// How to install the rule
    #[arg(long, value_enum, default_value_t = Backend::Auto)]
    pub backend: Backend,
    /// Print the rule and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl Options {
    pub fn redirect(&self) -> Redirect {
        Redirect {
            from: SocketAddrV4::new(self.metadata_ip, self.metadata_port),
            to: SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.proxy_port),
            proxy_uid: self.proxy_uid,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// nftables, or iptables where the kernel lacks it
    Auto,
    /// Netlink; needs no other program
    Nftables,
    /// Runs iptables-save and iptables-restore
    Iptables,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Nftables => "nftables",
            Self::Iptables => "iptables",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub from: SocketAddrV4,
    pub to: SocketAddrV4,
    pub proxy_uid: u32,
}

impl fmt::Display for Redirect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {} for every UID but {}", self.from, self.to, self.proxy_uid)
    }
}
