//! Turns the paths into one stream of lines.

use std::io;
use std::path::{Path, PathBuf};
use std::task::Waker;

use anyhow::{Context, ensure};
use leister::Rejected;
use leister::prelude::*;
use leister::spout::{Open, Positions, Spout, StdinSpout};

use super::Options;
use super::names::{FILES, NAME};

/// Gives the lines, and those that could not be read.
///
/// It checks the paths and the encoding, which the engine would do only after it has opened the store.
pub fn lines(
    topology: &Topology,
    options: &Options,
) -> anyhow::Result<(Stream<Line>, Stream<Rejected<String>>)> {
    let mut files = Vec::new();
    let mut objects = Vec::new();
    let mut topics = Vec::new();
    let mut stdin = options.common.files.is_empty();
    for path in &options.common.files {
        let scheme = path.to_str().and_then(|path| path.split_once("://")).map(|(scheme, _)| scheme);
        if path.to_str().is_some_and(leister::lake::is_url) {
            objects.push(path);
            continue;
        }
        // It is not repeated, since it may be a store's, with a password.
        ensure!(
            scheme.is_none_or(|scheme| scheme == "kafka"),
            "only s3://, hdfs:// and kafka:// URLs are input; a store's goes after --store"
        );
        match path.to_str().and_then(|path| path.strip_prefix("kafka://")) {
            Some(topic) => topics.push(topic),
            None if path == Path::new("-") => stdin = true,
            None => files.push(path),
        }
    }

    // Each kind of source has its own positions, so one run may read files and the next a topic.
    topology.add_spout(FILES).add_spout("objects").add_spout("stdin").add_spout("kafka");
    let mut sources = Vec::new();
    for (name, paths) in [(FILES, files), ("objects", objects)] {
        let [first, rest @ ..] = &paths[..] else { continue };
        let resumes = options.common.store.is_some()
            || options.common.checkpoints.is_some()
            || options.common.data_dir.as_deref().is_some_and(Path::exists);
        try_out(file_spout(first, rest, options), resumes)?;
        sources.push(topology.new_stream_with_rejects(name, file_spout(first, rest, options)));
    }
    if stdin {
        try_out(StdinSpout::from_reader(io::empty()).encoding(&options.common.encoding), false)?;
        sources.push(
            topology.new_stream_with_rejects("stdin", StdinSpout::lines().encoding(&options.common.encoding)),
        );
    }
    if !topics.is_empty() {
        #[cfg(feature = "kafka")]
        sources.push(super::kafka::lines(topology, &topics, options)?);
        #[cfg(not(feature = "kafka"))]
        return Err(leister::cli::missing_feature("kafka"));
    }
    sources.into_iter().reduce(|a, b| (a.0.merge(b.0), a.1.merge(b.1))).context("there is no input")
}

fn file_spout(first: &Path, rest: &[&PathBuf], options: &Options) -> FileSpout {
    options.common.adjust(rest.iter().fold(FileSpout::lines(first), FileSpout::and))
}

/// Opens a spout and throws it away. A glob may match nothing in a run that `resumes`.
fn try_out(mut spout: impl Spout, resumes: bool) -> anyhow::Result<()> {
    spout.open(&Open::new(NAME, "trial", resumes.into(), &Positions::default(), Waker::noop()))
}
