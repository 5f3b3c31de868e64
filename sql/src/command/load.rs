//! From a job's file to its topology.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use leister::{Config, Topology};

use crate::build::Built;
use crate::job::Job;
use crate::read::Reader;
use crate::script::Script;
use crate::syntax::limits::TEXT_BYTES;
use crate::table::Mode;
use crate::views::Views;

pub(super) const DEFAULT_NAME: &str = "sql";

pub(super) struct Loaded {
    pub file: String,
    pub script: Script,
    pub built: Built,
    pub reader: Arc<Reader>,
    pub topology: Topology,
}

/// `config` says where the job may have run before.
pub(super) fn load(path: &Path, name: &str, mode: Mode, config: &Config) -> anyhow::Result<Loaded> {
    let file = path.display().to_string();
    let text = read(path).with_context(|| format!("cannot read the job {file}"))?;
    let topology = Topology::new(name);
    let mut job = Job::new(&topology)?;
    job.follow(mode.follow).resumable(mode.resumable);
    job.file.clone_from(&file);
    job.execute(&text)?;
    let Views { script, built, reader } = job.build_for(config)?;
    Ok(Loaded { file, script, built, reader, topology })
}

/// Reads UTF-8, or what a byte order mark says. Line ends become `\n`, so that an editor cannot change a text value.
fn read(path: &Path) -> anyhow::Result<String> {
    let (mut bytes, most) = (Vec::new(), 2 * TEXT_BYTES + 2);
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= most, "it is longer than {} MiB", TEXT_BYTES >> 20);
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_damaged || text.contains('\0') {
        let line = text.lines().take_while(|line| !line.contains(['\u{fffd}', '\0'])).count() + 1;
        anyhow::bail!("line {line} is not {} text; save the file as UTF-8", encoding.name());
    }
    Ok(text)
}
