//! The one function behind the dashboard's reads of any state. The first worker finds out which keys are meant, and
//! their owners give them as text.
#![allow(missing_docs)]

use std::rc::Rc;

use leister_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::scan_page::ScanCursor;
use super::shown::{json_or_size, untyped_rows};
use crate::exec::{Context, Local, Operator, Site, shortened};
use crate::ids::{FunctionId, StateId};
use crate::plan::{Dues, Port, RowFormat, StateDef, Storage, Verb};
use crate::rows::{PageKey, PageShard, Tree};
use crate::shard::{At, Table};
use crate::store::{BackingMap, Codec, Cursor, Scan};
use crate::time::cell_starts;
use crate::tuples::{AnyValue, Tuples, unbox};
use crate::{Error, ErrorKind, Stream, Topology};

/// About how many keys a page has, and how many of one key's rows or windows.
const PAGE: usize = 50;
/// How many rows of each key a page of keys shows.
const FIRST_ROWS: usize = 3;
/// Most records of a state with rows may be no key's first, so more are read until some are.
const MOST_RECORDS: usize = 128 * PAGE;
/// The most characters of a key, a value or a row.
const LONGEST_TEXT: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct BrowseRequest {
    pub state: StateId,
    /// As JSON, or as the text of a string. `None` pages through the keys.
    pub key: Option<String>,
    pub cursor: ScanCursor,
}

#[derive(Default, Serialize)]
pub struct BrowsedPage {
    pub entries: Vec<BrowsedEntry>,
    pub next: Option<ScanCursor>,
}

#[derive(Serialize, Deserialize)]
pub struct BrowsedEntry {
    pub key: String,
    /// The value, or some rows.
    pub lines: Vec<String>,
    /// How many rows the key has.
    pub rows: Option<u64>,
}

#[derive(Serialize, Deserialize)]
enum Part {
    Entry(BrowsedEntry),
    Next(ByteBuf),
}

/// What a worker is asked about a state. Keys are MessagePack.
#[derive(Serialize, Deserialize)]
enum Lookup {
    Entries(Vec<ByteBuf>),
    /// The first rows of the trees with these roots.
    Roots(Vec<ByteBuf>),
    Rows {
        key: ByteBuf,
        skip: u64,
    },
    /// The key is JSON.
    Cells {
        key: String,
        skip: u64,
    },
    /// The worker's keys of a state that has no store.
    Cached {
        skip: u64,
    },
    /// It only passes through.
    Next(ByteBuf),
}

/// With the worker that it is for.
type Routed = (usize, StateId, Lookup);

pub fn add_browser(topology: &Topology) -> FunctionId {
    let function = topology.add_function(None, |requests: Stream<BrowseRequest>| {
        let node = requests.node(Verb::PageQuery);
        let (lookups, out) = node.output::<Routed>();
        node.run(Box::new(Route(out)));
        let by_owner =
            lookups.exchange(Verb::StateQuery, |routed, sender, _, _| sender.send(routed.0, routed));
        let node = by_owner.receiver(Verb::StateQuery);
        let (parts, out) = node.output();
        node.run(Box::new(Show(out)));
        parts
    });
    function.id
}

impl BrowsedPage {
    pub fn of(reply: AnyValue) -> Self {
        let mut page = Self::default();
        for part in unbox::<Vec<Part>>(reply) {
            match part {
                Part::Entry(entry) => page.entries.push(entry),
                Part::Next(position) => page.next = Some(ScanCursor::at(position.into_vec())),
            }
        }
        page.entries.sort_by(|a, b| a.key.cmp(&b.key));
        page
    }
}

fn row_format(state: &StateDef) -> Option<RowFormat> {
    let has_rows = matches!(&state.storage, Storage::Engine(stored) if stored.has_rows);
    has_rows.then(|| state.row_format.unwrap_or_else(untyped_rows))
}

fn has_cells(state: &StateDef) -> bool {
    matches!(&state.storage, Storage::Engine(stored) if stored.dues == Dues::Cells)
}

fn refused(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, message)
}

/// Where a read goes on that is not a scan of the store: at a worker, after so many items.
fn position(worker: usize, skip: u64) -> ByteBuf {
    [worker as u64, skip].map(u64::to_be_bytes).concat().into()
}

fn read_position(position: &[u8], workers: usize) -> Result<(usize, u64), Error> {
    match position.as_chunks() {
        ([], []) => Ok((0, 0)),
        (&[worker, skip], []) if u64::from_be_bytes(worker) < workers as u64 => {
            Ok((u64::from_be_bytes(worker) as usize, u64::from_be_bytes(skip)))
        }
        _ => Err(refused("the cursor is not of this state; start again")),
    }
}

