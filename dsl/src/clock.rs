//! The clock of the batches, which never goes back.

use std::time::Duration;

use crate::Error;
use crate::draft::Draft;
use crate::exec::Env;
use crate::ids::StateId;

/// Its name in the batch log. No state can have it.
const SAVED_AS: &str = ".clock";
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

/// The time of the current batch: its clock, or a later one that an earlier batch had.
#[derive(Default)]
pub(crate) struct Now(Option<i64>);

impl Now {
    pub(crate) fn read(&mut self, env: &Env) -> Result<i64, Error> {
        let before = match self.0 {
            Some(before) => before,
            None => env.resources.saved.get(SAVED_AS)?.unwrap_or(i64::MIN),
        };
        Ok(*self.0.insert(before.max(env.clock())))
    }

    /// Reads it, if the state has a `ttl`.
    pub(crate) fn for_ttl(&mut self, env: &Env, state: StateId) -> Result<Option<i64>, Error> {
        env.plan.states[state].ttl().map(|_| self.read(env)).transpose()
    }

    /// Reads it, and has it commit with the batch.
    pub(crate) fn save(&mut self, env: &Env) -> Result<i64, Error> {
        let now = self.read(env)?;
        if env.site.worker == 0 {
            env.report.borrow_mut().saved.set_json(SAVED_AS, Some(now.to_string()));
        }
        Ok(now)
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
