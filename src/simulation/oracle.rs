//! What every state and sink must hold after each commit: a plain sequential fold.

use super::scenario::{KEYS, Offsets, PARTITIONS, Scenario, Table, Tuple};
use super::timed::Read;
use crate::Txid;

pub(super) type Values = [Option<u64>; KEYS as usize];

/// Folds a tuple into its partition's half of the value, so that only the order within a partition matters.
pub(super) fn extend_trail(trail: &mut u64, tuple: Tuple) {
    let mut halves = [*trail as u32, (*trail >> 32) as u32];
    let half = &mut halves[usize::from(tuple.partition)];
    *half = half.wrapping_mul(1009).wrapping_add(tuple.id as u32);
    *trail = u64::from(halves[0]) | u64::from(halves[1]) << 32;
}

/// A number that depends on the whole trail, and can be summed.
pub(super) fn digest(trail: Option<u64>) -> u64 {
    trail.map_or(1, |trail| trail % 999_983)
}

/// Each toggle is fed by one partition.
pub(super) fn toggle_key(tuple: &Tuple) -> u8 {
    tuple.key % 2 * 2 + tuple.partition
}

#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub ends: Offsets,
    tables: [Values; Table::ALL.len()],
    /// The rows of this batch alone, sorted, for the sink that stages and for the one with an outbox.
    pub rows: [Vec<u64>; 2],
}

pub(super) struct Oracle {
    /// By txid.
    history: Vec<Snapshot>,
    /// What each committed batch read.
    pub batches: Vec<Read>,
}

impl Oracle {
    pub(super) fn new() -> Self {
        Self { history: vec![Snapshot::default()], batches: Vec::new() }
    }

    pub(super) fn committed(&self) -> Txid {
        self.history.len() as Txid - 1
    }

    pub(super) fn at(&self, txid: Txid) -> Result<&Snapshot, String> {
        self.history.get(txid as usize).ok_or_else(|| format!("batch {txid} has not committed"))
    }

    pub(super) fn commit(&mut self, scenario: &Scenario, batch: Read) -> Result<(), String> {
        let read = batch.offsets.clone();
        self.batches.push(batch);
        let before = self.at(self.committed())?;
        if read.start != before.ends {
            return Err(format!("a batch read {read:?}, but the one before ended at {:?}", before.ends));
        }
        let mut tables = before.tables;
        let mut rows = [Vec::new(), Vec::new()];
        let [trails, counts, echoes, reads, toggles, own] = &mut tables;
        let mut touched = [false; KEYS as usize];
        for &tuple in (0..PARTITIONS).flat_map(|it| &scenario.input[it][read.start[it]..read.end[it]]) {
            let key = usize::from(tuple.key);
            extend_trail(trails[key].get_or_insert(0), tuple);
            *counts[key].get_or_insert(0) += 1;
            *reads[key].get_or_insert(0) += digest(before.tables[Table::Trails as usize][key]);
            let toggle = &mut toggles[usize::from(toggle_key(&tuple))];
            *toggle = toggle.xor(Some(tuple.id));
            touched[key] = true;
            rows[0].push(tuple.id);
        }
        for key in (0..touched.len()).filter(|&key| touched[key]) {
            *echoes[key / 3].get_or_insert(0) += digest(trails[key]);
            rows[1].extend(trails[key]);
        }
        *own = *trails;
        rows.iter_mut().for_each(|rows| rows.sort_unstable());
        self.history.push(Snapshot { ends: read.end, tables, rows });
        Ok(())
    }

    /// Checks a key's value as of a commit. Returns whether it is too high, where that is allowed.
    pub(super) fn check(
        &self,
        scenario: &Scenario,
        txid: Txid,
        table: Table,
        (key, found): (u8, Option<u64>),
    ) -> Result<bool, String> {
        let expected = self.at(txid)?.tables[table as usize][usize::from(key)];
        if found == expected || found > expected && scenario.may_over_count(table) {
            return Ok(found > expected);
        }
        Err(format!("{table:?}[{key}] is {found:?} as of batch {txid}, and should be {expected:?}"))
    }
}
