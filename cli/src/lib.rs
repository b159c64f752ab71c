//! The `sidekey` command. Results go to standard output; progress and warnings to standard error.

mod check;
mod classes;
mod connection;
mod demo;
mod federation;
mod inject;
mod install;
mod installation;
pub mod manifest;
pub mod output;
pub mod sealed;
pub mod standin;
mod trial;
mod trust;
mod webhook;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use connection::Connection;

/// Cloud credentials for Kubernetes pods, with no secret and no code change.
#[derive(Parser)]
#[command(name = "sidekey", version)]
pub struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Arguments),
    Inject(inject::Arguments),
    Install(Box<install::Arguments>),
    Uninstall(install::uninstall::Arguments),
    Check(check::Arguments),
    Trust(trust::Arguments),
    Webhook(webhook::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(sidekey completion bash)")]
    #[command(alias = "completions")]
    Completion {
        shell: clap_complete::Shell,
    },
}

/// A mistake in the command line that its parser cannot see. The exit code is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(String);

pub fn run(Cli { connection, command }: Cli) -> Result<ExitCode> {
    let _ = sidekey_injector::webhook::certificates::crypto_provider().install_default();
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Inject(arguments) => block_on(inject::run(&arguments, &connection)).map(done),
        Command::Install(arguments) => block_on(install::run(&arguments, &connection)).map(done),
        Command::Uninstall(arguments) => block_on(install::uninstall::run(&arguments, &connection)).map(done),
        Command::Check(arguments) => block_on(check::run(&arguments, &connection)),
        Command::Trust(arguments) => block_on(trust::run(&arguments, &connection)).map(done),
        Command::Webhook(arguments) => block_on(webhook::run(arguments, &connection)).map(done),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sidekey", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(done)
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Ends at Ctrl-C or SIGTERM. Listening starts at the call, so that clean-up is assured from then on.
fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let [mut interrupt, mut terminate, mut hangup] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    })
}
