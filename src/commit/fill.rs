//! Filling a map during a recovery, before the log lists it. If that is cut short, the next recovery starts over.

use std::ops::ControlFlow;

use leister_dsl::__private::{Dues, IndexBuilder, Seed, StoredEntries, Upgrade, Upgrader};

use super::state_map::StateMap;
use crate::compile::{Job, Stored};
use crate::panics::contain;
use crate::store::{Record, Scan};
use crate::{Error, Txid};

/// Progress is logged after each so many records.
const LOGGED: u64 = 1 << 18;

/// Gives the number of keys.
pub(super) fn seed(seed: &Seed, map: &mut StateMap, txid: Txid) -> Result<u64, Error> {
    let codec = map.map.codec();
    let mut keys = 0;
    let seeded = contain(|| {
        map.fill(|put| {
            seed(codec, &mut |key, value| put(key, Some(Record::new(txid, value))).map(|()| keys += 1))
        })
    });
    seeded.map(|()| keys).map_err(|error| error.at(format_args!("the seed of state \"{}\"", map.spec.name)))
}

/// Copies a state of so many `keys`. With `upgrade`, its values become rows.
pub(super) fn copy(
    from: &StateMap,
    to: &mut StateMap,
    upgrade: Option<&dyn Upgrade>,
    (txid, keys): (Txid, u64),
) -> Result<(), Error> {
    let upgrader = upgrade.map(|upgrade| Upgrader { upgrade, codec: to.map.codec(), txid });
    let doing = if upgrade.is_some() { "migrating" } else { "renaming" };
    if keys > 0 {
        tracing::info!("{doing} state \"{}\", which has {keys} keys", from.spec.name);
    }
    let copied = contain(|| {
        to.fill(|put| {
            each_record(from, doing, &mut |key, record| match &upgrader {
                Some(upgrader) => upgrader.convert(key, record, put),
                None => put(key, Some(record)),
            })
        })
    });
    copied.map_err(|error| error.at(format_args!("{doing} state \"{}\"", from.spec.name)))
}

/// Makes the time index of the state `from`.
pub(super) fn index(
    job: &Job,
    state: &Stored,
    entries: StoredEntries,
    from: &StateMap,
    to: &mut StateMap,
    txid: Txid,
) -> Result<(), Error> {
    let mut builder = IndexBuilder::new(entries, job.settings.total_workers());
    let scanned = each_record(from, "indexing", &mut |key, record| {
        Ok(match (state.def.dues, record.due) {
            (Dues::Cells, _) => builder.add_cell(key),
            (_, Some(due)) => builder.add_due(key, due),
            // It was stored without a `ttl`, and is to get one.
            (Dues::Ttl(_), None) => builder.add_due(key, i64::MIN),
            _ => Ok(()),
        }?)
    });
    scanned.map_err(|error| from.blame(error))?;
    let codec = to.map.codec();
    to.fill(|put| builder.finish(codec, txid, put))
}

fn each_record(
    map: &StateMap,
    doing: &str,
    visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut records = 0_u64;
    map.map.scan(&Scan::all(), &mut |key, record| {
        records += 1;
        if records.is_multiple_of(LOGGED) {
            tracing::info!("{doing} state \"{}\": {records} records are done", map.spec.name);
        }
        visit(key, record).map(ControlFlow::Continue)
    })
}
