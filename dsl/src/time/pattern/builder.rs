//! Saying what a pattern is.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::rules::{Rules, StepRule};
use crate::clock::millis;
use crate::draft::Draft;

const DEFAULT_LIMIT: usize = 1000;

/// A sequence of steps for [`pattern`](crate::time::TimedGroups::pattern) to find among each key's tuples.
///
/// Each tuple that fits the first step begins an *attempt*. An attempt takes the first tuples that fit its steps, passes
/// over the others, and never goes back. Conditions must depend on the tuple alone.
///
/// ```
/// # use leister::{prelude::*, testing::*, time::*};
/// # let ms = std::time::Duration::from_millis;
/// let find = |pattern: Pattern<(i64, char)>, letters: &str| {
///     collect([(0..).zip(letters.chars())], |events| {
///         let (timed, _) = events.event_time(EventTime::lateness(ms(0)), |it| Timestamp::from_millis(it.0));
///         let found = timed.group_by(|_| ()).pattern("found", Opaque::memory(), pattern).matches;
///         found.into_stream().map(|(_, found)| found.tuples().map(|it| it.0).collect::<Vec<_>>())
///     })
/// };
/// let is = |letter| move |event: &(i64, char)| event.1 == letter;
/// let a = || Pattern::within(ms(10)).then(is('a'));
///
/// assert_eq!(find(a().then(is('b')), "axb")?, [[0, 2]]);
/// assert_eq!(find(a().next(is('b')), "axbab")?, [[3, 4]]);
/// assert_eq!(find(a().times(2).then(is('b')), "axaab")?, [[0, 2, 4]]);
/// assert_eq!(find(a().at_least(2).then(is('b')), "axaab")?, [[0, 2, 3, 4]]);
/// assert_eq!(find(a().times(2).in_a_row(), "axaa")?, [[2, 3]]);
/// assert_eq!(find(a().without(is('b')), "aba")?, [[2]]);
/// assert_eq!(find(a().times(2).overlapping(), "aaa")?, [[0, 1], [1, 2]]);
/// assert!(find(a().then(is('b')).limit(2), "aaa").is_err());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
#[doc(alias("CEP", "MATCH_RECOGNIZE"))]
pub struct Pattern<T> {
    steps: Vec<StepRule<T>>,
    within: Duration,
    overlapping: bool,
    limit: usize,
    /// The first call that made no sense.
    mistake: Option<String>,
}

impl<T> Pattern<T> {
    /// Begins a pattern whose tuples are all less than `time` after its first.
    pub fn within(time: Duration) -> Self {
        Self { steps: Vec::new(), within: time, overlapping: false, limit: DEFAULT_LIMIT, mistake: None }
    }

    /// Adds a step: a tuple that `fits`. Others may come before it.
    #[doc(alias("followedBy", "begin"))]
    pub fn then(mut self, fits: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.steps.push(StepRule {
            fits: Arc::new(fits),
            least: 1,
            takes_more: false,
            adjoins: false,
            in_a_row: false,
            forbidden: Vec::new(),
        });
        self
    }

    /// Adds a step whose first tuple is the key's very next after the step before.
    pub fn next(self, fits: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.edit("next", |_| {}).then(fits).edit("next", |step| step.adjoins = true)
    }

    /// Makes the last step take exactly `count` tuples.
    pub fn times(self, count: usize) -> Self {
        self.repeat("times", count, false)
    }

    /// Makes the last step take `count` tuples, and then all that fit until the next step begins. If there is no next
    /// step, the match comes when the time is over or, with [`in_a_row`](Self::in_a_row), when the row ends.
    #[doc(alias("oneOrMore", "timesOrMore"))]
    pub fn at_least(self, count: usize) -> Self {
        self.repeat("at_least", count, true)
    }

    /// Allows no other tuple of the key between those of the last step.
    #[doc(alias = "consecutive")]
    pub fn in_a_row(self) -> Self {
        self.edit("in_a_row", |step| step.in_a_row = true)
    }

    /// Ends an attempt if such a tuple comes once the last step has enough tuples, and before the next begins. If there
    /// is no next step, that holds until the time is over, and the match comes then.
    #[doc(alias = "notFollowedBy")]
    pub fn without(self, forbidden: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.edit("without", |step| step.forbidden.push(Arc::new(forbidden)))
    }

    /// Lets matches share tuples. Otherwise a match ends every attempt that has taken one of its tuples.
    pub fn overlapping(self) -> Self {
        Self { overlapping: true, ..self }
    }

    /// The most tuples that a key's attempts hold, 1,000 by default. Beyond it the oldest attempt is given up, and the
    /// key is [rejected](super::Matched::rejected).
    pub fn limit(self, tuples: usize) -> Self {
        Self { limit: tuples, ..self }
    }

    fn repeat(mut self, call: &str, count: usize, takes_more: bool) -> Self {
        if count == 0 {
            self.mistake.get_or_insert(format!("`{call}` needs 1 or more; for none, use `without`"));
        } else if self.steps.last().is_some_and(|step| !step.forbidden.is_empty()) {
            self.mistake
                .get_or_insert(format!("`{call}` cannot repeat a `without`; put it right after its step"));
        }
        self.edit(call, |step| {
            step.least = count;
            step.takes_more = takes_more;
        })
    }

    fn edit(mut self, call: &str, change: impl FnOnce(&mut StepRule<T>)) -> Self {
        match self.steps.last_mut() {
            Some(step) => change(step),
            None => _ = self.mistake.get_or_insert(format!("`{call}` follows no step; begin with `then`")),
        }
        self
    }

    /// What is wrong refuses the node.
    pub(super) fn check(self, node: &Draft) -> Rules<T> {
        let Self { steps, within, overlapping, limit, mistake } = self;
        let needed = steps.iter().map(|step| step.least).fold(0, usize::saturating_add);
        if let Some(mistake) = mistake {
            node.misuse(mistake);
        } else if steps.is_empty() {
            node.misuse("the pattern has no step; add one with `then`");
        } else if needed > limit {
            node.misuse(format_args!(
                "a match needs {needed} tuples, and a key holds {limit}; raise the `limit`"
            ));
        }
        Rules { steps, within: millis(node, "the pattern's time", within, 1), overlapping, limit }
    }
}

impl<T> fmt::Debug for Pattern<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pattern")
            .field("within", &self.within)
            .field("steps", &self.steps.len())
            .finish_non_exhaustive()
    }
}
