//! `leister checkpoints`.

use leister::checkpoints::Retained;
use leister::cli::{note, print};

#[derive(clap::Args)]
pub struct Options {
    /// What the job takes after --checkpoints
    url: String,
    /// Put the job's states and positions back to this commit. Stop the job first
    #[arg(long, value_name = "TXID")]
    go_back: Option<u64>,
    /// Accept that each sink shows again the rows that it has published since then
    #[arg(long, requires = "go_back")]
    repeat_rows: bool,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let retained = Retained::open(&options.url)?.repeat_rows(options.repeat_rows);
    let Some(txid) = options.go_back else {
        let commits = retained.commits()?;
        return print(|out| {
            commits.iter().try_for_each(|commit| writeln!(out, "{}\t{}", commit.txid, commit.time))
        });
    };
    retained.go_back(txid)?;
    note(format_args!("start the job; it goes on from batch {txid}"));
    Ok(())
}
