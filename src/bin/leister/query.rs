//! `leister query`.

use leister::cli::print;

use crate::remote::{Remote, TIMEOUT, escape};

#[derive(clap::Args)]
pub struct Options {
    /// The DRPC function, such as `words`
    function: String,
    /// Its argument. Several are joined with spaces
    #[arg(allow_negative_numbers = true)]
    args: Vec<String>,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let path = format!("/drpc/{}", escape(&options.function));
    let body = options.remote.post(&path, &options.args.join(" "), Some(TIMEOUT))?;
    print(|out| writeln!(out, "{body}"))
}
