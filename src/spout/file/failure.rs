//! Errors of the file system, with the path that they are about.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind};

pub(super) struct Failure {
    path: PathBuf,
    cause: io::Error,
}

impl Failure {
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }

    /// Bad content is never retried. `otherwise` is the kind for a path that cannot be read.
    pub fn into_error(self, otherwise: ErrorKind) -> Error {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof, Unsupported};
        let (path, cause) = (self.path.display(), self.cause);
        match cause.kind() {
            _ if cause.raw_os_error().is_some() => {}
            Unsupported => return Error::new(ErrorKind::Input, format_args!("{path}: {cause}")),
            InvalidData | InvalidInput | UnexpectedEof => {
                let message = format!("{path} is damaged or cut short ({cause}); replace or remove it");
                return Error::new(ErrorKind::Input, message);
            }
            _ => {}
        }
        Error::new(otherwise, format_args!("cannot read {path}: {cause}"))
    }
}