/// Adds the key that some JSON stands for to an empty table. For a window, it is the key of a cell.
fn add_json_key(table: &mut dyn Table, json: &str, start: Option<i64>) -> anyhow::Result<Vec<u8>> {
    table.truncate(0);
    let json = start.map_or_else(|| json.to_owned(), |start| format!("[{json},{start}]"));
    table.decode_key(Codec::Json, json.as_bytes())?;
    table.key(0).key_bytes(Codec::MessagePack)
}

struct Route(Port<Routed>);

impl Operator for Route {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, requests: &mut dyn Tuples) -> Result<(), Error> {
        for BrowseRequest { state, key, cursor } in requests.typed::<BrowseRequest>().drain(..) {
            let def = &cx.plan.states[state];
            let position = cursor.request(0).0.into_vec();
            let lookups = match (key, cx.resources.bindings[state].whole_map()) {
                (Some(key), _) => vec![route_key(cx, def, &key, read_position(&position, 1)?.1)?],
                (None, Some(map)) => route_page(cx, def, map, Cursor::at(position))?,
                (None, None) => {
                    let (worker, skip) = read_position(&position, cx.site.workers)?;
                    vec![(worker, Lookup::Cached { skip })]
                }
            };
            lookups.into_iter().for_each(|(worker, lookup)| cx.output(self.0).emit((worker, state, lookup)));
        }
        Ok(())
    }
}

/// The owner of a table's first key.
fn owner(cx: &Context, table: &dyn Table) -> anyhow::Result<usize> {
    Ok(Site::owner_of_group(table.group(0, &mut Vec::new())?, cx.site.workers))
}

fn route_key(cx: &Context, state: &StateDef, key: &str, skip: u64) -> Result<(usize, Lookup), Error> {
    let route = |json: &str| {
        if let Some(format) = row_format(state) {
            let key = (format.pack_key)(json)?;
            return anyhow::Ok((Site::owner(&key, cx.site.workers), Lookup::Rows { key: key.into(), skip }));
        }
        let mut table = state.entry_type().new_table();
        let packed = add_json_key(&mut *table, json, has_cells(state).then_some(0))?;
        let lookup = match has_cells(state) {
            true => Lookup::Cells { key: json.to_owned(), skip },
            false => Lookup::Entries(vec![packed.into()]),
        };
        Ok((owner(cx, &*table)?, lookup))
    };
    route(key).or_else(|_| route(&serde_json::Value::from(key).to_string())).map_err(|_| {
        refused(format_args!("`{key:.60}` is no key of this state; write it as JSON, as its pages show keys"))
    })
}

fn route_page(
    cx: &Context,
    state: &StateDef,
    map: &dyn BackingMap,
    mut cursor: Cursor,
) -> Result<Vec<(usize, Lookup)>, Error> {
    let mut table = state.entry_type().new_table();
    let mut by_worker = vec![Vec::new(); cx.site.workers];
    let mut found = 0;
    let mut limit = PAGE;
    while found == 0 && !cursor.done && limit <= MOST_RECORDS {
        map.scan_page(&Scan::all(), &mut cursor, limit, &mut |key, _| {
            table.truncate(0);
            table.add_key(map.codec(), key)?;
            if table.page_of(0).is_none_or(|page| page.is_root) {
                found += 1;
                anyhow::ensure!(
                    found <= 2 * MOST_RECORDS,
                    "its store cannot be read in pages; look a key up"
                );
                by_worker[owner(cx, &*table)?].push(table.key(0).key_bytes(Codec::MessagePack)?.into());
            }
            Ok(())
        })?;
        limit *= 2;
    }
    let lookup = if row_format(state).is_some() { Lookup::Roots } else { Lookup::Entries };
    let next = (!cursor.done).then(|| (0, Lookup::Next(cursor.position.into())));
    Ok(by_worker.into_iter().map(lookup).enumerate().chain(next).collect())
}

struct Show(Port<Part>);

impl Operator for Show {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, lookups: &mut dyn Tuples) -> Result<(), Error> {
        for (_, state, lookup) in lookups.typed::<Routed>().drain(..) {
            let mut reader = Reader { cx, state, parts: Vec::new() };
            match lookup {
                Lookup::Entries(keys) => reader.entries(&keys)?,
                Lookup::Roots(roots) => reader.roots(&roots)?,
                Lookup::Rows { key, skip } => reader.rows(&key, skip)?,
                Lookup::Cells { key, skip } => reader.cells(&key, skip)?,
                Lookup::Cached { skip } => reader.cached(skip),
                Lookup::Next(position) => reader.parts.push(Part::Next(position)),
            }
            cx.shard(state).erased().trim();
            reader.parts.into_iter().for_each(cx.output(self.0).outlet());
        }
        Ok(())
    }
}

