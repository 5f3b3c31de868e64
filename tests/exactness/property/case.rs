//! What is generated.

use std::collections::BTreeMap;

use leister::ErrorKind;
use leister::Guarantee::{self, NonTransactional, Opaque, Transactional};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Path, Verdict};

#[derive(Clone, Debug)]
pub struct Case {
    pub path: Path,
    pub spout: Guarantee,
    /// Of the trails, and of the other states.
    pub states: [Guarantee; 2],
    /// By partition.
    pub keys: Vec<Vec<u32>>,
    /// How many tuples a partition gives to a batch. Each attempt takes them in another order.
    pub cuts: Vec<usize>,
    /// Each run takes the next.
    pub workers: Vec<usize>,
    pub max_pending: usize,
    pub encode_exchanges: bool,
    pub shape: Shape,
    /// By the number of the call to a store.
    pub store_faults: BTreeMap<usize, Verdict>,
    /// By the number of the call to a function.
    pub function_faults: BTreeMap<usize, FunctionFault>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub fork_and_merge: bool,
    pub shuffle: bool,
    /// A state that is fed by the new values of the counts.
    pub derived: bool,
    /// A state that is fed by what each batch reads from the counts.
    pub reads: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum FunctionFault {
    Error,
    Panic,
    Delay,
}

impl Case {
    pub fn is_exact(&self) -> bool {
        self.path == Path::Fast || !self.states.contains(&NonTransactional)
    }
}

pub fn any(path: Path) -> impl Strategy<Value = Case> {
    let state = || {
        select(&[Opaque, Opaque, Opaque, Transactional, Transactional, Transactional, NonTransactional][..])
    };
    let kinds = (select(&[Opaque, Transactional][..]), [state(), state()]).prop_filter(
        "that is refused",
        move |(spout, states)| {
            path == Path::Fast || *spout == Transactional || !states.contains(&Transactional)
        },
    );
    let input = (vec(vec(0..8u32, 0..30), 1..4), vec(0..7usize, 1..8));
    let settings = (vec(1..5usize, 1..3), 1..6usize, prop::bool::weighted(0.2));
    let shape = [prop::bool::ANY; 4].prop_map(|[fork_and_merge, shuffle, derived, reads]| Shape {
        fork_and_merge,
        shuffle,
        derived,
        reads,
    });
    let error = || select(&[ErrorKind::Failed, ErrorKind::Unavailable, Verdict::DEATH][..]);
    let verdict = prop_oneof![
        error().prop_map(Verdict::Fail),
        error().prop_map(Verdict::LoseReply),
        (0..25usize).prop_map(Verdict::ArriveAfter),
    ];
    let calls = if path == Path::Fast { 50usize } else { 150 };
    let in_function = select(&[FunctionFault::Error, FunctionFault::Panic, FunctionFault::Delay][..]);
    let faults = (btree_map(0..calls, verdict, 0..8), btree_map(0..120usize, in_function, 0..5));

    (kinds, input, settings, shape, faults).prop_map(move |(kinds, input, settings, shape, faults)| Case {
        path,
        spout: kinds.0,
        states: kinds.1,
        keys: input.0,
        cuts: input.1,
        workers: settings.0,
        max_pending: settings.1,
        encode_exchanges: settings.2,
        shape,
        store_faults: faults.0,
        function_faults: faults.1,
    })
}
