//! Threads that are named after their role.

use crate::{Error, ErrorKind};

pub fn thread(role: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(format!("leister-{role}"))
}

pub fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Config, format!("a thread cannot be started: {cause}; use fewer workers"))
}
