//! Leister's spouts and sinks for files, standard input and standard output.
//!
//! A job depends on `leister`, which re-exports all of this.

#[cfg(feature = "files")]
mod sink;
#[cfg(feature = "files")]
mod spout;
#[cfg(feature = "files")]
mod stdin;
mod stdout;

#[cfg(feature = "files")]
pub use leister_formats::Line;
#[cfg(feature = "files")]
pub use sink::FileSink;
#[cfg(feature = "files")]
pub use spout::FileSpout;
#[cfg(feature = "files")]
pub use stdin::{StdinSpout, TypedStdinSpout};
pub use stdout::{StdoutSink, has_stdout_sink};
