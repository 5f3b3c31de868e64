//! Changes what a stopped job has stored.

use std::ops::ControlFlow;

use leister::store::{BackingMap, Changes, Record, Scan, Write};

#[derive(Clone)]
pub struct Stored {
    pub key: Vec<u8>,
    pub txid: u64,
    pub due: Option<i64>,
    pub value: Vec<u8>,
}

/// Replaces a map's records, which `change` gets in the order of their keys, and the note of its first lane.
pub fn tamper(map: &dyn BackingMap, change: impl FnOnce(&mut Vec<Stored>, &mut Vec<u8>)) {
    let mut records = Vec::new();
    let mut changes = Changes::new();
    map.scan(&Scan::all(), &mut |key, Record { txid, due, value, .. }| {
        records.push(Stored { key: key.to_vec(), txid, due, value: value.to_vec() });
        changes.push(key, None);
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    records.sort_by(|a, b| a.key.cmp(&b.key));
    let mut lane = map.lanes().unwrap().remove(0);
    change(&mut records, &mut lane.note);
    for Stored { key, txid, due, value } in &records {
        changes.push(key, Some(Record::new(*txid, value).with_due(*due)));
    }
    let changes = [changes];
    map.write(&Write::new(map.fence().unwrap().epoch, 0, lane.sequence, &changes).with_note(&lane.note))
        .unwrap();
}
