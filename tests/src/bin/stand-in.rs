//! The stand-in clouds as a program, for the end-to-end tests and the benchmarks. They steer it under `/stand-in/`.

use std::path::PathBuf;

use clap::Parser;
use sidekey_tests::provider::Provider;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    listen: String,
    /// Where to write the CA's certificate, once it listens
    #[arg(long)]
    ca_file: PathBuf,
    /// The names on its certificate
    names: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let provider = Provider::start(&options.listen, &options.names.iter().map(String::as_str).collect::<Vec<_>>());
    std::fs::write(options.ca_file, &provider.ca_pem)?;
    loop {
        std::thread::park();
    }
}
