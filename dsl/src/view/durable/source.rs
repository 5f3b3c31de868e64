//! Where a durable view's rows come from: its state's changes and, while the view is new, the state's own rows.
//!
//! Those are read over several batches, in the order of the key groups. A change to a group that is yet to be read is
//! dropped.

use std::ops::Range;
use std::rc::Rc;

use super::view::{DurableView, name_view};
use crate::encoding::Encode;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::plan::{Port, Verb, view_progress};
use crate::shard::Scanner;
use crate::state::MapState;
use crate::store::{Codec, KEY_GROUPS, key_group};
use crate::tuples::{CHUNK, Tuples};
use crate::{Error, Key, Value};

/// About how many of the state's rows one batch reads.
const ROWS: u64 = 1 << 16;

/// A store with JSON keys cannot find one group's keys, and is read whole for each batch.
const JSON_ROWS: u64 = 1 << 20;

impl<K: Key, V: Value> MapState<K, V> {
    /// The state's keys and values, as a view that is kept in the batch log's store. Its `name` has up to 30 characters.
    ///
    /// Raise `version` whenever you change what the view computes. It is then rebuilt from the state, and queries wait
    /// until it is whole. Views that are joined have the same name and version.
    ///
    /// Cost: a copy of the old and the new value for each change.
    #[track_caller]
    pub fn durable_view(&self, name: &str, version: u32) -> DurableView<K, V> {
        let node = self.changes_stream().node(Verb::DurableView);
        name_view(&node, name);
        node.uses(self.node(), self.handle.id);
        let name = format!("{name}-v{version}");
        let saved_as = {
            let sources = &mut node.topology.plan().view_sources;
            sources.push((name.clone(), self.handle.id));
            format!("{}{}", view_progress(&name), sources.iter().filter(|(view, _)| *view == name).count())
        };
        let (changes, out) = node.output();
        node.run(Box::new(Source { rebuild: Rebuild { state: self.handle.id, saved_as }, out }));
        DurableView { changes, name: name.into() }
    }
}

struct Rebuild {
    state: StateId,
    saved_as: String,
}

#[derive(Default)]
struct Progress {
    /// The view has the groups before this one. `None` before the attempt's first batch.
    whole: Option<u32>,
    /// While the batch reads more of them.
    scanner: Option<Scanner>,
    begun: bool,
}

impl Rebuild {
    /// The groups that this batch reads. Every worker works out the same.
    fn next_groups(&self, cx: &Context, whole: Option<u32>) -> Result<Range<u32>, Error> {
        let start = match whole {
            Some(whole) => whole,
            None => cx.resources.saved.get(&self.saved_as)?.unwrap_or(0).min(KEY_GROUPS),
        };
        let binding = &cx.resources.bindings[self.state];
        let rows =
            if binding.map.as_ref().is_some_and(|map| map.codec() == Codec::Json) { JSON_ROWS } else { ROWS };
        let rows = rows.min(binding.cache_bytes as u64 / 64).max(2);
        let groups = (u64::from(KEY_GROUPS) * rows / binding.keys.max(1)).clamp(1, KEY_GROUPS.into());
        let end = KEY_GROUPS.min(start + groups as u32);
        let mut report = cx.report.borrow_mut();
        report.unfinished |= end < KEY_GROUPS;
        report.rebuilding |= end < KEY_GROUPS;
        if start < end && cx.site.worker == 0 {
            report.saved.set(&self.saved_as, &end)?;
            if start * 10 / KEY_GROUPS != end * 10 / KEY_GROUPS && end < KEY_GROUPS {
                tracing::info!("{} is {}% rebuilt", cx.plan.nodes[cx.node], end * 100 / KEY_GROUPS);
            }
        }
        Ok(start..end)
    }

    /// Begins the batch, if it has not begun.
    fn begin(&self, cx: &Context, progress: &mut Progress) -> Result<(), Error> {
        if !std::mem::replace(&mut progress.begun, true) {
            let groups = self.next_groups(cx, progress.whole)?;
            progress.whole = Some(groups.end);
            progress.scanner = (!groups.is_empty()).then(|| Scanner::of(groups));
        }
        Ok(())
    }
}

impl Progress {
    fn has(&self, key: &dyn Encode) -> bool {
        self.whole == Some(KEY_GROUPS)
            || key.key_bytes(Codec::MessagePack).is_ok_and(|key| Some(key_group(&key)) < self.whole)
    }
}

struct Source<K, V> {
    rebuild: Rebuild,
    out: Port<(K, V, i64)>,
}

/// The state holds its shard while it tells of changes, so they wait here until it is done.
type Pending<K, V> = (Progress, Vec<(K, Option<V>)>);

impl<K: Key, V: Value> Operator for Source<K, V> {
    fn push(&self, _: &Rc<Context>, local: &mut Local, changes: &mut dyn Tuples) -> Result<(), Error> {
        changes.move_to(&mut local.get::<Pending<K, V>>().1);
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (progress, changes) = local.get::<Pending<K, V>>();
        self.rebuild.begin(cx, progress)?;
        let shard = cx.shard(self.rebuild.state);
        let shard = &mut *shard.typed::<K, V>();
        let mut out = cx.output(self.out);
        if let Some(scanner) = &mut progress.scanner {
            if shard.scan_some(cx.read_txid(), scanner, &mut |key, value| {
                out.emit((key.clone(), value.clone(), 1))
            })? {
                progress.scanner = None;
            }
            return Ok(Step::More);
        }
        let first = changes.len().saturating_sub(CHUNK);
        let old = shard.get(changes.len() - first, &|index| &changes[first + index].0, cx.read_txid())?;
        for ((key, new), old) in changes.drain(first..).zip(old) {
            if !progress.has(&key) {
                continue;
            }
            if let Some(old) = old {
                out.emit((key.clone(), old, -1));
            }
            if let Some(new) = new {
                out.emit((key, new, 1));
            }
        }
        progress.begun = first > 0;
        Ok(Step::done_if(first == 0))
    }
}
