use std::rc::Rc;
use std::time::Duration;

use super::rejects::Rejects;
use super::tick::TickSpout;
use crate::draft::Draft;
use crate::exec::{Context, FanOut, Local, Operator, Reading};
use crate::ids::SpoutId;
use crate::plan::{AnySpout, ErasedSpout, Flow, Named, NodeRole, Port, Traits, Verb};
use crate::spout::{Piece, Spout};
use crate::tuples::{AnyValue, Tuples, unbox};
use crate::{Error, Rejected, Stream, Topology};

impl Topology {
    /// The stream of a spout's tuples. `name` ties the spout to its stored positions.
    ///
    /// A record that the spout cannot decode stops the job, so that nothing is lost. To carry on past such
    /// records, use [`new_stream_with_rejects`](Self::new_stream_with_rejects).
    ///
    /// ```
    /// # use leister::{prelude::*, sink::CollectSink};
    /// let topology = Topology::new("sums");
    /// let sums = CollectSink::new();
    /// topology.new_stream("numbers", FixedBatchSpout::from_batches([[1_u32, 2]])).aggregate(Sum).sink("sums", sums.clone());
    /// topology.start(Config::new())?.wait()?;
    /// assert_eq!(sums.rows(), [3]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "newStream")]
    #[track_caller]
    pub fn new_stream<S: Spout>(&self, name: &str, spout: S) -> Stream<S::Item> {
        self.new_stream_with_rejects(name, spout).0
    }

    /// The stream of a spout's tuples, and the stream of the records that it cannot decode, each with its
    /// text, file and line. If nothing reads the second stream, such a record stops the job.
    ///
    /// ```
    /// # use leister::{prelude::*, sink::CollectSink};
    /// let topology = Topology::new("copy");
    /// let good = CollectSink::new();
    /// let bad = CollectSink::new();
    /// let (numbers, rejected) = topology.new_stream_with_rejects("numbers", FixedBatchSpout::new(2, 1..=3));
    /// numbers.sink("good", good.clone());
    /// rejected.sink("dead-letters", bad.clone());
    /// topology.start(Config::new())?.wait()?;
    /// assert_eq!((good.rows(), bad.rows()), (vec![1, 2, 3], vec![]));
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn new_stream_with_rejects<S: Spout>(
        &self,
        name: &str,
        spout: S,
    ) -> (Stream<S::Item>, Stream<Rejected<String>>) {
        let (node, spout) = self.add_spout_node(name, Box::new(ErasedSpout(spout)));
        let (stream, out) = node.output();
        let (rejected, rejects) =
            Rejects::new(&node, "read the rejected stream of `new_stream_with_rejects`");
        node.run(Box::new(ReadPieces { spout, out, rejects }));
        (stream, rejected)
    }

    #[track_caller]
    fn add_spout_node(&self, name: &str, spout: Box<dyn AnySpout>) -> (Draft, SpoutId) {
        let node =
            Draft::new(self, Verb::NewStream, Flow::Batches).role(NodeRole::Source).traits(Traits::PER_TUPLE);
        node.store_name(name);
        let id = self.plan().spouts.len();
        self.plan().spouts.push(Named { name: name.to_owned(), node: node.id });
        if let Some(runnable) = &mut *self.runnable() {
            runnable.spouts.push(spout);
        }
        (node, id)
    }

    /// A stream with one tuple every `period`: the time. Ticks that are missed while
    /// the job is down or busy become one. The stream never ends.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # use std::time::Duration;
    /// let (topology, (seen, ticks)) = (Topology::new("clock"), std::sync::mpsc::channel());
    /// let _ = topology.new_tick_stream("ticks", Duration::from_millis(10)).peek(move |&time| _ = seen.send(time));
    /// let running = topology.start(Config::new().workers(1))?;
    /// assert!(ticks.recv()? + Duration::from_millis(10) <= ticks.recv()?);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn new_tick_stream(&self, name: &str, period: Duration) -> Stream<leister_core::time::Timestamp> {
        let stream = self.new_stream(name, TickSpout::new(period));
        if period < Duration::from_millis(1) {
            stream.source.misuse("the period must be at least a millisecond");
        }
        stream
    }
}

struct ReadPieces<T> {
    spout: SpoutId,
    out: Port<T>,
    rejects: Rejects<String>,
}

impl<T: Send + 'static> Operator for ReadPieces<T> {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, input: &mut dyn Tuples) -> Result<(), Error> {
        let Some(piece) = input.typed::<AnyValue>().pop() else { return Ok(()) };
        let piece: Piece<T> = unbox(piece);
        begin_reading(cx, self.spout, piece.partition(), piece.origin(), piece.records());
        Ok(cx.output(self.out).read(piece, &mut |rejected| self.rejects.emit(cx, rejected))?)
    }
}

fn begin_reading(cx: &Context, spout: SpoutId, partition: &str, origin: Option<(&str, u64)>, records: usize) {
    cx.count(records);
    cx.fan_out.update(|sum| FanOut { records: sum.records + records, ..sum });
    let origin = origin.map(|(source, first)| (source.to_owned(), first));
    cx.reading.replace(Some(Reading { spout, partition: partition.to_owned(), origin, records }));
}
