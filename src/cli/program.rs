//! Runs a topology as a command does: to the end of its input, or serving until a signal.

use std::io::{self, Write};
use std::process::ExitCode;

use super::bad_lines::BadLines;
use super::flags::Flags;
use super::output::{self, note};
use super::progress::Progress;
use super::signals::{self, INTERRUPTED};
use crate::metrics::Metrics;
use crate::server::ServerConfig;
use crate::{Client, Config, ErrorKind, Rejected, Running, Start, Stream, Topology};

/// Runs a topology by the process's arguments, which are the [`Flags`]. Return what it gives from `main`.
pub fn run(topology: Topology) -> anyhow::Result<ExitCode> {
    Program::new(&Flags::parse(), topology).run()
}

type Hook<'a, A, R> = Box<dyn FnOnce(A) -> R + 'a>;
type OnStart<'a> = Box<dyn FnOnce(&Running) -> anyhow::Result<()> + 'a>;
type Summary<'a> = Box<dyn FnOnce(&Metrics, u64) -> String + 'a>;
type Print<'a> = Box<dyn FnOnce(&Client, &mut dyn Write) -> anyhow::Result<()> + 'a>;

/// A topology as a process's whole work. It takes over SIGINT and SIGTERM, so a process runs only one.
///
/// The flags choose the store of the batch log, so keep the states `with_log()`.
///
/// ```no_run
/// use leister::cli::{FileFlags, Program};
/// use leister::prelude::*;
///
/// fn main() -> anyhow::Result<std::process::ExitCode> {
///     let (flags, topology) = (FileFlags::parse(), Topology::new("lengths"));
///     let (lines, bad) = topology.new_stream_with_rejects("lines", flags.input(FileSpout::lines)?);
///     let counts = lines.group_by(|line| line.len()).persistent_aggregate("counts", Opaque::with_log(), Count);
///     Program::new(&flags, topology).report(bad).run_and_print(|client, out| {
///         Ok(writeln!(out, "{:?}", client.scan(&counts).wait()?.value)?)
///     })
/// }
/// ```
#[must_use = "run it"]
pub struct Program<'a> {
    flags: &'a Flags,
    topology: Topology,
    messages: Vec<Stream<String>>,
    default_thrift: Option<String>,
    configure: Hook<'a, Config, Config>,
    configure_server: Hook<'a, ServerConfig, ServerConfig>,
    on_start: OnStart<'a>,
    summary: Option<Summary<'a>>,
}

impl<'a> Program<'a> {
    /// A program that runs this topology as the flags say.
    pub fn new(flags: &'a Flags, topology: Topology) -> Self {
        Self {
            flags,
            topology,
            messages: Vec::new(),
            default_thrift: None,
            configure: Box::new(|config| config),
            configure_server: Box::new(|server| server),
            on_start: Box::new(|_| Ok(())),
            summary: None,
        }
    }

    /// Prints the place and cause of each on standard error, once its batch has committed. A bounded run that has
    /// printed any exits with 1. The sink that does this is named `bad_lines`.
    pub fn report(self, rejected: Stream<Rejected<String>>) -> Self {
        self.report_messages(rejected.map(|rejected| rejected.to_string()))
    }

    /// Like [`report`](Self::report), for messages in your own words.
    #[doc(hidden)]
    pub fn report_messages(mut self, messages: Stream<String>) -> Self {
        self.messages.push(messages);
        self
    }

    /// Where `--serve` serves Thrift if there is no `--thrift` and no token. By default it serves none.
    #[doc(hidden)]
    pub fn default_thrift(self, address: impl Into<String>) -> Self {
        Self { default_thrift: Some(address.into()), ..self }
    }

    /// Changes the settings, after the flags have been applied.
    pub fn configure(self, change: impl FnOnce(Config) -> Config + 'a) -> Self {
        Self { configure: Box::new(change), ..self }
    }

    /// Changes the server's settings, if the process serves.
    pub fn configure_server(self, change: impl FnOnce(ServerConfig) -> ServerConfig + 'a) -> Self {
        Self { configure_server: Box::new(change), ..self }
    }

