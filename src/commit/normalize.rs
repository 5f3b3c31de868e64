//! Moves records to the one spelling of their keys. The first release stored a `DecimalSum` with its trailing zeros.

use std::collections::HashMap;
use std::ops::ControlFlow;

use leister_dsl::__private::StoredEntries;

use super::state_map::StateMap;
use crate::store::{Changes, Record, Scan};
use crate::{Error, Txid};

/// The most records that one write moves.
const MOVES: usize = 1000;

struct Stored {
    txid: Txid,
    due: Option<i64>,
    value: Vec<u8>,
}

impl Stored {
    fn of(record: Record<'_>) -> Self {
        Self { txid: record.txid, due: record.due, value: record.value.to_vec() }
    }
}

struct Move {
    from: Vec<u8>,
    to: Vec<u8>,
    record: Stored,
}

/// Returns how many keys are left. A record goes from its old key in the write that puts it under the new one, so this
/// can be cut short and run again.
pub(super) fn normalize_keys(
    map: &mut StateMap,
    entries: &mut StoredEntries,
    half_applied: Option<Txid>,
) -> Result<u64, Error> {
    let backing = map.map.clone();
    let mut moves = Vec::new();
    backing.scan(&Scan::all(), &mut |key, record| {
        let to = entries.normalize(key)?;
        if to != key {
            // A key of another type than the job's is refused, not moved.
            entries.check(key, record.value)?;
            moves.push(Move { from: key.to_vec(), to, record: Stored::of(record) });
        }
        if moves.len() == MOVES {
            apply(map, entries, half_applied, std::mem::take(&mut moves))?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    apply(map, entries, half_applied, moves)?;

    let mut keys = 0;
    backing.scan(&Scan::all(), &mut |_, _| {
        keys += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(keys)
}

fn apply(
    map: &mut StateMap,
    entries: &mut StoredEntries,
    half_applied: Option<Txid>,
    moves: Vec<Move>,
) -> Result<(), Error> {
    if moves.is_empty() {
        return Ok(());
    }
    let mut changes = Changes::new();
    let mut present = HashMap::new();
    let keys: Vec<&[u8]> = moves.iter().map(|moved| &moved.to[..]).collect();
    map.map.get(&keys, &mut |index, record| {
        present.insert(keys[index].to_vec(), Stored::of(record));
        Ok(())
    })?;
    for Move { from, to, mut record } in moves {
        if let Some(other) = present.get(&to) {
            // A replay needs each record's txid, to know whether the record already includes the batch.
            let agree = (Some(other.txid) == half_applied) == (Some(record.txid) == half_applied);
            let Some(value) = entries.merge(&to, [&other.value, &record.value]).filter(|_| agree) else {
                tracing::warn!(
                    "state \"{}\" has two records for one key, which cannot be added up; the job uses the one without \
                     trailing zeros, and `leister inspect` shows the other, {}",
                    map.spec.name,
                    from.escape_ascii()
                );
                continue;
            };
            record = Stored { txid: record.txid.max(other.txid), due: record.due.max(other.due), value };
        }
        changes.push(&from, None);
        changes.push(&to, Some(Record::new(record.txid, &record.value).with_due(record.due)));
        present.insert(to, record);
    }
    map.write(0, None, &[changes])
}
