//! The flags of a program that reads files.

use std::path::PathBuf;

use anyhow::Context;

use super::flags::Flags;
use crate::spout::FileSpout;
use crate::{Rejected, Stream, Topology, lake};

/// Paths to read and their `--encoding`, beside the [`Flags`] that it dereferences to.
#[derive(clap::Parser)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct FileFlags {
    /// The input: files, folders or globs, which may be in `s3://` or `hdfs://`
    #[arg(value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The encoding of input that has no byte-order mark
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    pub encoding: String,
    #[command(flatten)]
    job: Flags,
}

impl FileFlags {
    /// Reads the process's arguments. It exits after `--help`, and with 2 after a wrong flag.
    pub fn parse() -> Self {
        clap::Parser::parse()
    }

    /// Takes this path if none was given.
    #[must_use]
    pub fn or_input(mut self, path: impl Into<PathBuf>) -> Self {
        if self.files.is_empty() {
            self.files.push(path.into());
        }
        self
    }

    /// One spout of all the paths, as in `flags.input(FileSpout::lines)`.
    pub fn input<T>(&self, open: impl FnOnce(PathBuf) -> FileSpout<T>) -> anyhow::Result<FileSpout<T>> {
        let (first, rest) = self.files.split_first().context("name a file, folder or glob to read")?;
        Ok(self.adjust(rest.iter().fold(open(first.clone()), FileSpout::and)))
    }

    /// Lets a spout take URLs of S3 or HDFS for its paths, gives it the encoding, keeps it out of the job's own folders,
    /// and with `--serve` has it follow its files.
    pub fn adjust<T>(&self, spout: FileSpout<T>) -> FileSpout<T> {
        let spout = spout.with_urls(|path| lake::is_url(path).then(|| lake::place(path)));
        let own =
            |url| if lake::is_url(url) { Some(url.into()) } else { crate::objects::folder_at(url).ok() };
        let checkpoints = self.checkpoints.as_deref().and_then(own);
        let spout =
            self.data_dir.iter().chain(&checkpoints).fold(spout.encoding(&self.encoding), FileSpout::exclude);
        if self.serve { spout.follow() } else { spout }
    }
}

impl std::ops::Deref for FileFlags {
    type Target = Flags;

    fn deref(&self) -> &Flags {
        &self.job
    }
}

/// Trims and parses each line of a spout that is not blank. Those that cannot be read or parsed go to the second
/// stream, with file and line, for [`Program::report`](super::Program::report).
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
