//! `leister restore`.

use std::path::PathBuf;

use anyhow::Context;
use leister::cli::{note, print, store_at};
use leister::restore::repeat_rows;
use leister::store::EmbeddedStore;

#[derive(clap::Args)]
pub struct Options {
    /// The copy of a backup that the job is to take as its data folder
    #[arg(required_unless_present = "store", conflicts_with = "store", value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
    /// The job's store, such as postgres://…, once its own tools have restored it
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// The topology whose log is in that store
    #[arg(long, value_name = "NAME", default_value = crate::wordcount::NAME, requires = "store")]
    topology: String,
    /// Accept that each sink shows again the rows that it has published since the backup
    #[arg(long, required = true)]
    repeat_rows: bool,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let sinks = match &options.store {
        Some(url) => repeat_rows(store_at(url)?, &options.topology)?,
        None => {
            let dir = options.dir.as_ref().context("name a data folder")?;
            // Opening a wrong path for writing would make a store there.
            drop(EmbeddedStore::open_read_only(dir)?);
            repeat_rows(EmbeddedStore::open(dir)?, &options.topology)?
        }
    };
    let txid = sinks.txid;
    print(|out| {
        sinks.value.iter().try_for_each(|sink| {
            writeln!(out, "sink {sink:?} will repeat whatever it has published after batch {txid}")
        })
    })?;
    note(format_args!("start the job; it goes on from batch {txid}"));
    Ok(())
}
