//! What stays the same throughout one schedule.

use fastrand::Rng;
use leister_dsl::__private::{AnyRequest, FunctionId};
use serde::{Deserialize, Serialize};

use super::timed::{DISORDER, FIRST_TIME, Verb};
use crate::Guarantee::{self, NonTransactional, Opaque, Transactional};
use crate::store::Codec;

pub(super) const PARTITIONS: usize = 2;
/// Every state's keys are below this.
pub(super) const KEYS: u8 = 8;

/// How far each partition has been read.
pub(super) type Offsets = [usize; PARTITIONS];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Tuple {
    pub key: u8,
    pub partition: u8,
    /// Unique, and above 0.
    pub id: u64,
    /// Unique too.
    pub time: i64,
    /// A time verb's store refuses the value that it goes into.
    pub poisoned: bool,
    /// A random number.
    pub choice: u8,
}

/// The states that a topology can have. Each maps a `u8` to a `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    /// An order-sensitive reducer. Every topology has it.
    Trails,
    /// A combiner.
    Counts,
    /// Fed by the new values of `Trails`.
    Echoes,
    /// Fed by what each batch reads from `Trails`.
    Reads,
    /// A state machine that removes keys.
    Toggles,
    /// The user's own `State`.
    Own,
}

impl Table {
    pub(super) const ALL: [Self; 6] =
        [Self::Trails, Self::Counts, Self::Echoes, Self::Reads, Self::Toggles, Self::Own];

    pub(super) fn name(self) -> &'static str {
        ["trails", "counts", "echoes", "reads", "toggles", "own"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct StateChoice {
    pub table: Table,
    pub kind: Guarantee,
    /// The log is in store 0.
    pub store: usize,
}

#[derive(Debug)]
pub(super) struct Scenario {
    pub input: [Vec<Tuple>; PARTITIONS],
    pub spout: Guarantee,
    pub bounded: bool,
    pub states: Vec<StateChoice>,
    pub verbs: Vec<Verb>,
    pub staging_sink: bool,
    pub outbox_sink: bool,
    pub fast_path: bool,
    /// Several runs can reach the stores at once.
    pub shared: bool,
    pub codec: Codec,
    pub write_size: usize,
    pub faults: u32,
    pub queries: u32,
    pub restores: bool,
    /// They are store 0.
    pub checkpoints: bool,
}

impl Scenario {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let keys = rng.u8(1..=KEYS);
        let verbs: Vec<Verb> = (0..[0, 0, 1, 2][rng.usize(..4)]).map(|_| Verb::random(rng)).collect();
        let most = if verbs.is_empty() { 6 } else { 12 };
        let poisoned = rng.bool();
        let mut taken = std::collections::BTreeSet::new();
        let input = [0, 1].map(|partition| {
            let count = rng.u64(most / 2..=most);
            let mut latest = FIRST_TIME;
            let tuple = |offset| {
                latest += rng.i64(0..=10);
                let mut time = latest - rng.i64(0..=DISORDER);
                while !taken.insert(time) {
                    time += 1;
                }
                latest = latest.max(time);
                let id = 100 * u64::from(partition) + offset;
                let poisoned = poisoned && rng.u8(..7) == 0;
                Tuple { key: rng.u8(..keys), partition, id, time, poisoned, choice: rng.u8(..) }
            };
            (1..=count).map(tuple).collect()
        });

        let spout = if rng.bool() { Opaque } else { Transactional };
        let one_store = rng.u8(..4) == 0;
        let fast_path = one_store && rng.u8(..4) > 0;
        let mut states = Vec::new();
        for table in Table::ALL {
            if table != Table::Trails && (rng.u8(..4) > 0 || table == Table::Own && fast_path) {
                continue;
            }
            let kind = match rng.u8(..6) {
                0 if fast_path => NonTransactional,
                0 | 1 if table == Table::Counts => NonTransactional,
                0..4 if fast_path || spout == Transactional => Transactional,
                _ => Opaque,
            };
            states.push(StateChoice { table, kind, store: if one_store { 0 } else { rng.usize(1..=2) } });
        }
        Self {
            input,
            spout,
            // Only the end of the input closes every window.
            bounded: rng.bool() || !verbs.is_empty(),
            states,
            verbs,
            staging_sink: rng.u8(..4) == 0,
            outbox_sink: rng.u8(..4) == 0,
            fast_path,
            shared: rng.u8(..4) > 0,
            codec: if rng.u8(..4) == 0 { Codec::Json } else { Codec::MessagePack },
            write_size: [1, 1, 2, usize::MAX][rng.usize(..4)],
            faults: rng.u32(1..=6),
            queries: rng.u32(..=6),
            restores: rng.u8(..6) == 0,
            checkpoints: false,
        }
    }

    /// Mostly with every state in the checkpoints, and otherwise with some.
    pub(super) fn with_checkpoints(mut self, rng: &mut Rng) -> Self {
        self.states.retain(|state| state.table != Table::Own);
        let all = self.fast_path || rng.u8(..3) > 0;
        self.states.iter_mut().filter(|_| all || rng.bool()).for_each(|state| state.store = 0);
        Self {
            fast_path: self.fast_path || all && rng.u8(..6) > 0,
            shared: true,
            codec: Codec::MessagePack,
            faults: rng.u32(2..=10),
            restores: false,
            checkpoints: true,
            ..self
        }
    }

    pub(super) fn kind(&self, table: Table) -> Option<Guarantee> {
        self.states.iter().find(|state| state.table == table).map(|state| state.kind)
    }

    pub(super) fn may_over_count(&self, table: Table) -> bool {
        !self.fast_path && self.kind(table) == Some(NonTransactional)
    }

    pub(super) fn ends(&self) -> Offsets {
        self.input.each_ref().map(Vec::len)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Query {
    Scan(Table),
    /// Some keys of `Trails`, and then of this state.
    Pair(Table),
}

/// A key with its trail, and its value in another state.
pub(super) type Pair = ((u8, Option<u64>), Option<u64>);

/// Makes a query for some keys.
pub(super) type NewRequest = Box<dyn Fn(Vec<u8>) -> (FunctionId, AnyRequest)>;
