//! Panics as errors.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, ErrorKind};

/// Runs the user's code, and turns a panic into an error. The caller throws away whatever the code had in hand.
pub fn contain<T, E: Into<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    contain_panic(work)?.map_err(Into::into)
}

/// Like [`contain`], for work that gives no error of its own.
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(panicked)
}

fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::new(ErrorKind::Failed, format_args!("panicked: {}", text.unwrap_or("with no message")))
}
