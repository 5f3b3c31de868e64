//! The clock of the batches, which never goes back.

use std::time::Duration;

use crate::exec::{Env, Wiring};
use crate::plan::Draft;

/// Its name in the batch log. No state can have it.
const SAVED_AS: &str = ".clock";
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

/// The latest clock reading of any batch so far. Its holder must [`save`](Self::save) it in every batch.
pub(crate) struct Now(i64);

impl Now {
    pub(crate) fn new(wiring: &Wiring<'_>) -> Self {
        let saved = wiring.resources.saved.get(SAVED_AS).unwrap_or_else(|error| {
            wiring.probe().fail(error);
            None
        });
        Self(saved.unwrap_or(i64::MIN))
    }

    #[inline]
    pub(crate) fn read(&self, env: &Env) -> i64 {
        self.0.max(env.header.borrow().clock)
    }

    pub(crate) fn save(&mut self, env: &Env) -> i64 {
        self.0 = self.read(env);
        if env.site.worker == 0 {
            env.report.borrow_mut().saved.set_json(SAVED_AS, Some(self.0.to_string()));
        }
        self.0
    }
}

/// A length in milliseconds. The node is refused if it is under `least`, or over what time arithmetic allows for.
pub(crate) fn millis(node: &Draft, what: &str, length: Duration, least: i64) -> i64 {
    let whole = length.min(LONGEST).as_millis() as i64;
    if whole < least || Duration::from_millis(whole as u64) != length {
        node.misuse(format_args!(
            "{what} is {length:?}; it must be whole milliseconds, from {least} ms to 100 years"
        ));
    }
    whole.max(least)
}
