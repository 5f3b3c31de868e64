//! Sends items in bulk requests, several at once, until each is taken or refused for good.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use leister_core::remote::chunks;
use leister_core::{Error, ErrorKind, threads};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::backoff::Backoff;
use crate::cluster::{Cause, Cluster, segment, unknown_answer};
use crate::outbox::Item;

/// Bounds the answer, in which an error can be much longer than its item.
const MAX_ITEMS: usize = 10_000;

/// Below this, another request costs more than it gains.
const MIN_SHARE: usize = 128 << 10;

/// What the server says, with status 400, when the fault is the index's and not the document's.
const INDEX_FAULTS: [&str; 4] =
    ["no write index is defined", "pipeline with id [", "op_type of create", "this action would add ["];

/// The size and number of requests.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub bytes: usize,
    pub in_flight: usize,
}

pub(crate) struct Bulks<'a> {
    pub cluster: &'a Cluster,
    pub index: &'a str,
    /// Shrinks when the server finds a request too large.
    pub bytes: &'a AtomicUsize,
    pub in_flight: usize,
    /// Asked before each request. It gives an error if the run has been taken over.
    pub check_fence: &'a (dyn Fn() -> Result<(), Error> + Sync),
}

/// The items that the index will never take, each with its cause.
pub(crate) type Refused<'a> = Vec<(Item<'a>, String)>;

#[derive(Deserialize)]
struct Reply {
    items: Vec<Action>,
}

#[derive(Deserialize)]
struct Action {
    #[serde(alias = "create", alias = "delete")]
    index: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    error: Option<Box<Cause>>,
}

impl Bulks<'_> {
    pub fn send<'a>(&self, items: &[Item<'a>]) -> Result<Refused<'a>, Error> {
        let size = |item: &Item<'_>| item.lines.len();
        let share = items.iter().map(size).sum::<usize>().div_ceil(self.in_flight).max(MIN_SHARE);
        let parts: Vec<_> = chunks(items, MAX_ITEMS, share.min(self.bytes.load(Relaxed)), size).collect();
        let helpers = 1..self.in_flight.min(parts.len());
        let queue = Mutex::new(parts.into_iter());
        let next = || queue.lock().next();
        let work = || {
            let mut refused = Vec::new();
            while let Some(part) = next() {
                self.send_part(part.to_vec(), &mut refused)
                    .inspect_err(|_| *queue.lock() = Default::default())?;
            }
            Ok::<_, Error>(refused)
        };
        thread::scope(|scope| {
            // A thread that cannot be had leaves its share to the others.
            let spawn = |_| threads::thread("bulk").spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = helpers.filter_map(spawn).collect();
            let mut refused = work()?;
            for helper in helpers {
                refused.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            }
            Ok(refused)
        })
    }

    /// A request that gets no answer is not repeated here: recovery finds out what became of it.
    fn send_part<'a>(&self, mut items: Vec<Item<'a>>, refused: &mut Refused<'a>) -> Result<(), Error> {
        // The server gives up on a missing shard before we give up on the server, and so can say why.
        let wait = self.cluster.timeout.as_millis() / 2;
        let path = format!(
            "{}/_bulk?timeout={wait}ms&filter_path=items.*.status,items.*.error",
            segment(self.index)
        );
        let mut backoff = Backoff::new(self.cluster.timeout);
        loop {
            let body: String = items.iter().map(|item| item.lines).collect();
            (self.check_fence)()?;
            let answer =
                self.cluster.call_once("POST", &path, Some(("application/x-ndjson", body.as_bytes())))?;
            let count = items.len();
            let busy = match (answer.status, &items[..]) {
                (413, &[item]) => {
                    let cause =
                        format!("its {} bytes are over the server's http.max_content_length", body.len());
                    refused.push((item, cause));
                    return Ok(());
                }
                (413, _) => {
                    self.bytes.fetch_min((body.len() / 2).max(MIN_SHARE), Relaxed);
                    drop(body);
                    return items
                        .chunks(count.div_ceil(2))
                        .try_for_each(|half| self.send_part(half.to_vec(), refused));
                }
                _ if answer.is_busy() => answer.error(),
                _ => match settle(&mut items, answer.json()?, refused)? {
                    Some(busy) => busy,
                    None => return Ok(()),
                },
            };
            if items.len() < count {
                backoff = Backoff::new(self.cluster.timeout);
            }
            if !backoff.pause() {
                return Err(busy);
            }
        }
    }
}

/// Leaves the items that are to be sent again, and gives the cause if there are any.
fn settle<'a>(
    items: &mut Vec<Item<'a>>,
    reply: Reply,
    refused: &mut Refused<'a>,
) -> Result<Option<Error>, Error> {
    if reply.items.len() != items.len() {
        return Err(unknown_answer(format_args!("it has {} items for {}", reply.items.len(), items.len())));
    }
    let mut busy = None;
    for (item, Action { index: Outcome { status, error } }) in
        std::mem::take(items).into_iter().zip(reply.items)
    {
        let cause = match (status, error) {
            // A delete that finds nothing has 404 and no error.
            (200..300 | 404, None) => continue,
            // Only an earlier try of this commit can have made the id.
            (409, _) if item.is_create() => continue,
            (_, cause) => cause.unwrap_or_default(),
        };
        if is_documents_fault(status, &cause) {
            refused.push((item, cause.to_string()));
            continue;
        }
        let error = cause.error(status);
        if cause.is_block() || error.kind() != ErrorKind::Unavailable {
            return Err(error);
        }
        items.push(item);
        busy = Some(error);
    }
    Ok(busy)
}

fn is_documents_fault(status: u16, cause: &Cause) -> bool {
    let reason = cause.reason.as_deref().unwrap_or_default();
    // Other kinds quote the document, which may hold any words.
    let may_blame_index = matches!(&*cause.kind, "illegal_argument_exception" | "validation_exception");
    match status {
        // An ingest pipeline has turned it down.
        500 => cause.kind.ends_with("_processor_exception"),
        400 if may_blame_index => !INDEX_FAULTS.iter().any(|fault| reason.contains(fault)),
        400 => !cause.is_block(),
        409 | 413 => true,
        _ => false,
    }
}