    /// Calls this once the topology has started. An error stops the program.
    pub fn on_start(self, started: impl FnOnce(&Running) -> anyhow::Result<()> + 'a) -> Self {
        Self { on_start: Box::new(started), ..self }
    }

    /// Ends with a line on standard error, made from the last figures and the number of messages reported.
    #[doc(hidden)]
    pub fn summary(self, line: impl FnOnce(&Metrics, u64) -> String + 'a) -> Self {
        Self { summary: Some(Box::new(line)), ..self }
    }

    /// Runs to the end of the input, or with `--serve` until a signal. Gives the exit code.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.execute(Box::new(|_, _| Ok(())))
    }

    /// Like [`run`](Self::run). A bounded run that reaches the end of its input has `print` write to standard output.
    pub fn run_and_print(
        self,
        print: impl FnOnce(&Client, &mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        self.execute(Box::new(print))
    }

    fn execute(self, print: Print<'_>) -> anyhow::Result<ExitCode> {
        let flags = self.flags;
        output::show_warnings();
        let mut server = flags.server(self.default_thrift.as_deref())?.map(self.configure_server);
        let mut config = flags.config()?;
        // A process that serves nothing still notes the data for those of its cluster that do.
        if flags.serve && flags.serving.shows_data(server.as_ref()) {
            config = config.hot_keys(true).tuple_text(true).browse_states(true);
            server = server.map(|server| server.allow_events().allow_inspect());
        }
        let config = (self.configure)(server.into_iter().fold(config, Config::server));
        let bad_lines = BadLines::default();
        if let Some(messages) = self.messages.into_iter().reduce(Stream::merge) {
            messages.sink("bad_lines", bad_lines.clone());
        }
        signals::catch(if flags.serve { 0 } else { INTERRUPTED })?;
        let running = self.topology.start(config)?;
        let client = running.client();
        signals::stop_on_signal(running.client());
        announce(&running, flags);
        (self.on_start)(&running)?;

        if !flags.leads() {
            running.wait()?;
            return Ok(if signals::caught() && !flags.serve { INTERRUPTED } else { 0 }.into());
        }
        let code = if flags.serve {
            client.stopped().wait()?;
            0
        } else if finish(running, print)? {
            u8::from(bad_lines.count() > 0)
        } else {
            note("interrupted before the end of the input, so no result is printed");
            INTERRUPTED
        };
        if let Some(summary) = self.summary {
            note(summary(&client.metrics(), bad_lines.count()));
        }
        Ok(code.into())
    }
}

fn announce(running: &Running, flags: &Flags) {
    if let Some(address) = running.http_addr() {
        note(format_args!("serving {}://{address}", flags.serving.scheme()));
    }
    if let Some(address) = running.thrift_addr() {
        note(format_args!("serving thrift://{address}"));
    }
}

/// Waits for the end of the input, and prints the result. Returns false if a signal came first.
fn finish(running: Running, print: Print<'_>) -> anyhow::Result<bool> {
    let client = running.client();
    let progress = Progress::show(running.client());
    let drained = client.drained().wait();
    drop(progress);
    let printed = drained.map_err(anyhow::Error::from).and_then(|_| {
        // The signal may have ended the input too, as in a pipe.
        anyhow::ensure!(!signals::caught(), "interrupted");
        // Not locked, since a sink may print as the topology stops.
        let mut out = io::BufWriter::with_capacity(output::BUFFER_BYTES, io::stdout());
        print(&client, &mut out)?;
        Ok(out.flush()?)
    });
    match running.shutdown() {
        // A `StdoutSink` stops the topology when its reader leaves.
        Err(error) if error.kind() == ErrorKind::Stopped => return Ok(true),
        stopped => stopped?,
    }
    match printed {
        _ if signals::caught() => Ok(false),
        Err(error) if error.downcast_ref().is_some_and(output::is_closed_pipe) => Ok(true),
        printed => printed.map(|()| true),
    }
}
