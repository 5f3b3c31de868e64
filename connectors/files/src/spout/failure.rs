//! Errors in reading a file, with the path that they are about.

use std::fmt;
use std::io::{self, ErrorKind as Io};
use std::path::{Path, PathBuf};

use leister_core::{Error, ErrorKind};

pub(super) struct Failure {
    pub path: PathBuf,
    cause: io::Error,
}

impl Failure {
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }

    /// Whether the fault lies in the file's content, so that trying again does not help.
    pub fn is_in_content(&self) -> bool {
        self.damage().is_some() || self.is(&[Io::Unsupported])
    }

    /// What is wrong with a file that cannot be decompressed.
    pub fn damage(&self) -> Option<String> {
        if self.is(&[Io::FileTooLarge]) {
            return Some(self.cause.to_string());
        }
        self.is_damaged().then(|| format!("the file is damaged ({}); replace or remove it", self.cause))
    }

    /// `otherwise` is the kind for a path that cannot be read.
    pub fn into_error(self, otherwise: ErrorKind) -> Error {
        Error::new(if self.is_in_content() { ErrorKind::Input } else { otherwise }, self)
    }

    fn is_damaged(&self) -> bool {
        self.is(&[Io::InvalidData, Io::InvalidInput, Io::UnexpectedEof])
    }

    fn is(&self, kinds: &[Io]) -> bool {
        self.cause.raw_os_error().is_none() && kinds.contains(&self.cause.kind())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        let cause = &self.cause;
        if self.is_damaged() {
            write!(f, "{path} is damaged or cut short ({cause}); replace or remove it")
        } else if self.is_in_content() {
            write!(f, "{path}: {cause}")
        } else {
            write!(f, "cannot read {path}: {cause}")
        }
    }
}
