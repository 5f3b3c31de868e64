//! The conformance suite for stores.

mod fencing;
mod maps;
mod pages;
mod probe;
mod records;

use anyhow::ensure;

use self::probe::Probe;
use crate::store::{Fence, MapSpec, Store};
use crate::{Error, ErrorKind};

type Check = fn(&dyn Store) -> anyhow::Result<()>;

const ALWAYS: &[(&str, Check)] = &[
    ("a new map is empty", maps::a_new_map_is_empty),
    ("maps are told apart by name", maps::maps_are_told_apart_by_name),
    ("deleting removes everything", maps::deleting_removes_everything),
    ("a read-only map reads", maps::a_read_only_map_reads),
    ("records come back", records::records_come_back),
    ("the last change wins", records::the_last_change_wins),
    ("the log keeps any bytes", records::the_log_keeps_any_bytes),
    ("scans visit every key once", records::scans_visit_every_key_once),
    ("scans outlast writes", records::scans_outlast_writes),
    ("pages add up to a scan", pages::pages_add_up_to_a_scan),
    ("pages outlast writes", pages::pages_outlast_writes),
    ("a strange position does no harm", pages::a_strange_position_does_no_harm),
    ("lanes keep sequences and notes", fencing::lanes_keep_sequences_and_notes),
    ("the fence only rises", fencing::the_fence_only_rises),
];

const WITH_FENCING: &[(&str, Check)] = &[
    ("writes are conditional", fencing::writes_are_conditional),
    ("one of racing writers wins", fencing::one_of_racing_writers_wins),
];

const WITH_TRANSACTIONS: &[(&str, Check)] =
    &[("transactions are all or none", fencing::transactions_are_all_or_none)];

/// Checks a [`Store`] against the contracts of its traits, as far as its capabilities claim them.
///
/// `connect` must lead to the same place each time. If the store is durable, the suite drops it and connects
/// again. The suite writes and deletes the log `conformance` and states whose names start so, and refuses a
/// store in which that log is in use. The error names the first check that failed.
///
/// It cannot crash or freeze your store: test separately that writes are synced, and that a frozen writer
/// does not hold up a new fence.
///
/// ```
/// use leister::{store::MemoryStore, testing::check_store};
///
/// let store = MemoryStore::new();
/// assert!(check_store(|| anyhow::Ok(store.clone())).is_ok());
/// ```
pub fn check_store<S: Store, E: Into<anyhow::Error>>(
    mut connect: impl FnMut() -> Result<S, E>,
) -> Result<(), Error> {
    let mut connect = || connect().map_err(|error| Error::from(error.into()));
    let store = connect()?;
    let location = store.location();
    let capabilities = store.capabilities();
    let failed = |name: &str, error| Error::from(error).at(format_args!("{location} fails \"{name}\""));

    if store.open(&probe::log().read_only())?.fence()? != Fence::default() {
        let message = format!("{location} holds a batch log already; check an empty store");
        return Err(Error::new(ErrorKind::Config, message));
    }
    let fencing = WITH_FENCING.iter().filter(|_| capabilities.fencing);
    let transactions = WITH_TRANSACTIONS.iter().filter(|_| capabilities.transactions);
    for (name, check) in ALWAYS.iter().chain(fencing).chain(transactions) {
        let outcome = check(&store);
        outcome.and(clean_up(&store)).map_err(|error| failed(name, error))?;
    }
    if capabilities.durable {
        writes_outlive_the_connection(store, connect)
            .map_err(|error| failed("writes outlive the connection", error))?;
    }
    Ok(())
}

fn clean_up(store: &dyn Store) -> anyhow::Result<()> {
    probe::every_map().iter().try_for_each(|map| store.delete(map))
}

fn writes_outlive_the_connection<S: Store>(
    store: S,
    mut connect: impl FnMut() -> Result<S, Error>,
) -> anyhow::Result<()> {
    let location = store.location();
    let fill = |map: &MapSpec| Probe::filled(&store, map).map(Probe::into_model);
    let kept = [(probe::log(), fill(&probe::log())?), (probe::state(0), fill(&probe::state(0))?)];
    fill(&probe::state(1))?;
    store.delete(&probe::state(1))?;
    drop(store);

    let store = connect()?;
    let outcome = (|| {
        ensure!(store.location() == location, "the location became {}", store.location());
        for (map, model) in kept {
            Probe::open(&store, &map)?.expecting(model).verify()?;
        }
        Probe::open(&store, &probe::state(1))?.verify()
    })();
    outcome.and(clean_up(&store))
}
