//! The time verbs and views of a scenario. Each sends [`Row`]s to one sink, and they are compared with a recomputation.
//!
//! Every value lists the tuples that went into it, so a tuple that is lost or counted twice shows.

#[cfg(feature = "views")]
mod changes;
mod check;
mod composed;
mod late;
mod recompute;
mod sink;
mod topology;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

pub(super) use self::recompute::Read;
pub(super) use self::sink::Output;
pub(super) use self::topology::add;
use super::scenario::Tuple;

/// A tuple is at most this much earlier than one before it in its partition.
pub(super) const DISORDER: i64 = 12;
/// The clock moves in steps of this, and nothing is due at such a time, so no tie has to be broken.
pub(super) const TICK: i64 = 10;
/// The stores refuse a value that holds this.
pub(super) const POISON: &str = "unstorable";
/// A midnight falls within the input.
pub(super) const FIRST_TIME: i64 = DAY - 30;

const DAY: i64 = 86_400_000;
const TTL: i64 = 15;
/// Of sessions and ids that late tuples come to. It is under the disorder.
const SHORT: i64 = 6;
const WITHIN: i64 = 25;
const BEFORE: i64 = 7;
const AFTER: i64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Shape {
    /// A length and a slide.
    Sliding(i64, i64),
    /// A length and an offset.
    Shifted(i64, i64),
    Days,
    /// In a zone half an hour off, and shifted to meet at midnight.
    Hours,
    /// Shifted to meet at the same midnight.
    Weeks,
    Session(i64),
    /// A length and a slide, in tuples.
    Count(usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Verb {
    /// With `retained`, it allows no lateness, and corrects its windows instead.
    Window {
        shape: Shape,
        reducer: bool,
        retained: bool,
        early: bool,
    },
    /// A state machine in processing time, which some tuples correct.
    Timers,
    Ttl,
    Dedup,
    Join,
    /// It allows no lateness, so some tuples are late.
    Hasty(Hasty),
    Composed {
        kind: composed::Composed,
        strict: bool,
    },
    #[cfg(feature = "views")]
    View,
    /// The same as a durable view: of the state, or of a stream of its changes.
    #[cfg(feature = "views")]
    Durable {
        of_stream: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Hasty {
    Sessions {
        reducer: bool,
    },
    /// Two tuples that open, and then one that does not; with `absence`, one that opens and no other kind after it.
    Pattern {
        absence: bool,
    },
    Dedup,
    Ttl,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Row {
    Window {
        key: u8,
        start: i64,
        end: i64,
        revision: u32,
        ids: Vec<u64>,
    },
    /// A key, a window and its ids so far.
    Early(u8, (i64, i64), Vec<u64>),
    /// A key, the time of the match and its ids.
    Matched(u8, i64, Vec<u64>),
    /// A key, its timer and its value.
    Fired(u8, i64, Vec<u64>),
    Changed(u8, Option<Vec<u64>>),
    First(u64),
    Pair(u64, Option<u64>),
    Rejected(u8),
    Late(u64),
}

impl Row {
    fn key(&self) -> Option<u8> {
        match *self {
            Self::Window { key, .. }
            | Self::Early(key, ..)
            | Self::Matched(key, ..)
            | Self::Fired(key, ..)
            | Self::Changed(key, _)
            | Self::Rejected(key) => Some(key),
            _ => None,
        }
    }
}

impl Verb {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let shapes = [
            Shape::Sliding(15, 15),
            Shape::Sliding(20, 10),
            Shape::Shifted(15, 4),
            [Shape::Days, Shape::Hours, Shape::Weeks][rng.usize(..3)],
            Shape::Session(13),
            Shape::Count(2, 2),
            Shape::Count(3, 1),
        ];
        match rng.usize(..23) {
            0..3 => Self::Timers,
            3 => Self::Ttl,
            4 => Self::Dedup,
            5 => Self::Join,
            14 | 15 => Self::Composed { kind: composed::Composed::random(rng), strict: rng.bool() },
            #[cfg(feature = "views")]
            6 if rng.bool() => Self::Durable { of_stream: rng.bool() },
            #[cfg(feature = "views")]
            6 => Self::View,
            7 | 8 => Self::Hasty(Hasty::Sessions { reducer: rng.bool() }),
            9 | 10 => Self::Hasty(Hasty::Pattern { absence: rng.bool() }),
            11 | 12 => Self::Hasty(Hasty::Dedup),
            13 => Self::Hasty(Hasty::Ttl),
            _ => {
                let shape = shapes[rng.usize(..shapes.len())];
                let retained = !matches!(shape, Shape::Count(..)) && rng.u8(..3) == 0;
                Self::Window { shape, reducer: rng.u8(..3) == 0, retained, early: rng.bool() }
            }
        }
    }
}

/// What a tuple does to its key's state machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    /// It sets the timer so far ahead.
    Set(i64),
    Cancel,
    Keep,
    /// It goes to `correct_from`, and removes the key.
    Remove,
    /// It goes to `correct_from`, and replaces the value.
    Overwrite,
}

impl Tuple {
    fn action(&self) -> Action {
        use Action::*;
        [Set(5), Set(5), Set(15), Set(25), Cancel, Keep, Remove, Remove, Overwrite][self.choice as usize % 9]
    }

    /// Whether it fits the first step of a pattern.
    fn opens(&self) -> bool {
        !self.choice.is_multiple_of(3)
    }

    /// Its id for `dedup_within`, which only its own partition has.
    fn repeated_id(&self) -> (u8, u8) {
        (self.partition, self.choice % 3)
    }

    /// The key in event time, which both partitions feed.
    fn shared_key(&self) -> u8 {
        self.key % 2
    }

    /// The key in processing time, where only a partition's own order is known.
    fn own_key(&self) -> u8 {
        self.partition
    }
}
