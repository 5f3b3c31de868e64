//! What the examples share: their flags, the report of bad lines, and waiting or serving.
#![allow(dead_code, reason = "each example uses a part")]

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use leister::prelude::*;
use leister::sink::{CommitId, Delivery, Publish, Recover, Sink, Stage};
use leister::{Client, ErrorKind, Rejected};

static SKIPPED_LINES: AtomicBool = AtomicBool::new(false);

#[derive(clap::Parser)]
pub struct Flags {
    /// The input [default: a small sample]
    pub files: Vec<PathBuf>,
    /// Keep the state in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Worker threads [default: the number of cores]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// The most lines in one batch [default: adaptive]
    #[arg(long, value_name = "N")]
    batch_lines: Option<usize>,
    /// The encoding of input that has no byte-order mark
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
    /// Follow the input and answer queries until SIGINT or SIGTERM
    #[arg(long)]
    pub serve: bool,
    /// Where to answer them
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3774", requires = "serve")]
    http: String,
}

/// The path of a file in `samples/`.
pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/support/samples").join(name)
}

impl Flags {
    /// A spout of all the files, or of a sample if there are none: `flags.input(FileSpout::lines, "access.log")`.
    pub fn input<T>(&self, open: impl FnOnce(PathBuf) -> FileSpout<T>, sample_name: &str) -> FileSpout<T> {
        let first = open(self.files.first().cloned().unwrap_or_else(|| sample(sample_name)));
        self.adjust(self.files.iter().skip(1).fold(first, FileSpout::and))
    }

    /// Applies the flags to a spout.
    pub fn adjust<T>(&self, spout: FileSpout<T>) -> FileSpout<T> {
        let spout = self.data_dir.iter().fold(spout.encoding(&self.encoding), FileSpout::exclude);
        if self.serve { spout.follow() } else { spout }
    }

    /// Runs the topology to the end of its input and has `print` write the result, or serves until a signal.
    /// Its states should be kept `with_log()`. A bounded run that reports `bad` lines exits with 1.
    pub fn run(
        &self,
        topology: Topology,
        bad: Stream<Rejected<String>>,
        print: impl FnOnce(&Client, &mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        bad.map(|line| line.to_string()).sink("bad_lines", BadLines::default());
        let running = topology.start(self.config())?;
        let client = running.client();
        let stopper = running.client();
        ctrlc::set_handler(move || drop(stopper.stop()))?;
        if let Some(address) = running.http_addr() {
            eprintln!("serving http://{address}");
            running.wait()?;
            return Ok(ExitCode::SUCCESS);
        }

        let mut out = BufWriter::new(io::stdout());
        let drained = client.drained().wait().map_err(anyhow::Error::from);
        let printed = drained.and_then(|_| print(&client, &mut out)).and_then(|()| Ok(out.flush()?));
        let closed_pipe = match running.shutdown() {
            // A `StdoutSink` stops the topology when its reader leaves.
            Err(error) if error.kind() == ErrorKind::Stopped => true,
            stopped => stopped.map(|()| printed.as_ref().is_err_and(is_closed_pipe))?,
        };
        if !closed_pipe {
            printed?;
        }
        Ok(if SKIPPED_LINES.load(Ordering::Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn config(&self) -> Config {
        let config = self.data_dir.iter().fold(Config::new(), Config::data_dir);
        let config = self.workers.into_iter().fold(config, Config::workers);
        let config = self.batch_lines.into_iter().fold(config, Config::batch_records);
        if self.serve { config.http(&self.http).show_data_on_loopback() } else { config }
    }
}

/// Parses each line of a spout. Those that cannot be read or parsed go to the second stream, with file and line.
pub fn parse_lines<T: Send + 'static>(
    topology: &Topology,
    name: &str,
    spout: FileSpout,
    parse: impl Fn(&str) -> anyhow::Result<T> + Send + Sync + 'static,
) -> (Stream<T>, Stream<Rejected<String>>) {
    let (lines, unreadable) = topology.new_stream_with_rejects(name, spout);
    let (good, bad) = lines.filter(|line| !line.trim().is_empty()).try_map(move |line| parse(line.trim()));
    (good, unreadable.merge(bad.map(|bad| bad.tuple.reject(bad.cause))))
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints messages to standard error once their batch has committed. Until then they wait in the batch log.
#[derive(Default)]
struct BadLines {
    printed: CommitId,
}

impl Sink<String> for BadLines {
    fn delivery(&self) -> Delivery {
        Delivery::AtLeastOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.publish(&Publish::new(context.committed, context.outbox))
    }

    fn stage(&mut self, messages: Vec<String>, context: &mut Stage) -> anyhow::Result<()> {
        let mut messages = messages.iter().map(|message| message.replace(char::is_control, "\u{fffd}"));
        Ok(messages.try_for_each(|message| writeln!(context.outbox, "{message}"))?)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        if std::mem::replace(&mut self.printed, context.id) != context.id && !context.outbox.is_empty() {
            SKIPPED_LINES.store(true, Ordering::Relaxed);
            let _ = io::stderr().write_all(context.outbox);
        }
        Ok(())
    }
}
