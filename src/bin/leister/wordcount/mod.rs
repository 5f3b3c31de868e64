//! `leister wordcount`.

mod bad_lines;
mod input;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
mod names;
mod options;
mod progress;
mod signals;

use std::io::Write;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::ValueEnum;
use leister::inspect::Reader;
use leister::store::EmbeddedStore;
use leister::{Client, Error, ErrorKind, Running, Start};

use self::bad_lines::BadLines;
use self::job::{Job, Row};
pub use self::names::NAME;
pub use self::options::Options;
use self::progress::Progress;
use crate::output::{note, print};

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = options.config()?;
    let bad_lines = BadLines::default();
    let job = job::build(options, bad_lines.clone())?;
    signals::catch(if options.serve { 0 } else { signals::INTERRUPTED })?;
    let running = job.topology.clone().start(config).map_err(|error| explain(error, options))?;
    let client = running.client();
    signals::stop_on_signal(running.client());
    announce(&running, options);

    if !options.leads() {
        running.wait()?;
        return Ok(if signals::caught() && !options.serve { signals::INTERRUPTED } else { 0 }.into());
    }
    let code = if options.serve {
        client.stopped().wait().map_err(|error| explain(error, options))?;
        ExitCode::SUCCESS
    } else {
        let progress = Progress::show(running.client());
        let table = client.drained().wait().and_then(|_| table(&client, &job));
        drop(progress);
        running.shutdown().map_err(|error| explain(error, options))?;
        if signals::caught() {
            note("leister: interrupted before the end of the input, so no counts are printed");
            ExitCode::from(signals::INTERRUPTED)
        } else {
            let table = table?;
            print(|out| table.iter().try_for_each(|(word, count)| writeln!(out, "{word}\t{count}")))?;
            if bad_lines.count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
    };
    note(progress::summary(&client.metrics(), bad_lines.count()));
    Ok(code)
}

/// The library's remedies for stored counts that do not fit are code to write. Here the remedy is a flag.
fn explain(error: Error, options: &Options) -> anyhow::Error {
    let differing_flag = || {
        let reader = match (&options.data_dir, &options.store) {
            (Some(dir), _) => Reader::open(EmbeddedStore::open_read_only(dir).ok()?, NAME),
            (None, url) => Reader::open(crate::store::at(url.as_ref()?).ok()?, NAME),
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

fn announce(running: &Running, options: &Options) {
    if let Some(address) = running.http_addr() {
        note(format_args!("serving {}://{address}", if options.serves_tls() { "https" } else { "http" }));
    }
    if let Some(address) = running.thrift_addr() {
        note(format_args!("serving thrift://{address}"));
    }
}

fn table(client: &Client, job: &Job) -> Result<Vec<Row>, Error> {
    if let Some(first) = &job.first {
        return Ok(client.call(first, ()).wait()?.value);
    }
    let mut rows = client.scan(&job.counts).wait()?.value;
    rows.sort_unstable_by(job::rank);
    Ok(rows)
}
