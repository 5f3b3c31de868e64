//! A file sink's files on disk.
//!
//! ```text
//! out/rides-00000000000000000001.csv        a finished file, named after its first commit
//! out/.rides.leister/<log id>-<epoch>/      the staging folder: whoever renames it owns the sink
//!     published-57                          the last commit with rows, or 0; `published-57+9` once shifted
//!     rides-00000000000000000042.csv.open   the open file
//! ```
//!
//! Every change goes through a path with the epoch in it, so renaming the staging folder fences an older run at once,
//! even one that is frozen. The exception is a write to a file that is already open, and that can only put
//! committed bytes where they belong.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use leister_core::fs::sync;
use leister_core::sink::Recover;
use leister_core::{Error, ErrorKind, Txid};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const PUBLISHED: &str = "published-";
const OPEN: &str = ".open";
const TXID_DIGITS: usize = 20;

/// An output folder, as the run that owns it sees it.
#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// The sink's name, made safe for file names.
    stem: String,
    root: PathBuf,
    staging: PathBuf,
    epoch: u64,
    published: Txid,
    /// What is added to a txid in names and labels. A restored log uses txids again, and these must go on rising.
    shift: u64,
}

impl Folder {
    /// Checks that the folder goes with the log, and fences older runs.
    pub fn take_over(path: &Path, context: &Recover<'_>) -> Result<Self, Error> {
        let stem = escape(context.name);
        let root = path.join(format!(".{stem}.leister"));
        let staging = root.join(format!("{:016x}-{}", context.log_id, context.epoch));
        let mut folder =
            Self { path: path.to_owned(), stem, root, staging, epoch: context.epoch, published: 0, shift: 0 };
        fs::create_dir_all(path).map_err(|cause| folder.io_error(&cause))?;

        // Another run that is starting may move the staging folder between a look and the rename.
        let mut tries = 1..5;
        loop {
            match folder.claim(context) {
                Ok(Ok(())) => return Ok(folder),
                Ok(Err(refusal)) => return Err(refusal),
                Err(cause) if is_race(&cause) && tries.next().is_some() => {}
                Err(cause) => return Err(folder.error(&cause)),
            }
        }
    }

    fn claim(&mut self, context: &Recover<'_>) -> io::Result<Result<(), Error>> {
        let refuse = |problem: &str| {
            let path = self.path.display();
            let name = context.name;
            let remedy = "restore the folder and the batch log that go together, or give the sink a new name";
            Ok(Err(Error::new(
                ErrorKind::Mismatch,
                format_args!("{path}: sink `{name}` {problem}; {remedy}"),
            )))
        };
        let committed = context.committed.txid;
        let Some((old, log_id, epoch)) = self.find_staging()? else {
            if names(&self.path)?.iter().any(|name| self.number_of(name).is_some()) {
                return refuse("finds files that this batch log is not known to have written");
            }
            if !context.outbox.is_empty() && !context.restored {
                return refuse(&format!("has lost its hidden folder, with rows up to batch {committed}"));
            }
            return self.create_staging().map(Ok);
        };

        let (published, _) = published_in(&old)?;
        if log_id != context.log_id && (published > 0 || !context.outbox.is_empty()) {
            return refuse(
                "finds the output of another batch log (without a `data_dir` or a store, each run has its own)",
            );
        }
        if published > committed && !context.restored {
            return refuse(&format!(
                "has published batch {published}, but the log has only committed {committed}"
            ));
        }
        if log_id == context.log_id && epoch > context.epoch {
            return Ok(Err(self.fenced()));
        }
        fs::rename(old, &self.staging)?;
        sync(&self.root)?;
        (self.published, self.shift) = published_in(&self.staging)?;
        Ok(Ok(()))
    }

    /// The staging folder, with the log id and epoch of its owner.
    fn find_staging(&self) -> io::Result<Option<(PathBuf, u64, u64)>> {
        let parse = |name: &String| {
            let (log_id, epoch) = name.split_once('-')?;
            Some((self.root.join(name), u64::from_str_radix(log_id, 16).ok()?, epoch.parse().ok()?))
        };
        Ok(if self.root.try_exists()? { names(&self.root)?.iter().find_map(parse) } else { None })
    }

    /// The root appears with the staging folder already in it, so that two runs cannot each make one.
    fn create_staging(&self) -> io::Result<()> {
        let staging_name = self.staging.file_name().unwrap_or_default();
        let draft = self.root.with_added_extension(staging_name);
        let staging = draft.join(staging_name);
        fs::create_dir_all(&staging)?;
        File::create(staging.join(format!("{PUBLISHED}0")))?;
        sync(&staging)?;
        sync(&draft)?;
        fs::rename(&draft, &self.root).inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        sync(&self.path)?;
        sync(&self.path.join(".."))
    }

    /// The number in the name of one of this sink's finished files.
    fn number_of(&self, name: &str) -> Option<u64> {
        let (number, _) = name.strip_prefix(&self.stem)?.strip_prefix('-')?.split_once('.')?;
        let fits = number.len() == TXID_DIGITS && number.bytes().all(|byte| byte.is_ascii_digit());
        number.parse().ok().filter(|_| fits)
    }

