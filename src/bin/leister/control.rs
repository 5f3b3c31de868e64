//! `leister pause`, `resume` and `backup`.

use anyhow::Context;
use leister::cli::print;
use serde_json::Value;

use crate::remote::{Remote, TIMEOUT};

#[derive(clap::Args)]
pub struct Backup {
    /// A new or empty folder on the job's machine. A relative path starts at the job's working folder
    dir: String,
    #[command(flatten)]
    remote: Remote,
}

pub fn pause(remote: &Remote) -> anyhow::Result<()> {
    let reply =
        remote.post("/control/pause", "", Some(TIMEOUT)).map_err(|error| match error.downcast_ref() {
            Some(ureq::Error::Timeout(_)) => {
                error.context("the job may still pause, once its open batches commit")
            }
            _ => error,
        })?;
    let txid = field(&reply, "txid")?;
    print(|out| writeln!(out, "paused after batch {txid}"))
}

pub fn resume(remote: &Remote) -> anyhow::Result<()> {
    remote.post("/control/resume", "", Some(TIMEOUT))?;
    print(|out| writeln!(out, "resumed"))
}

/// It waits for as long as the copy takes.
pub fn backup(options: &Backup) -> anyhow::Result<()> {
    let dir = field(&options.remote.post("/control/backup", &options.dir, None)?, "dir")?;
    print(|out| writeln!(out, "backed up to {dir}"))
}

fn field(reply: &str, name: &str) -> anyhow::Result<Value> {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    reply.get(name).cloned().context("the reply is not a Leister server's")
}
