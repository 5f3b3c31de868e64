//! The flags of `wordcount`.

use clap::{Args, ValueEnum};
use leister::cli::FileFlags;
use leister::prelude::*;
use leister::state::StateSpec;

pub const THRIFT: &str = "127.0.0.1:3772";

#[derive(Args)]
#[command(mut_arg("files", |arg| {
    arg.help("Files, folders, globs, `-`, s3://BUCKET/PREFIX, hdfs://HOST:PORT/PATH or kafka://HOST:PORT/TOPIC [default: standard input]")
}))]
#[command(mut_arg("thrift", |arg| {
    arg.help(format!("Where to serve Storm's Thrift protocol, or `off` [default: {THRIFT}; off if there is a token]"))
}))]
pub struct Options {
    /// How the counts survive a failed batch
    #[arg(long, value_name = "KIND", default_value = "opaque")]
    pub state: Kind,
    /// Print only the first N words
    #[arg(long, value_name = "N", conflicts_with = "serve")]
    pub top: Option<usize>,
    /// Split at Unicode word boundaries, and lower-case
    #[arg(long)]
    pub normalize: bool,
    #[command(flatten)]
    pub common: FileFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Opaque,
    Transactional,
    NonTransactional,
}

impl Kind {
    pub fn spec(self) -> StateSpec {
        match self {
            Self::Opaque => Opaque::with_log(),
            Self::Transactional => Transactional::with_log(),
            Self::NonTransactional => NonTransactional::with_log(),
        }
    }
}
