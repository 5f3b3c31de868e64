//! The tuples and the steps that pipelines are made of.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde::{Deserialize, Serialize};

pub const KEYS: u8 = 5;

/// It uses the serde attributes that only a self-describing codec can read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Row {
    pub key: u8,
    #[serde(flatten)]
    body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Body {
    Nothing,
    Sale { amount: i64 },
    Refund { amount: Amount },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Number(i64),
    Text(String),
}

impl Row {
    pub fn new(key: u8, amount: i64) -> Self {
        let body = match amount % 997 {
            0 => Body::Nothing,
            amount @ 1.. => Body::Sale { amount },
            amount if amount % 2 == 0 => Body::Refund { amount: Amount::Number(amount) },
            amount => Body::Refund { amount: Amount::Text(amount.to_string()) },
        };
        Self { key: key % KEYS, body }
    }

    pub fn amount(&self) -> i64 {
        match &self.body {
            Body::Nothing => 0,
            Body::Sale { amount } | Body::Refund { amount: Amount::Number(amount) } => *amount,
            Body::Refund { amount: Amount::Text(text) } => text.parse().unwrap(),
        }
    }

    pub fn rekeyed(&self) -> Self {
        Self::new(self.amount().rem_euclid(KEYS.into()) as u8, self.amount() + i64::from(self.key))
    }

    pub fn paired(key: u8, left: Option<Row>, right: Option<Row>) -> Self {
        Self::new(key, mix(left.map_or(11, |row| row.amount()), right.map_or(13, |row| row.amount())))
    }
}

/// A fold whose result depends on the order.
pub fn mix(total: i64, amount: i64) -> i64 {
    (total * 31 + amount + 1) % 997
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Map,
    Filter,
    FlatMap,
    TryMap,
    Flaky,
    LookUpStatic,
    Shuffle,
    LocalOrShuffle,
    PartitionBy,
    Partition,
    Global,
    BatchGlobal,
    Hint,
    BroadcastDistinct,
    Distinct,
    Sort,
    FirstN,
    MinBy,
    MaxBy,
    Sum,
    CountShares,
    Latest,
    GroupSum,
    GroupFold,
    GroupChain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stateful {
    Sum,
    Fold,
    Chain,
    GlobalSum,
    Machine,
    Table,
    LookUp,
}

#[derive(Clone, Copy, Debug)]
pub enum Meeting {
    Merge,
    Inner,
    Left,
    Right,
    Outer,
    Cogroup,
}

#[derive(Clone, Debug)]
pub enum Step {
    Verb(Verb),
    State {
        verb: Stateful,
        transactional: bool,
    },
    /// The stream meets a fork of itself that has gone through these steps.
    Fork(Meeting, Vec<Step>),
}

pub fn row() -> impl Strategy<Value = Row> {
    (0..KEYS, -9..10_i64).prop_map(|(key, amount)| Row::new(key, amount))
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    use {Meeting::*, Verb::*};
    let verbs = vec![
        Map,
        Filter,
        FlatMap,
        TryMap,
        Flaky,
        LookUpStatic,
        Shuffle,
        LocalOrShuffle,
        PartitionBy,
        Partition,
        Global,
        BatchGlobal,
        Hint,
        BroadcastDistinct,
        Distinct,
        Sort,
        FirstN,
        MinBy,
        MaxBy,
        Sum,
        CountShares,
        Latest,
        GroupSum,
        GroupFold,
        GroupChain,
    ];
    let stateful = {
        use Stateful::*;
        vec![Sum, Fold, Chain, GlobalSum, Machine, Table, LookUp]
    };
    let state = (select(stateful), any::<bool>())
        .prop_map(|(verb, transactional)| Step::State { verb, transactional });
    let simple = prop_oneof![5 => select(verbs).prop_map(Step::Verb), 2 => state];
    let fork = (select(vec![Merge, Merge, Inner, Left, Right, Outer, Cogroup]), vec(simple.clone(), 0..4));
    let step = prop_oneof![5 => simple, 1 => fork.prop_map(|(meeting, steps)| Step::Fork(meeting, steps))];
    vec(step, 1..7).prop_map(|steps| sort_where_needed(steps, true))
}

/// Sorts before each step that depends on the order of its tuples, where the steps before promise none.
fn sort_where_needed(steps: Vec<Step>, mut ordered: bool) -> Vec<Step> {
    use Verb::*;
    let mut settled = Vec::new();
    for step in steps {
        let needs_order = matches!(
            step,
            Step::Verb(MinBy | MaxBy | Latest | GroupFold)
                | Step::State { verb: Stateful::Fold | Stateful::Machine, .. }
        );
        if needs_order && !ordered {
            settled.push(Step::Verb(Sort));
        }
        let step = match step {
            Step::Fork(meeting, steps) => Step::Fork(meeting, sort_where_needed(steps, ordered)),
            step => step,
        };
        ordered = match step {
            Step::Verb(
                Map | Filter | FlatMap | TryMap | Flaky | LookUpStatic | Global | BatchGlobal | Hint,
            ) => ordered,
            Step::Verb(Sort | FirstN | MinBy | MaxBy | Sum | CountShares | Latest) => true,
            _ => false,
        };
        settled.push(step);
    }
    settled
}