/// Reads one worker's share of a state.
struct Reader<'a> {
    cx: &'a Context,
    state: StateId,
    parts: Vec<Part>,
}

impl Reader<'_> {
    fn entries(&mut self, keys: &[ByteBuf]) -> Result<(), Error> {
        let shard = self.cx.shard(self.state);
        let mut shard = shard.erased();
        for place in shard.locate_packed(&mut keys.iter().map(|key| &key[..]))? {
            self.add_entry(&shard.table, place as usize, shard.value_at(place as usize, self.cx.read_txid()));
        }
        Ok(())
    }

    fn cached(&mut self, skip: u64) {
        let shard = self.cx.shard(self.state);
        let shard = shard.erased();
        let worker = self.cx.site.worker;
        for place in skip as usize..shard.table.count() {
            if self.parts.len() == PAGE {
                return self.parts.push(Part::Next(position(worker, place as u64)));
            }
            self.add_entry(&shard.table, place, shard.value_at(place, self.cx.read_txid()));
        }
        self.parts.extend((worker + 1 < self.cx.site.workers).then(|| Part::Next(position(worker + 1, 0))));
    }

    fn cells(&mut self, key: &str, skip: u64) -> Result<(), Error> {
        let mut table = self.cx.plan.states[self.state].entry_type().new_table();
        let starts = cell_starts(self.cx, self.state)?;
        for (index, starts) in starts.chunks(PAGE).enumerate().skip(skip as usize) {
            if !self.parts.is_empty() {
                self.parts.push(Part::Next(position(0, index as u64)));
                break;
            }
            let keys =
                starts.iter().map(|&start| add_json_key(&mut *table, key, Some(start)).map(ByteBuf::from));
            self.entries(&keys.collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(())
    }

    fn add_entry(&mut self, table: &dyn Table, place: usize, at: At) {
        if !table.has_value(at) {
            return;
        }
        let json = |key: &dyn crate::encoding::Encode| json_or_size(&|codec, out| key.encode(codec, out));
        let mut key = json(table.key(place));
        let mut value = json_or_size(&|codec, out| table.encode_value(at, codec, out).map(drop));
        // A cell's key ends in its start.
        let start = || key.strip_suffix(']')?.rsplit(',').next()?.parse().ok().map(Timestamp::from_millis);
        if let Some((own, start)) = table.routing_key(place).and_then(|own| Some((own, start()?))) {
            (key, value) = (json(own), format!("from {start}: {value}"));
        }
        self.parts.push(Part::Entry(BrowsedEntry { key: cut(key), lines: vec![cut(value)], rows: None }));
    }

    fn roots(&mut self, roots: &[ByteBuf]) -> Result<(), Error> {
        let shard = self.cx.shard(self.state);
        let shard: &mut PageShard = &mut shard.typed();
        for root in shard.locate_packed(&mut roots.iter().map(|root| &root[..]))? {
            self.add_rows(&mut Tree::new(shard, root as usize, self.cx.read_txid(), &[]), 0, FIRST_ROWS)?;
        }
        Ok(())
    }

    fn rows(&mut self, key: &[u8], skip: u64) -> Result<(), Error> {
        let shard = self.cx.shard(self.state);
        let shard: &mut PageShard = &mut shard.typed();
        let root = shard.locate_one(PageKey::root(key), true)?;
        let tree = &mut Tree::new(shard, root, self.cx.read_txid(), key);
        let end = self.add_rows(tree, skip, PAGE)?;
        self.parts.extend((end < tree.len()).then(|| Part::Next(position(0, end))));
        Ok(())
    }

    /// Gives the rank after the last row that it shows.
    fn add_rows(&mut self, tree: &mut Tree<'_>, skip: u64, most: usize) -> Result<u64, Error> {
        let format = self.cx.plan.states[self.state].row_format.unwrap_or_else(untyped_rows);
        let end = tree.len().min(skip.saturating_add(most as u64));
        if skip < end {
            let mut lines = Vec::new();
            tree.visit(skip..end, false, &mut |key, value| {
                lines.push(cut((format.show_row)(key, value)));
                Ok(())
            })?;
            let key = cut((format.show_key)(tree.key()));
            self.parts.push(Part::Entry(BrowsedEntry { key, lines, rows: Some(tree.len()) }));
        }
        Ok(end)
    }
}

fn cut(text: String) -> String {
    shortened(&text, LONGEST_TEXT)
}
