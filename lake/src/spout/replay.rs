//! Reads input again: one batch exactly, or all that the job has read.

use std::task::Waker;

use leister_core::spout::{Batch, Positions};
use leister_core::{Error, ErrorKind, Txid};
use leister_formats::Format;

use super::failure::Failure;
use super::ledger::Ledger;
use super::position::{self, Part, Position};
use super::reader::{Patience, Reader, Stop, refusal};
use super::selection::Selection;
use super::task::Task;

/// How many parts of a batch are downloaded at once.
const AT_ONCE: usize = 16;

/// Adds the records and the positions of an earlier attempt.
pub(super) fn repeat<T: Send + 'static>(
    format: &Format<T>,
    selection: &Selection,
    ledger: &mut Ledger,
    end: &Positions,
    waker: &Waker,
    batch: &mut Batch<T>,
) -> anyhow::Result<()> {
    let txid = Some(batch.txid());
    // Each with where it started, where it stopped, and whether the rest was rejected there.
    let mut turns = Vec::new();
    for entry in position::parse(end) {
        let (part, after) = entry?;
        match after.as_ref().filter(|_| ledger.share.owns(&part)) {
            Some(after) => {
                batch.set_position(&part.partition(), after)?;
                let before = ledger.get(&part).filter(|before| before.restarts == after.restarts);
                let before = before.cloned().unwrap_or_default();
                let is_same = (&before.refused, &before.version) == (&after.refused, &after.version);
                let refused = after.refused.clone().filter(|_| !is_same);
                if after.read.records > before.read.records || refused.is_some() {
                    turns.push((task(selection, &part, after, txid)?, before, after.clone(), refused));
                }
            }
            None if ledger.share.owns(&part) => batch.forget_position(&part.partition()),
            None => {}
        }
        ledger.note(&part, after);
    }
    turns.sort_by_key(|(_, _, after, _)| after.order);
    for turns in turns.chunks(AT_ONCE) {
        let mut readers = Vec::new();
        for (task, before, after, _) in turns {
            let has_records = after.read.records > before.read.records;
            readers.push(
                has_records.then(|| Reader::open(format, task, Some(before), false, waker)).transpose()?,
            );
        }
        for ((task, _, after, refused), reader) in turns.iter().zip(readers) {
            if let Some(mut reader) = reader {
                match reader.take(usize::MAX, false, &mut Patience::Endless, batch).stop {
                    Stop::Failed(failure) => return Err(error(task, txid, failure).into()),
                    Stop::End if reader.position.read.records == after.read.records => {}
                    _ => return Err(gone(&task.part, txid).into()),
                }
            }
            refused.iter().for_each(|cause| batch.add(refusal(task, &after.read, cause)));
        }
    }
    Ok(())
}

/// What is left to read up to `end`, from the positions that earlier batches of history have set.
pub(super) fn history(selection: &Selection, ledger: &Ledger, end: &Positions) -> Result<Vec<Task>, Error> {
    let mut read = end.iter().filter_map(|(partition, json)| json.and(Some(partition)));
    if let Some(partition) = read.find(|partition| Part::named(partition).is_none()) {
        let message = format!(
            "a state is to be filled from history, but the job has read {partition} as a local file, and now reads \
             objects; drop that state"
        );
        return Err(Error::new(ErrorKind::Input, message));
    }
    let mut tasks = Vec::new();
    for entry in position::parse(end) {
        let (part, Some(end)) = entry? else { continue };
        if end.restarts > 0 {
            return Err(gone(&part, None));
        }
        if ledger.share.owns(&part) && end.read.records > 0 && ledger.get(&part).is_none_or(|it| it.left > 0)
        {
            tasks.push(task(selection, &part, &end, None)?);
        }
    }
    tasks.sort_by(|a, b| a.part.cmp(&b.part));
    Ok(tasks)
}

fn task(selection: &Selection, part: &Part, until: &Position, txid: Option<Txid>) -> Result<Task, Error> {
    let (storage, key) = selection.locate(&part.url).ok_or_else(|| gone(part, txid))?;
    Ok(Task {
        part: part.clone(),
        partition: part.partition(),
        storage: storage.clone(),
        object: until.object(key),
        stride: until.stride,
        left: part.bytes(until.size, until.stride),
        until: Some(Box::new(until.clone())),
        index: Default::default(),
    })
}

/// `txid` is the batch that is repeated, or `None` in history.
pub(super) fn error(task: &Task, txid: Option<Txid>, failure: Failure) -> Error {
    match failure {
        Failure::Service(error) => error,
        Failure::Changed(Some(_)) => {
            Error::new(ErrorKind::Unavailable, format_args!("{} changed while it was read", task.part.url))
        }
        Failure::Changed(None) | Failure::Damaged(_) | Failure::Foreign(_) => gone(&task.part, txid),
    }
}

fn gone(part: &Part, txid: Option<Txid>) -> Error {
    let (need, remedy) = match txid {
        Some(txid) => (format!("batch {txid} must be repeated exactly"), ""),
        None => ("a state is to be filled from history".to_owned(), ", or drop that state"),
    };
    let message = format!("{need}, but {} is gone or has changed; put the object back{remedy}", part.url);
    Error::new(ErrorKind::Input, message)
}
