//! A function in a child process.

use std::any::type_name;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rejects::Rejects;
use crate::draft::Draft;
use crate::encoding::from_json_row;
use crate::exec::{Context, Local, Operator};
use crate::ids::StreamId;
use crate::multilang::{Outcome, Session, ShellBolt, Task, excerpt, to_row};
use crate::plan::{Port, Traits, Verb};
use crate::tuples::Tuples;
use crate::{Error, Rejected, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Sends each tuple to a program in any language, by Storm's multi-language protocol. Returns what the program
    /// emits, in the order of the input, and the tuples that it fails. If nothing reads the second stream, such a
    /// tuple stops the job.
    ///
    /// Each worker starts a child at its first tuple, and again after a batch has failed. A child that dies, hangs or
    /// prints rubbish fails the batch, or the request, with the end of its standard error.
    ///
    /// Cost: a process on each worker, and JSON both ways. No tuple moves between workers.
    ///
    /// ```no_run
    /// # use leister::{ShellBolt, prelude::*, testing::collect};
    /// let split = ShellBolt::new("python3").args(["split.py"]);
    /// let words = collect([["the cat"]], |lines| lines.shell_bolt::<Text>(split).0)?;
    /// assert_eq!(words, ["the", "cat"]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "multilang")]
    #[track_caller]
    pub fn shell_bolt<U: DeserializeOwned + Send + 'static>(
        self,
        bolt: ShellBolt,
    ) -> (Stream<U>, Stream<Rejected<T>>)
    where
        T: Serialize,
    {
        self.shell_bolt_on(bolt, |tuple| ((), tuple), |(), made| made)
    }

    /// `split` parts a tuple into what stays here and what is sent. `join` adds the former to each answer.
    #[track_caller]
    pub(crate) fn shell_bolt_on<Kept, Sent, Made, U>(
        self,
        bolt: ShellBolt,
        split: fn(T) -> (Kept, Sent),
        join: fn(Kept, Made) -> U,
    ) -> (Stream<U>, Stream<Rejected<Sent>>)
    where
        Kept: Copy + 'static,
        Sent: Serialize + Send + 'static,
        Made: DeserializeOwned + 'static,
        U: Send + 'static,
    {
        let input = self.id;
        // Not repeatable, since a child can remember the tuples that it has seen.
        let node = self.node(Verb::ShellBolt).traits(Traits::KEEPS_PARTITIONS);
        prepare(&node, input, &bolt);
        let (rejected, rejects) = Rejects::new(&node, "read the rejected stream of `shell_bolt`");
        let (good, out) = node.output();
        node.run(Box::new(InChild { bolt: Arc::new(bolt), split, join, out, rejects }));
        (good, rejected)
    }
}

fn prepare(node: &Draft, input: StreamId, bolt: &ShellBolt) {
    if let Some(cause) = bolt.misuse() {
        return node.misuse(cause);
    }
    // A list is answered before the next is sent, so that the output leaves while its piece is being read.
    let length = &mut node.topology.plan().streams[input].list_length;
    *length = bolt.max_in_flight.max(*length);
}

struct InChild<T, Kept, Sent, Made, U> {
    bolt: Arc<ShellBolt>,
    split: fn(T) -> (Kept, Sent),
    join: fn(Kept, Made) -> U,
    out: Port<U>,
    rejects: Rejects<Sent>,
}

impl<T: 'static, Kept, Sent, Made, U> Operator for InChild<T, Kept, Sent, Made, U>
where
    Kept: Copy + 'static,
    Sent: Serialize + Send + 'static,
    Made: DeserializeOwned + 'static,
    U: Send + 'static,
{
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let mut out = cx.output(self.out);
        let mut tuples = tuples.typed::<T>().drain(..).map(self.split);
        while tuples.len() > 0 && !cx.has_failed() {
            let sent: Vec<_> = tuples.by_ref().take(self.bolt.max_in_flight).collect();
            let rows = sent.iter().map(|(_, tuple)| to_row(tuple)).collect();
            let (mut sent, mut failed) = (sent.into_iter(), Vec::new());
            exchange(cx, &self.bolt, rows, &mut |outcome| {
                let (kept, tuple) = sent.next().expect("there is one outcome for each row");
                match outcome {
                    Ok(rows) => {
                        for row in rows {
                            let made = from_json_row(&row)
                                .map_err(|cause| misfit(&row, type_name::<Made>(), &cause))?;
                            out.emit((self.join)(kept, made));
                        }
                    }
                    Err(cause) => failed.push(Rejected::new(tuple, cause)),
                }
                Ok(())
            })?;
            // Only now, since a child that fails a tuple and then exits wants the batch tried again.
            failed.into_iter().for_each(|rejected| self.rejects.emit(cx, rejected));
        }
        Ok(())
    }
}

fn exchange(
    cx: &Context,
    bolt: &Arc<ShellBolt>,
    rows: Vec<Result<String, String>>,
    settle: &mut dyn FnMut(Outcome) -> Result<(), String>,
) -> Result<(), Error> {
    // It outlives the stage, which a failed query throws away. An error or a panic here leaves it empty.
    let idle = cx.resources.of(cx.node, &|| None::<Session>);
    let session = idle.take().map_or_else(|| start(cx, bolt), Ok)?;
    idle.replace(Some(session.exchange(rows, settle)?));
    Ok(())
}

fn start(cx: &Context, bolt: &Arc<ShellBolt>) -> Result<Session, Error> {
    let node = &cx.plan.nodes[cx.node];
    let component = node.name.as_deref().unwrap_or(node.verb.name());
    let task = Task { topology: &cx.plan.name, component, worker: cx.site.worker, workers: cx.site.workers };
    Session::start(bolt, &task, &cx.resources.ended)
}

fn misfit(row: &str, wanted: &str, cause: &serde_json::Error) -> String {
    format!("emitted `{}`, which is not a `{wanted}`: {}", excerpt(row), excerpt(&cause.to_string()))
}
