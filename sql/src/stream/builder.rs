//! What is kept while a topology is built: the streams so far, the names of the states, and what is set aside.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use leister::state::{Opaque, StateSpec};
use leister::time::TimedStream;
use leister::{Error, ErrorKind, Rejected, Stream, Topology};
use xxhash_rust::xxh3::xxh3_64;

use crate::mistake::Mistake;
use crate::operators::{Outcome, reject};
use crate::plan::Plan;
use crate::row::{Delta, Key};
use crate::table::{Mode, Selection};

/// Leaves room for a version and a role in the library's 48 bytes.
const LONGEST_NAME: usize = 24;

/// Where an output stands among the edits of its job. All is 0 in a new job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Placement {
    /// Of its states. A rebuild has new ones.
    pub version: u32,
    /// Outputs with the same number share their spouts. A new number reads the tables from their beginning.
    pub reading: u32,
    /// Outputs with the same number began together, and so one can take the changes of the other.
    pub since: u32,
}

/// A materialized view, or the table of an `INSERT`.
#[derive(Clone, Default)]
pub(super) struct Owner {
    pub name: String,
    pub placement: Placement,
    /// The file and line of its statement.
    pub place: (Arc<str>, u64),
}

pub(crate) struct StateInfo {
    pub name: String,
    pub owner: String,
    pub role: &'static str,
    /// The node that it is a part of. For the rows of a view, the node that gives them.
    pub node: Plan,
    /// What it holds, and for how long.
    pub holds: String,
}

#[derive(Clone)]
pub(super) enum Built {
    Plain(Stream<Delta>),
    Timed(TimedStream<Delta>),
}

pub(crate) struct Builder {
    pub topology: Topology,
    pub states: Vec<StateInfo>,
    pub spouts: Vec<String>,
    pub(super) mode: Mode,
    pub(super) owners: BTreeMap<String, Owner>,
    pub(super) owner: Owner,
    /// By the reading and the table.
    pub(super) selections: HashMap<(u32, String), Selection>,
    /// By whose they are, the node, and whether they were asked for with times.
    pub(super) built: HashMap<(String, u128, bool), Built>,
    /// Whether the job reads `dead_letters`, and has not begun to.
    pub(super) takes_dead_letters: bool,
    pub(super) rejected: Vec<Stream<Rejected<String>>>,
}

/// A name of the job's, as the library takes it.
pub(crate) fn stored_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.len() <= LONGEST_NAME && !name.is_empty() && name.chars().all(is_plain) {
        return name.to_owned();
    }
    let start = String::from_iter(name.chars().filter(|&c| is_plain(c)).take(LONGEST_NAME - 9));
    format!("{start}-{:08x}", xxh3_64(name.as_bytes()) as u32)
}

/// The planner asks for times only where there are some.
pub(super) fn untimed() -> Mistake {
    Mistake::new("this query needs a watermark that its input does not have")
}

impl Builder {
    pub(crate) fn new(topology: Topology, mode: Mode) -> Self {
        Self {
            topology,
            mode,
            states: Vec::new(),
            spouts: Vec::new(),
            owners: BTreeMap::new(),
            owner: Owner::default(),
            selections: HashMap::new(),
            built: HashMap::new(),
            takes_dead_letters: false,
            rejected: Vec::new(),
        }
    }

    /// Every output is declared before any is built.
    pub(crate) fn declare(&mut self, name: &str, plan: &Plan, placement: Placement, place: (Arc<str>, u64)) {
        self.owners.insert(name.to_owned(), Owner { name: name.to_owned(), placement, place });
        self.select_columns(plan, placement.reading);
    }

    /// What is built from now on belongs to this output.
    pub(crate) fn begin(&mut self, name: &str) {
        self.owner = self.owners.get(name).cloned().unwrap_or_default();
    }

    /// Names a state after its output and its role.
    pub(super) fn state(
        &mut self,
        role: &'static str,
        node: &Plan,
        holds: impl Into<String>,
    ) -> (String, StateSpec) {
        let Owner { name: owner, placement, .. } = &self.owner;
        let mut name = stored_name(owner);
        if placement.version > 0 {
            name += &format!("-v{}", placement.version);
        }
        name += &format!("-{role}");
        let earlier = self.states.iter().filter(|state| state.owner == *owner && state.role == role).count();
        if earlier > 0 {
            name += &format!("-{}", earlier + 1);
        }
        self.states.push(StateInfo {
            name: name.clone(),
            owner: owner.clone(),
            role,
            node: node.clone(),
            holds: holds.into(),
        });
        (name, Opaque::with_log())
    }

    /// A row whose own place is no longer known gets that of the statement.
    pub(crate) fn set_aside(&mut self, rejected: Stream<Rejected<String>>) {
        let Owner { name, place: (file, line), .. } = self.owner.clone();
        self.rejected.push(rejected.map(move |mut rejected| {
            rejected.cause = format!("{}, in {name}", rejected.cause);
            if rejected.source.is_some() { rejected } else { rejected.at(&*file, line) }
        }));
    }

    pub(super) fn set_aside_keys(&mut self, rejected: Stream<Rejected<Key>>) {
        self.set_aside(rejected.map(|rejected| rejected.map(|key| key.0.cells().to_string())));
    }

    /// Late rows are only counted, unless the job takes dead letters.
    pub(super) fn set_aside_late<T: Send + 'static>(
        &mut self,
        late: Stream<T>,
        of: &Plan,
        row: fn(T) -> Option<Delta>,
    ) {
        if self.takes_dead_letters {
            let names = of.names.clone();
            self.set_aside(late.filter_map(move |tuple| reject(&row(tuple)?, &names, "it is late").err()));
        }
    }

    pub(super) fn settle(&mut self, outcomes: Stream<Outcome>) -> Stream<Delta> {
        let (rows, rejected) = outcomes.try_map_chunks(|outcomes| outcomes);
        self.set_aside(rejected);
        rows
    }

    pub(super) fn settle_timed(&mut self, outcomes: TimedStream<Outcome>) -> TimedStream<Delta> {
        let (rows, rejected) = outcomes.try_map_chunks(|outcomes| outcomes);
        self.set_aside(rejected);
        rows
    }

    /// What nobody has taken as a dead letter stops the job.
    pub(crate) fn finish(&mut self) {
        for rejected in self.rejected.drain(..) {
            let _ = rejected.try_each::<()>(|rejected, _| {
                let message = format!(
                    "{rejected}\n  the row: {:.300}\nhelp: to carry on past such rows, INSERT INTO a table SELECT * FROM dead_letters",
                    rejected.tuple.replace(char::is_control, " ")
                );
                Err(Error::new(ErrorKind::Input, message).into())
            });
        }
    }
}
