//! The functions behind a client's reads of a state.
//!
//! Every state has them, so none of this is generic: keys travel as bytes, and rows in the lists that the state's
//! table makes.

use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::exec::{Context, Local, Operator, Payload, Resources, Site, Step};
use crate::ids::{FunctionId, StateId};
use crate::plan::{Hosts, Plan, Port, Verb};
use crate::shard::{AnyShard, At, EntryType, Scanner, Table};
use crate::store::{Changes, Codec, Cursor, Record, Scan};
use crate::stream::{Exchange, Stream};
use crate::topology::Topology;
use crate::tuples::{CHUNK, Tuples};
use crate::{Error, ErrorKind, Txid};

/// The most entries that a page can be asked to have.
const LARGEST_PAGE: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Reads {
    /// Takes the MessagePack of some keys.
    pub get: FunctionId,
    pub scan: FunctionId,
    /// Takes a [`PageRequest`].
    pub page: FunctionId,
}

/// A store's position in a scan, and about how many entries to read from there.
pub(crate) type PageRequest = (ByteBuf, usize);

/// Some of one worker's rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    /// For each row, the index of the key or the page that was asked for.
    indexes: Vec<u32>,
    /// Encoded, they are a list of changes.
    rows: Payload,
    /// For each page, the position after it, unless it is the last.
    pub next: Vec<Option<ByteBuf>>,
}

#[derive(Serialize, Deserialize)]
enum Lookup {
    /// With the index of what was asked for.
    Key(u32, ByteBuf),
    /// It only passes through.
    Next(Option<ByteBuf>),
}

impl Reads {
    #[track_caller]
    pub(super) fn add(topology: &Topology, state: StateId) -> Self {
        let get = topology.add_function(None, |keys: Stream<Vec<ByteBuf>>| {
            look_up(keys.flat_map(|keys| (0..).zip(keys).map(|(index, key)| Lookup::Key(index, key))), state)
        });
        let scan = topology.add_function(None, |once: Stream<()>| {
            read(once.exchange_to_all(Verb::StateQuery), state, |out| Box::new(ScanAll { state, out }))
        });
        let page = topology.add_function(None, |requests| read_pages(requests, state));
        Self { get: get.id, scan: scan.id, page: page.id }
    }
}

/// The store says which keys are on each page, and their owners give the values, since the store may be ahead.
#[track_caller]
pub(super) fn read_pages(requests: Stream<PageRequest>, state: StateId) -> Stream<Found> {
    let node = requests.gather_on(Verb::PageQuery, Hosts::First, true).node(Verb::PageQuery).internal();
    let (lookups, out) = node.output();
    node.run(Box::new(ListKeys { state, out }));
    look_up(lookups, state)
}

#[track_caller]
fn look_up(lookups: Stream<Lookup>, state: StateId) -> Stream<Found> {
    let by_owner = lookups.exchange(Verb::StateQuery, |lookup, sender, all, _| match &lookup {
        Lookup::Key(_, key) => sender.send(Site::owner(key, all.len()), lookup),
        Lookup::Next(..) => sender.send(0, lookup),
    });
    read(by_owner, state, |out| Box::new(Get { state, out }))
}

#[track_caller]
fn read<T: Send + 'static>(
    input: Exchange<T>,
    state: StateId,
    operator: impl FnOnce(Port<Found>) -> Box<dyn Operator>,
) -> Stream<Found> {
    let node = input.receiver(Verb::StateQuery).internal();
    node.lock().uses = Some(state);
    let (found, out) = node.output();
    node.run(operator(out));
    found
}

/// A batch's own scan goes ahead at any time, since what it would wait for may be waiting for it.
pub(crate) fn scan_must_wait(cx: &Context, state: StateId, scanner: &Scanner) -> bool {
    cx.header.borrow().is_query && cx.shard(state).erased().holds_scan_up(scanner)
}

/// Whether rows may go to another process: any may have asked for them.
fn may_leave(site: &Site) -> bool {
    site.encode_all || site.local.len() < site.workers
}

/// Puts rows into a [`Found`].
struct Finder {
    /// The rows go to another process.
    encodes: bool,
    indexes: Vec<u32>,
    typed: Option<Box<dyn Tuples>>,
    encoded: anyhow::Result<Changes>,
    scratch: Vec<u8>,
}

impl Finder {
    fn new(encodes: bool) -> Self {
        Self { encodes, indexes: Vec::new(), typed: None, encoded: Ok(Changes::new()), scratch: Vec::new() }
    }

    fn add(&mut self, table: &dyn Table, place: usize, at: At, index: u32) {
        self.indexes.push(index);
        if !self.encodes {
            table.push_row(place, at, &mut **self.typed.get_or_insert_with(|| table.new_rows()));
        } else if let Err(cause) = self.encode(table, place, at) {
            self.encoded = Err(cause.context("a tuple cannot be serialized"));
        }
    }

