//! The flags, signals and progress bar of the `leister` command, for a program of your own.
//!
//! ```no_run
//! use leister::prelude::*;
//!
//! fn main() -> anyhow::Result<std::process::ExitCode> {
//!     let topology = Topology::new("lengths");
//!     let lengths = topology.new_stream("lines", FileSpout::lines("books/")).group_by(|line| line.len());
//!     let _ = lengths.persistent_aggregate("counts", Opaque::with_log(), Count);
//!     leister::cli::run(topology)
//! }
//! ```
//!
//! [`Flags`] and [`FileFlags`] are `clap` arguments, which a program can flatten among its own. [`Program`] adds a
//! result to print, and bad lines to report.

mod bad_lines;
mod features;
mod files;
mod flags;
mod output;
mod program;
mod progress;
#[doc(hidden)]
pub mod remote;
mod serving;
mod signals;
mod store;

#[doc(hidden)]
pub use features::missing_feature;
pub use files::{FileFlags, parse_lines};
pub use flags::Flags;
#[doc(hidden)]
pub use output::{note, print, show_warnings};
pub use program::{Program, run};
#[doc(hidden)]
pub use store::store_at;
