//! The two functions behind a client's reads of a state.
//!
//! Every state has them, so none of this is generic: keys travel as bytes, and rows in the lists that the state's
//! table makes.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Error;
use crate::exec::{Context, Local, Operator, Payload, Site};
use crate::ids::{FunctionId, StateId};
use crate::plan::{Port, Verb};
use crate::shard::{At, EntryType, Table};
use crate::store::{Changes, Codec, Record};
use crate::stream::{Exchange, Stream};
use crate::topology::Topology;
use crate::tuples::{CHUNK, Tuples};

#[derive(Clone, Copy)]
pub(crate) struct Reads {
    /// Takes the MessagePack of some keys.
    pub get: FunctionId,
    pub scan: FunctionId,
}

/// Some of one worker's rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    /// For a `get`, which of its keys each row has.
    indexes: Vec<u32>,
    /// Encoded, they are a list of changes.
    rows: Payload,
}

impl Reads {
    #[track_caller]
    pub(super) fn add(topology: &Topology, state: StateId) -> Self {
        let get = topology.add_function(None, |keys: Stream<Vec<ByteBuf>>| {
            let by_owner = keys.flat_map(|keys| (0_u32..).zip(keys)).exchange(
                Verb::StateQuery,
                |lookup, sender, all, _| {
                    sender.send(Site::owner(&lookup.1, all.len()), lookup);
                },
            );
            read(by_owner, state, |out| Box::new(Get { state, out }))
        });
        let scan = topology.add_function(None, |once: Stream<()>| {
            read(once.exchange_to_all(Verb::StateQuery), state, |out| Box::new(Scan { state, out }))
        });
        Self { get: get.id, scan: scan.id }
    }
}

#[track_caller]
fn read<T: Send + 'static>(
    input: Exchange<T>,
    state: StateId,
    operator: impl FnOnce(Port<Found>) -> Box<dyn Operator>,
) -> Stream<Found> {
    let node = input.receiver(Verb::StateQuery);
    node.lock().uses = Some(state);
    let (found, out) = node.output();
    node.run(operator(out));
    found
}

/// Puts rows into [`Found`]s for the first worker.
struct Finder<'a> {
    cx: &'a Context,
    out: Port<Found>,
    indexes: Vec<u32>,
    typed: Option<Box<dyn Tuples>>,
    encoded: Changes,
    scratch: Vec<u8>,
}

impl<'a> Finder<'a> {
    fn new(cx: &'a Context, out: Port<Found>) -> Self {
        Self { cx, out, indexes: Vec::new(), typed: None, encoded: Changes::new(), scratch: Vec::new() }
    }

    fn add(&mut self, table: &dyn Table, place: usize, at: At, index: u32) {
        self.indexes.push(index);
        if !self.cx.site.is_remote(0) {
            table.push_row(place, at, &mut **self.typed.get_or_insert_with(|| table.new_rows()));
        } else if let Err(cause) = self.encode(table, place, at) {
            self.cx.fail(cause.context("a tuple cannot be serialized").into());
        }
        if self.indexes.len() == CHUNK {
            self.flush();
        }
    }

    fn encode(&mut self, table: &dyn Table, place: usize, at: At) -> anyhow::Result<()> {
        self.scratch.clear();
        table.key(place).encode(Codec::MessagePack, &mut self.scratch)?;
        let key_end = self.scratch.len();
        table.encode_value(at, Codec::MessagePack, &mut self.scratch)?;
        let (key, value) = self.scratch.split_at(key_end);
        self.encoded.push(key, Some(Record::new(0, value)));
        Ok(())
    }

    fn flush(&mut self) {
        let rows = match self.typed.take() {
            Some(rows) => Payload::Typed(rows),
            None => Payload::Encoded(self.encoded.len(), self.encoded.as_bytes().to_vec()),
        };
        self.encoded.clear();
        self.cx.output(self.out).emit(Found { indexes: std::mem::take(&mut self.indexes), rows });
    }
}

struct Get {
    state: StateId,
    out: Port<Found>,
}

impl Operator for Get {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, lookups: &mut dyn Tuples) -> Result<(), Error> {
        let lookups = &*lookups.typed::<(u32, ByteBuf)>();
        let shard = cx.shard(self.state);
        let mut shard = shard.erased();
        let places = shard.locate_packed(&mut lookups.iter().map(|(_, key)| &key[..]))?;
        let mut finder = Finder::new(cx, self.out);
        for (&(index, _), place) in lookups.iter().zip(places) {
            let at = shard.value_at(place as usize, cx.read_txid());
            if shard.table.has_value(at) {
                finder.add(&shard.table, place as usize, at, index);
            }
        }
        finder.flush();
        shard.trim();
        Ok(())
    }
}

struct Scan {
    state: StateId,
    out: Port<Found>,
}

impl Operator for Scan {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, _: &mut dyn Tuples) -> Result<(), Error> {
        let mut finder = Finder::new(cx, self.out);
        let visit = &mut |table: &dyn Table, place, at, _| finder.add(table, place, at, 0);
        cx.shard(self.state).erased().scan_table(cx.read_txid(), visit)?;
        finder.flush();
        Ok(())
    }
}

/// All rows of a reply, as one list of keys and values, and their indexes.
pub(crate) fn gather_found(
    entries: &dyn EntryType,
    reply: Vec<Found>,
) -> Result<(Box<dyn Tuples>, Vec<u32>), Error> {
    let mut table = entries.new_table();
    let mut all = table.new_rows();
    let mut indexes = Vec::new();
    for mut found in reply {
        indexes.append(&mut found.indexes);
        match found.rows {
            Payload::Typed(mut rows) => rows.move_to(&mut *all),
            Payload::Encoded(_, bytes) => {
                for (key, record) in Changes::from_bytes(bytes)?.iter() {
                    table.truncate(0);
                    table.add_key(Codec::MessagePack, key)?;
                    table.set_value(0, Codec::MessagePack, record.map_or(&[], |record| record.value))?;
                    table.push_row(0, At::Entry(0), &mut *all);
                }
            }
        }
    }
    Ok((all, indexes))
}
