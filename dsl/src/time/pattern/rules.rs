//! A pattern that has been checked.

use std::fmt;
use std::sync::Arc;

pub(super) type Condition<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

pub(super) struct Rules<T> {
    /// At least one.
    pub steps: Vec<StepRule<T>>,
    pub within: i64,
    pub overlapping: bool,
    /// The most tuples that a key holds.
    pub limit: usize,
}

#[derive(Clone)]
pub(super) struct StepRule<T> {
    pub fits: Condition<T>,
    pub least: usize,
    /// It goes on taking tuples once it has `least`.
    pub takes_more: bool,
    /// No tuple may come between the step before and this one.
    pub adjoins: bool,
    /// No other tuple may come between this step's.
    pub in_a_row: bool,
    /// What must not come between this step and the next, or the end of the time.
    pub forbidden: Vec<Condition<T>>,
}

/// The state's stored shape, so its wording must never change.
impl<T> fmt::Display for Rules<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pattern within {} ms", self.within)?;
        for step in &self.steps {
            write!(f, ", {} {}", if step.adjoins { "next" } else { "then" }, step.least)?;
            let forbids = !step.forbidden.is_empty();
            let marks = [(step.takes_more, " or more"), (step.in_a_row, " in a row"), (forbids, ", without")];
            marks.iter().filter(|mark| mark.0).try_for_each(|mark| f.write_str(mark.1))?;
        }
        Ok(())
    }
}