    fn encode(&mut self, table: &dyn Table, place: usize, at: At) -> anyhow::Result<()> {
        self.scratch.clear();
        table.key(place).encode(Codec::MessagePack, &mut self.scratch)?;
        let key_end = self.scratch.len();
        table.encode_value(at, Codec::MessagePack, &mut self.scratch)?;
        let (key, value) = self.scratch.split_at(key_end);
        self.encoded.iter_mut().for_each(|encoded| encoded.push(key, Some(Record::new(0, value))));
        Ok(())
    }

    fn finish(self) -> Result<Found, Error> {
        let encoded = self.encoded?;
        let rows = self
            .typed
            .map_or_else(|| Payload::Encoded(encoded.len(), encoded.as_bytes().to_vec()), Payload::Typed);
        Ok(Found { indexes: self.indexes, rows, next: Vec::new() })
    }

    fn look_up(mut self, shard: &mut AnyShard, txid: Txid, keys: &[(u32, &[u8])]) -> Result<Found, Error> {
        let places = shard.locate_packed(&mut keys.iter().map(|&(_, key)| key))?;
        for (&(index, _), place) in keys.iter().zip(places) {
            let at = shard.value_at(place as usize, txid);
            if shard.table.has_value(at) {
                self.add(&shard.table, place as usize, at, index);
            }
        }
        shard.trim();
        self.finish()
    }
}

/// Reads one key on its owner, outside of any dataflow.
pub(crate) fn get_directly(
    (plan, resources): (&Plan, &Resources),
    state: StateId,
    key: &[u8],
    txid: Txid,
) -> Result<Found, Error> {
    Finder::new(false).look_up(&mut resources.shard(plan, state).erased(), txid, &[(0, key)])
}

struct Get {
    state: StateId,
    out: Port<Found>,
}

impl Operator for Get {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, lookups: &mut dyn Tuples) -> Result<(), Error> {
        let mut keys = Vec::new();
        let mut next = Vec::new();
        for lookup in &*lookups.typed() {
            match lookup {
                Lookup::Key(index, key) => keys.push((*index, &key[..])),
                Lookup::Next(position) => next.push(position.clone()),
            }
        }
        let finder = Finder::new(may_leave(&cx.site));
        let found = finder.look_up(&mut cx.shard(self.state).erased(), cx.read_txid(), &keys)?;
        cx.output(self.out).emit(Found { next, ..found });
        Ok(())
    }
}

struct ScanAll {
    state: StateId,
    out: Port<Found>,
}

impl Operator for ScanAll {
    fn is_blocked(&self, cx: &Context, local: &mut Local) -> bool {
        scan_must_wait(cx, self.state, local.get())
    }

    fn push(&self, _: &Rc<Context>, _: &mut Local, _: &mut dyn Tuples) -> Result<(), Error> {
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let mut finder = Finder::new(may_leave(&cx.site));
        let visit = &mut |table: &dyn Table, place, at| finder.add(table, place, at, 0);
        let done = cx.shard(self.state).erased().scan_slice(cx.read_txid(), local.get(), visit)?;
        cx.output(self.out).emit(finder.finish()?);
        Ok(Step::done_if(done))
    }
}

struct ListKeys {
    state: StateId,
    out: Port<Lookup>,
}

/// The pages that are asked for, and how many of them are done.
type Requests = (VecDeque<(Cursor, usize)>, u32);

impl Operator for ListKeys {
    fn push(&self, _: &Rc<Context>, local: &mut Local, requests: &mut dyn Tuples) -> Result<(), Error> {
        for (position, limit) in requests.typed::<PageRequest>().drain(..) {
            if !(1..=LARGEST_PAGE).contains(&limit) {
                let message = format!("a page of {limit} entries was asked for; ask for 1 to {LARGEST_PAGE}");
                return Err(Error::new(ErrorKind::Failed, message));
            }
            local.get::<Requests>().0.push_back((Cursor::at(position.into_vec()), limit));
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (requests, index) = local.get::<Requests>();
        let Some((cursor, wanted)) = requests.front_mut() else {
            *index = 0;
            return Ok(Step::Done);
        };
        let Some(map) = cx.resources.bindings[self.state].whole_map() else {
            let message = "only a stored state can be read in pages; make the view durable, or scan it whole";
            return Err(Error::new(ErrorKind::Failed, message));
        };
        let mut table = cx.plan.states[self.state].entry_type().new_table();
        let mut out = cx.output(self.out);
        map.scan_page(&Scan::all(), cursor, CHUNK.min(*wanted), &mut |key, _| {
            table.truncate(0);
            table.add_key(map.codec(), key)?;
            out.emit(Lookup::Key(*index, table.key(0).key_bytes(Codec::MessagePack)?.into()));
            *wanted = wanted.saturating_sub(1);
            Ok(())
        })?;
        if cursor.done || *wanted == 0 {
            out.emit(Lookup::Next((!cursor.done).then(|| cursor.position.clone().into())));
            requests.pop_front();
            *index += 1;
        }
        Ok(Step::More)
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
