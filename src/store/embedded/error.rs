//! The two ways in which the store fails.

use std::fmt;

use crate::{Error, ErrorKind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub fn damaged(what: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, format_args!("the stored data is damaged ({what}); restore a backup"))
}

pub fn disk_failed(cause: impl fmt::Display) -> Error {
    let message = format_args!("cannot read or write the disk ({cause}); check its free space and health");
    Error::new(ErrorKind::Unavailable, message)
}

pub fn cut_short() -> Error {
    damaged("the data file is cut short")
}

pub fn lost_commit(commit: u64) -> Error {
    damaged(format_args!("commit {commit} was synced, but cannot be read"))
}
