//! Copies the rows that tables have in a snapshot.

use std::sync::Arc;

use leister_core::{ErrorKind, RowChange};
use leister_database::{PIECE_BYTES, PIECE_ROWS, Sender, cells};

use super::event::{Edit, Event};
use super::key;
use super::position::Copied;
use super::source::Source;
use crate::client::{Failure, Wire};

/// Keeps the table from being rewritten until the copy ends, since the snapshot would then see it empty.
pub(super) fn lock(wire: &mut Wire, source: &Source) -> Result<(), Failure> {
    let (table, oid) = (&source.described.table, source.described.oid);
    let rewritten = wire.run(&format!(
        "LOCK TABLE {} IN ACCESS SHARE MODE;
         SELECT 1 FROM pg_class WHERE relfilenode <> pg_relation_filenode(oid)
         AND (oid = {oid} OR oid IN (SELECT relid FROM pg_partition_tree({oid}::oid::regclass)))",
        table.sql
    ))?;
    if rewritten.is_empty() {
        return Ok(());
    }
    Err(Failure::new(ErrorKind::Unavailable, format_args!("{} was rewritten as its copy began", table.name)))
}

/// Sends the rows that have not been copied yet.
pub(super) fn copy(
    wire: &mut Wire,
    source: &Source,
    copied: &Copied,
    sender: &Sender<Event>,
) -> Result<(), Failure> {
    let shape = Arc::new(source.present_shape());
    let last = if let Copied::Through(key) = copied { Some(key.as_slice()) } else { None };
    let rest = key::rows_above(&source.described, last);
    let sql = format!("SELECT {} FROM {} {rest}", shape.layout.sql(), source.described.table.sql);
    let (mut edits, mut bytes) = (Vec::new(), 0);
    // The server may sort for a long time before the first row.
    wire.query_patiently(&sql, &|_| Ok(sender.check()?), &mut |row| {
        let cell = |&place: &usize| cells::split(row).nth(place).flatten().unwrap_or_default();
        let key = key::to_text(&shape.key.iter().map(cell).collect::<Vec<_>>());
        let edit = Edit { shape: shape.clone(), change: RowChange::Insert { key, row: row.to_vec() } };
        bytes += edit.size();
        edits.push(edit);
        if edits.len() >= PIECE_ROWS || bytes >= 4 * PIECE_BYTES {
            sender.send_when_room(Event::Copied(std::mem::take(&mut edits)), std::mem::take(&mut bytes))?;
        }
        Ok(())
    })?;
    if !edits.is_empty() {
        sender.send(Event::Copied(edits), bytes);
    }
    sender.send(Event::CopyEnded(source.number), 0);
    Ok(())
}
