use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, ErrorKind};

/// Runs the user's code, and turns a panic into an error. The caller throws away whatever the code had in hand.
pub(crate) fn contain<T, E: Into<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(Into::into),
        Err(panic) => {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::new(
                ErrorKind::Failed,
                format_args!("panicked: {}", text.unwrap_or("with no message")),
            ))
        }
    }
}
