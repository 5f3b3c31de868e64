//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use anyhow::Context;
use indicatif::MultiProgress;

/// Where the progress bar is drawn, if standard error is a terminal.
pub static TERMINAL: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub const BUFFER_BYTES: usize = 1 << 16;

/// Prints results. A reader that closes the pipe has all that it wants, so that is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        printed => printed.context("cannot write to standard output"),
    }
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// Writes a line to standard error, above any progress bar.
pub fn note(message: impl Display) {
    let _ = Stderr.write_all(format!("{message}\n").as_bytes());
}

/// Shows the library's warnings, and the progress of a long conversion, unless the process has a `tracing` subscriber.
/// Its errors are left out, since each also reaches `main`.
pub fn show_warnings() {
    use tracing::Level;
    use tracing_subscriber::filter::Targets;
    use tracing_subscriber::prelude::*;

    let warnings = (|| Stderr).with_min_level(Level::WARN);
    let format = tracing_subscriber::fmt().with_max_level(Level::INFO).with_target(false);
    let shown = Targets::new().with_default(Level::WARN);
    let shown = shown.with_target("leister::store::embedded::format_1::progress", Level::INFO);
    let _ = format.with_writer(warnings).log_internal_errors(false).finish().with(shown).try_init();
}

/// Standard error, above the progress bar.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TERMINAL.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