    /// What stands for a txid in names and labels.
    pub fn number(&self, txid: Txid) -> u64 {
        txid.saturating_add(self.shift)
    }

    /// Goes back to the last commit of a restored log, and numbers later ones after all that has been written.
    /// No file may be open.
    pub fn rewind(&mut self, context: &Recover<'_>) -> io::Result<()> {
        let (published, committed) = (self.published, context.committed.txid);
        let shown = names(&self.path)?.iter().filter_map(|name| self.number_of(name)).max();
        let highest = self.number(published).max(shown.unwrap_or(0));
        let superseded = self.number(committed + 1);
        self.note(published.min(committed), self.shift.max(highest.saturating_sub(committed)))?;
        sync(&self.staging)?;
        if published > committed {
            tracing::warn!(
                "sink `{}` repeats the rows of batches {} to {published}, in the files of {} from number {} on; \
                 they replace the rows with a `_txid` from {superseded} to {highest}",
                context.name,
                committed + 1,
                self.path.display(),
                self.number(committed + 1),
            );
        }
        Ok(())
    }

    /// The name of the file that starts with a commit.
    pub fn file_name(&self, first: Txid, extension: &str) -> String {
        format!("{}-{:0TXID_DIGITS$}.{extension}", self.stem, self.number(first))
    }

    fn open_path(&self, name: &str) -> PathBuf {
        self.staging.join(format!("{name}{OPEN}"))
    }

    /// The names under which the open files will show.
    pub fn open_files(&self) -> io::Result<Vec<String>> {
        Ok(names(&self.staging)?
            .iter()
            .filter_map(|name| name.strip_suffix(OPEN))
            .map(String::from)
            .collect())
    }

    /// Makes an empty open file, durably: from now on, its absence means that it has been shown.
    pub fn create(&self, name: &str) -> io::Result<File> {
        let file = File::create_new(self.open_path(name))?;
        sync(&self.staging).map(|()| file)
    }

    pub fn reopen(&self, name: &str) -> io::Result<File> {
        File::options().read(true).write(true).open(self.open_path(name))
    }

    /// Moves an open file into view, or removes it if it is empty.
    pub fn finish(&self, name: &str) -> io::Result<()> {
        let open = self.open_path(name);
        if fs::metadata(&open)?.len() == 0 {
            return fs::remove_file(open);
        }
        fs::rename(open, self.path.join(name))?;
        sync(&self.path)?;
        sync(&self.staging)
    }

    /// Notes that a commit is being published. The note only guards against a log that has gone back, so it is
    /// not worth a sync of its own.
    pub fn note_published(&mut self, txid: Txid) -> io::Result<()> {
        self.note(txid, self.shift)
    }

    fn note(&mut self, txid: Txid, shift: u64) -> io::Result<()> {
        let path = |txid, shift| match shift {
            0 => self.staging.join(format!("{PUBLISHED}{txid}")),
            _ => self.staging.join(format!("{PUBLISHED}{txid}+{shift}")),
        };
        fs::rename(path(self.published, self.shift), path(txid, shift))?;
        (self.published, self.shift) = (txid, shift);
        Ok(())
    }

    /// Our error for a failure in the staging folder.
    pub fn error(&self, cause: &io::Error) -> Error {
        if cause.kind() != io::ErrorKind::NotFound {
            return self.io_error(cause);
        }
        if self.find_staging().ok().flatten().is_some_and(|(.., epoch)| epoch > self.epoch) {
            return self.fenced();
        }
        let root = self.root.display();
        let message = format!("{root} has been moved or changed; restore it, or give the sink a new name");
        Error::new(ErrorKind::Mismatch, message)
    }

    fn fenced(&self) -> Error {
        Error::new(
            ErrorKind::Fenced,
            format_args!("{}: a newer run has taken over the sink", self.path.display()),
        )
    }

    fn io_error(&self, cause: &io::Error) -> Error {
        use io::ErrorKind::{
            AlreadyExists, InvalidFilename, NotADirectory, PermissionDenied, ReadOnlyFilesystem,
        };
        let (kind, remedy) = match cause.kind() {
            AlreadyExists | InvalidFilename | NotADirectory | PermissionDenied | ReadOnlyFilesystem => {
                (ErrorKind::Config, "give the sink a folder that it may write to")
            }
            _ => (ErrorKind::Unavailable, "check the disk and its free space"),
        };
        Error::new(kind, format_args!("cannot write to {}: {cause}; {remedy}", self.path.display()))
    }
}

fn is_race(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty)
}

/// The txid and the shift.
fn published_in(staging: &Path) -> io::Result<(Txid, u64)> {
    let parse = |name: &String| {
        let note = name.strip_prefix(PUBLISHED)?;
        let (txid, shift) = note.split_once('+').unwrap_or((note, "0"));
        txid.parse().ok().zip(shift.parse().ok())
    };
    names(staging)?.iter().find_map(parse).ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn names(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Keeps a name from leaving the folder or hiding its files.
fn escape(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(name, ESCAPED).to_string()
}
