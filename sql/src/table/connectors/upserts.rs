//! Feeds a sink that appends or upserts rows, and has a form that deletes them too.

use std::sync::Arc;

use leister::Change;
use leister::sink::Sink;

use super::converted::{Encoded, converted};
use crate::mistake::Result;
use crate::row::Row;
use crate::table::connector::{Feed, Writing};
use crate::table::encode::Encoder;

/// `changes` gives the form that deletes, which a table with a key needs if its query takes rows back.
pub(super) fn write<S: Sink<Encoded>, C: Sink<Change<Encoded>>>(
    writing: &Writing<'_>,
    feed: &mut dyn Feed,
    encoder: Encoder,
    sink: S,
    changes: fn(S) -> C,
) -> Result<()> {
    let encoder = Arc::new(encoder);
    let encoded = move |row| Encoded { encoder: encoder.clone(), change: Change::Insert(row) };
    if !writing.columns.primary_key.is_empty() && !feed.appends() {
        let sink = converted(changes(sink), move |change: Change<Row>| change.map(&encoded));
        feed.upserts()?.sink(writing.name, sink);
    } else {
        feed.rows("give the table a PRIMARY KEY")?.sink(writing.name, converted(sink, encoded));
    }
    Ok(())
}
