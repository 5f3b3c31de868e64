use std::marker::PhantomData;

use leister_core::time::Timestamp;

use crate::draft::Draft;
use crate::exec::{Collect, Context};
use crate::plan::{AnySink, ErasedSink, Hosts, Named, NodeRole, Verb};
use crate::sink::{CommitId, PartSink, Sink, StagePart};
use crate::tuples::{Tuples, no_tuples, unbox};
use crate::{Data, Stream};

impl<T: Data> Stream<T> {
    /// Appends the tuples to an output, which shows each batch only after its commit, in order.
    /// `name` ties the sink to what it has staged.
    ///
    /// Cost: every row goes to the first worker, and is held until its batch commits.
    ///
    /// ```
    /// # use leister::{prelude::*, sink::CollectSink};
    /// let topology = Topology::new("copy");
    /// let output = CollectSink::new();
    /// topology.new_stream("numbers", FixedBatchSpout::new(2, 1..=3)).sink("output", output.clone());
    /// topology.start(Config::new())?.wait()?;
    /// assert_eq!(output.rows(), [1, 2, 3]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sink(self, name: &str, sink: impl Sink<T>) {
        let node = self.gather_on(Verb::Sink, Hosts::First, true).node(Verb::Sink);
        add_sink(node, name, Box::new(ErasedSink(sink, PhantomData)), no_tuples::<T>);
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Like [`sink`](Self::sink), but each worker stages the tuples that it has. They show once, after their commit,
    /// and in no order between workers.
    ///
    /// Cost: no tuple moves. Each worker holds its tuples of a batch, and waits while they are staged.
    ///
    /// ```no_run
    /// # use leister::{prelude::*, sink::FileSink};
    /// let topology = Topology::new("copy");
    /// let numbers = topology.new_stream("numbers", FixedBatchSpout::new(3, 1..=3));
    /// numbers.sink_in_parts("numbers", FileSink::csv("out"));
    /// topology.start(Config::new().data_dir("data"))?.wait()?;
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sink_in_parts(self, name: &str, sink: impl PartSink<T> + 'static) {
        self.sink_in_timed_parts(name, sink, |_| None);
    }

    #[track_caller]
    pub(crate) fn sink_in_timed_parts(
        self,
        name: &str,
        sink: impl PartSink<T> + 'static,
        watermark: impl Fn(&Context) -> Option<i64> + Send + Sync + 'static,
    ) {
        let every_batch = sink.wants_every_batch();
        let (stage, sink) = sink.split();
        let node = self.node(Verb::SinkInParts);
        node.topology.plan().timed |= every_batch;
        let (parts, out) = node.output();
        let own_name = name.to_owned();
        let finish = move |cx: &Context, rows: Box<dyn Tuples>| {
            let watermark = watermark(cx);
            if rows.count() == 0 && !every_batch {
                return Ok(());
            }
            let mut context =
                StagePart::new(&own_name, CommitId::new(cx.txid(), cx.resources.epoch), cx.site.worker);
            context.clock = Timestamp::from_millis(cx.clock());
            context.watermark = watermark.map(Timestamp::from_millis);
            context.end_of_input = cx.header.borrow().end_of_input;
            cx.output(out).emit(stage(unbox(rows), &context)?);
            let (due, unfinished) = context.requests();
            let mut report = cx.report.borrow_mut();
            due.into_iter().for_each(|due| report.wake_at(due));
            report.unfinished |= unfinished;
            Ok(())
        };
        node.run(Box::new(Collect { new_list: no_tuples::<T>, finish }));
        parts.sink(name, sink);
    }
}

fn add_sink(node: Draft, name: &str, sink: Box<dyn AnySink>, new_list: fn() -> Box<dyn Tuples>) {
    let node = node.role(NodeRole::Output);
    node.batches_only();
    node.store_name(name);
    let id = node.topology.plan().sinks.len();
    node.topology.plan().sinks.push(Named { name: name.to_owned(), node: node.id });
    if let Some(runnable) = &mut *node.topology.runnable() {
        runnable.sinks.push(sink);
    }
    let finish = move |cx: &Context, rows: Box<dyn Tuples>| {
        if rows.count() > 0 {
            cx.report.borrow_mut().rows.push((id, rows));
        }
        Ok(())
    };
    node.run(Box::new(Collect { new_list, finish }));
}
