//! Moving a job that has a store of its own to checkpoints. If that is cut short, the next start begins again.

use std::ops::ControlFlow;

use leister_dsl::__private::StoredEntries;

use super::log::Ownership;
use super::migration::Migration;
use super::notes::check_notes;
use super::state_map::StateMap;
use super::{Head, LogContents};
use crate::checkpoint::{Checkpoints, Source};
use crate::compile::{Job, index_of, map_of};
use crate::store::{BackingMap, Codec, Fence, MapSpec, Record, Scan};
use crate::{Error, ErrorKind};

/// Does nothing unless there is such a job, and the checkpoints are empty.
pub(super) fn import(job: &Job, checkpoints: &Checkpoints, ownership: &Ownership) -> Result<(), Error> {
    let spec = MapSpec::log(&job.plan.name);
    let Some((store, log)) = checkpoints.job_to_import(&spec)? else { return Ok(()) };
    let location = store.location();
    let at = |error: Error| error.at(format_args!("moving the job in {location} to checkpoints"));
    let refuse = |problem: &str| {
        let remedy = "run it once more without checkpoints, stop it cleanly, and then move it unchanged";
        at(Error::new(ErrorKind::Mismatch, format!("{problem}; {remedy}")))
    };
    let read_head = || {
        let head = Head::read(&*log).map_err(at)?.0.ok_or_else(|| refuse("its batch log has gone"))?;
        Migration::of(job, &head, &LogContents::read(&*log)?).map_err(at)?;
        // The checkpoints have one lane, and cannot read an undo record in JSON.
        if head.prepared.is_some() && (head.lanes > 1 || log.codec() != Codec::MessagePack) {
            return Err(refuse("a batch is half applied"));
        }
        Ok(head)
    };
    // A job that cannot move is left running. For one that can, only the reading behind the fence is final.
    read_head()?;
    let fence = Fence::new(log.fence()?.epoch + 1, ownership.run);
    log.raise_fence(fence)?;
    let head = read_head()?;

    let mut sources = vec![as_it_is(spec, log.clone())];
    for (name, entry) in head.states.iter().filter(|(_, entry)| !entry.custom) {
        let index = entry.indexed_for.map(|workers| (index_of(name), workers > 0));
        for (spec, existing) in [(map_of(name, entry.kind, entry.rows), true)].into_iter().chain(index) {
            let state = job.stored.iter().find(|state| state.map.name == spec.name);
            match (state.map(|state| state.checkpointed), entry.elsewhere.is_some()) {
                (Some(true), true) => {
                    let message =
                        format!("state \"{name}\" is not with the batch log; only such states can move");
                    return Err(at(Error::new(ErrorKind::Mismatch, message)));
                }
                (Some(false), _) | (None, true) => continue,
                (_, false) => {}
            }
            let mut map = StateMap::open(&*store, &spec, fence.epoch)?;
            map.raise_fence(fence)?;
            let notes = map.read_notes()?;
            check_notes(&map, &notes, &head, existing.then_some(head.lanes))?;
            let codec = map.map.codec();
            sources.push(match state {
                _ if codec == Codec::MessagePack => as_it_is(spec, map.map),
                Some(state) => transcoded(spec, map.map, move || job.entries(state, codec)),
                None => return Err(refuse(&format!("state \"{name}\" is to change"))),
            });
        }
    }
    tracing::info!("moving the job in {location} to checkpoints");
    checkpoints.import(fence, &sources).map_err(at)
}

fn as_it_is<'a>(spec: MapSpec, map: std::sync::Arc<dyn BackingMap>) -> Source<'a> {
    Source { spec, map, read: Box::new(crate::checkpoint::each_record) }
}

fn transcoded<'a>(
    spec: MapSpec,
    map: std::sync::Arc<dyn BackingMap>,
    entries: impl Fn() -> StoredEntries + 'a,
) -> Source<'a> {
    Source {
        spec,
        map,
        read: Box::new(move |map, put| {
            let mut entries = entries();
            map.scan(&Scan::all(), &mut |key, record| {
                let [key, value] = entries.to_message_pack(key, record.value)?;
                put(&key, Record::new(record.txid, &value).with_due(record.due)).map(ControlFlow::Continue)
            })
        }),
    }
}
