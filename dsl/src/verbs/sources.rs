use std::time::Duration;

use super::tick::TickSpout;
use crate::exec::{Reading, Step};
use crate::plan::{Draft, ErasedSpout, Flow, Named, NodeRole};
use crate::spout::{Piece, Spout};
use crate::{Error, Rejected, Stream, Topology};

impl Topology {
    /// The stream of a spout's tuples. `name` ties the spout to its stored positions.
    ///
    /// A record that the spout cannot decode stops the job, so that nothing is lost. To carry on past such
    /// records, use [`new_stream_with_rejects`](Self::new_stream_with_rejects).
    ///
    /// ```
    /// # use leister::{prelude::*, sink::CollectSink};
    /// let (topology, sums) = (Topology::new("sums"), CollectSink::new());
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
    /// let (topology, good, bad) = (Topology::new("copy"), CollectSink::new(), CollectSink::new());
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
        let node = Draft::new(self, "new_stream", Flow::Batches).role(NodeRole::Source).per_tuple();
        node.store_name(name, |plan| plan.spouts.iter().any(|spout| spout.name == name));
        let id = self.edit(|plan| {
            plan.spouts.push(Named { name: name.to_owned(), node: node.id });
            self.edit_connectors(|connectors| connectors.spouts.push(Box::new(ErasedSpout(spout))));
            plan.spouts.len() - 1
        });
        node.build(move |wiring| {
            let mailbox = wiring.mailbox::<Piece<S::Item>>();
            let probe = wiring.probe();
            let mut out = wiring.output::<S::Item>(0);
            let mut reject =
                super::per_tuple::rejects(wiring, 1, "read the rejected stream of `new_stream_with_rejects`");
            wiring.operator(move || {
                let Some(piece) = mailbox.next_local() else { return Ok(Step::Done) };
                probe.count(piece.records());
                let partition = piece.partition().into();
                let origin = piece.origin().map(|(source, first)| (source.into(), first));
                probe.env.reading.replace(Some(Reading {
                    spout: id,
                    partition,
                    origin,
                    records: piece.records(),
                }));
                piece.read(&mut *out, &mut *reject)?;
                if !probe.env.has_failed() {
                    probe.env.reading.take();
                }
                Ok::<_, Error>(Step::More)
            });
        });
        (node.output(), node.output())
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
