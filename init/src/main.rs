use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use clap::Parser;
use sidekey_init::Options;

fn main() -> ExitCode {
    let options = Options::parse();
    let redirect = options.redirect();
    if options.dry_run {
        let printed = stdout().write_all(sidekey_init::describe(&redirect, options.backend).as_bytes());
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    // A closed log pipe must not change the outcome.
    match sidekey_init::install(&redirect, options.backend) {
        Ok(backend) => {
            let _ = writeln!(stderr(), "sidekey-init: {redirect} ({backend}), proved by a connection");
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(stderr(), "sidekey-init: {error}");
            ExitCode::FAILURE
        }
    }
}
