//! `leister wordcount`.

mod input;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
mod names;
mod options;

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::ValueEnum;
use indicatif::{HumanBytes, HumanCount};
use leister::cli::{Program, store_at};
use leister::inspect::Reader;
use leister::metrics::Metrics;
use leister::store::EmbeddedStore;
use leister::{Client, Error, ErrorKind};

use self::job::{Job, Row};
pub use self::names::NAME;
pub use self::options::Options;

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let job = job::build(options)?;
    let program = Program::new(&options.common, job.topology.clone()).report_messages(job.skipped.clone());
    let ran = program.default_thrift(options::THRIFT).summary(summary).run_and_print(|client, out| {
        let table = table(client, &job)?;
        // The store is not held for a slow reader.
        client.stop().wait()?;
        let printed = table.iter().try_for_each(|(word, count)| writeln!(out, "{word}\t{count}"));
        printed.and_then(|()| out.flush()).context("cannot write to standard output")
    });
    ran.map_err(|error| explain(error.into(), options))
}

/// The library's remedies for stored counts that do not fit are code to write. Here the remedy is a flag.
fn explain(error: Error, options: &Options) -> anyhow::Error {
    let differing_flag = || {
        let reader = match (&options.common.data_dir, &options.common.store) {
            (Some(dir), _) => Reader::open(EmbeddedStore::open_read_only(dir).ok()?, NAME),
            (None, url) => Reader::open(store_at(url.as_ref()?).ok()?, NAME),
        };
        let log = reader.ok()?.log().ok().filter(|log| log.topology == NAME)?;
        if log.states.contains_key(job::state_name(!options.normalize)) {
            return Some(format!("{} --normalize", if options.normalize { "without" } else { "with" }));
        }
        let kind = log.states.get(job::state_name(options.normalize))?.kind.to_string();
        (kind != options.state.to_possible_value()?.get_name()).then(|| format!("with --state {kind}"))
    };
    match (error.kind() == ErrorKind::Mismatch).then(differing_flag).flatten() {
        Some(flag) => {
            anyhow!("the stored counts were made {flag}; do the same, or keep these ones elsewhere")
        }
        None => error.into(),
    }
}

/// What this run has done, on one line.
fn summary(metrics: &Metrics, skipped: u64) -> String {
    let lines = HumanCount(metrics.spouts.iter().map(|spout| spout.records).sum());
    let bytes = HumanBytes(metrics.spouts.iter().map(|spout| spout.bytes).sum());
    let words = HumanCount(metrics.states.iter().map(|state| state.keys).sum());
    let seconds = metrics.uptime.as_secs_f64();
    let txid = metrics.committed;
    let skipped = if skipped > 0 { format!(", skipped {}", HumanCount(skipped)) } else { String::new() };
    format!("read {lines} lines ({bytes}) in {seconds:.2} s{skipped}; {words} distinct words at txid {txid}")
}

fn table(client: &Client, job: &Job) -> Result<Vec<Row>, Error> {
    if let Some(first) = &job.first {
        return Ok(client.call(first, ()).wait()?.value);
    }
    let mut rows = client.scan(&job.counts).wait()?.value;
    rows.sort_unstable_by(job::rank);
    Ok(rows)
}
