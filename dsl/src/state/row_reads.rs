//! Reading ranges of rows, as bytes.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::reads::scan_must_wait;
use super::row_range::Bounds;
use crate::exec::{Context, Local, Operator, Site, Step};
use crate::ids::{FunctionId, StateId};
use crate::plan::{Port, Verb};
use crate::rows::{PageKey, PageShard, Roots, SortKey, Tree, decode_row};
use crate::shard::Scanner;
use crate::store::{Changes, Record};
use crate::topology::Topology;
use crate::tuples::Tuples;
use crate::{Error, ErrorKind, Stream, Value};

/// The MessagePack of a key, or `None` for every key.
pub(crate) type RangeRequest = (Option<ByteBuf>, Bounds);

/// A key's MessagePack, and some of its rows as a list of changes.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeyRows {
    pub key: ByteBuf,
    pub rows: ByteBuf,
}

pub(super) fn read_range(tree: &mut Tree<'_>, bounds: &Bounds) -> Result<Changes, Error> {
    let mut rows = Changes::new();
    let ranks = bounds.ranks(tree)?;
    tree.visit(ranks, bounds.reversed, &mut |key, value| {
        rows.push(key, Some(Record::new(0, value)));
        Ok(())
    })?;
    Ok(rows)
}

pub(crate) fn decode_rows<R: SortKey, V: Value>(mut rows: &[u8]) -> Result<Vec<(R, V)>, Error> {
    let mut decoded = Vec::new();
    while let Some((key, Some(record))) = Changes::read_one(&mut rows) {
        decoded.push(decode_entry(key, record.value)?);
    }
    Ok(decoded)
}

pub(super) fn decode_entry<R: SortKey, V: Value>(mut key: &[u8], value: &[u8]) -> Result<(R, V), Error> {
    match R::read(&mut key) {
        Some(row) if key.is_empty() => Ok((row, decode_row(value)?)),
        _ => Err(other_order(std::any::type_name::<R>())),
    }
}

fn other_order(type_name: &str) -> Error {
    let message = format!("its rows were not ordered by `{type_name}`; keep their type, or use a new state");
    Error::new(ErrorKind::Mismatch, message)
}

/// Adds the function behind a client's reads.
#[track_caller]
pub(super) fn add_function(topology: &Topology, state: StateId) -> FunctionId {
    let function = topology.add_function(None, |requests: Stream<RangeRequest>| {
        let by_owner = requests.exchange(Verb::RangeQuery, |request, sender, all, _| match &request.0 {
            Some(key) => sender.send(Site::owner(key, all.len()), request),
            None => all.for_each(|worker| sender.send(worker, request.clone())),
        });
        let node = by_owner.receiver(Verb::RangeQuery);
        node.lock().uses = Some(state);
        let (rows, out) = node.output();
        node.run(Box::new(ReadRanges { state, out }));
        rows
    });
    function.id
}

struct ReadRanges {
    state: StateId,
    out: Port<KeyRows>,
}

/// The range to read of every key.
type Scanning = (Option<Bounds>, Scanner);

impl ReadRanges {
    fn read(&self, cx: &Context, tree: &mut Tree<'_>, bounds: &Bounds) -> Result<(), Error> {
        let rows = read_range(tree, bounds)?;
        if !rows.is_empty() {
            cx.output(self.out)
                .emit(KeyRows { key: tree.key().to_vec().into(), rows: rows.as_bytes().to_vec().into() });
        }
        Ok(())
    }
}

impl Operator for ReadRanges {
    fn is_blocked(&self, cx: &Context, local: &mut Local) -> bool {
        let (bounds, scanner) = local.get::<Scanning>();
        bounds.is_some() && scan_must_wait(cx, self.state, scanner)
    }

    fn push(&self, cx: &Rc<Context>, local: &mut Local, requests: &mut dyn Tuples) -> Result<(), Error> {
        for (key, bounds) in requests.typed::<RangeRequest>().drain(..) {
            let Some(key) = key else {
                local.get::<Scanning>().0 = Some(bounds);
                continue;
            };
            let shard = cx.shard(self.state);
            let shard: &mut PageShard = &mut shard.typed();
            let root = shard.locate_one(PageKey::root(&key), true)?;
            self.read(cx, &mut Tree::new(shard, root, cx.read_txid(), &key), &bounds)?;
            shard.trim();
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (scanning, scanner) = local.get::<Scanning>();
        let Some(bounds) = scanning else { return Ok(Step::Done) };
        let each = &mut |tree: &mut Tree<'_>| self.read(cx, tree, bounds);
        let done = Roots::scan_some(&mut cx.shard(self.state).typed(), cx.read_txid(), scanner, each)?;
        scanning.take_if(|_| done);
        Ok(Step::done_if(done))
    }
}
