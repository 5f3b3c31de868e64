use std::marker::PhantomData;

use crate::exec::Step;
use crate::plan::{ErasedSink, Hosts, Named, NodeRole};
use crate::sink::Sink;
use crate::{Data, Stream};

impl<T: Data> Stream<T> {
    /// Appends the tuples to an output, which shows each batch only after its commit, in order.
    /// `name` ties the sink to what it has staged.
    ///
    /// ```
    /// # use leister::{prelude::*, sink::CollectSink};
    /// let (topology, output) = (Topology::new("copy"), CollectSink::new());
    /// topology.new_stream("numbers", FixedBatchSpout::new(2, 1..=3)).sink("output", output.clone());
    /// topology.start(Config::new())?.wait()?;
    /// assert_eq!(output.rows(), [1, 2, 3]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sink(self, name: &str, sink: impl Sink<T>) {
        let node = self.gather_on("sink", Hosts::First, NodeRole::Hidden).node("sink").role(NodeRole::Output);
        node.batches_only();
        node.store_name(name, |plan| plan.sinks.iter().any(|sink| sink.name == name));
        let id = node.topology.edit(|plan| {
            plan.sinks.push(Named { name: name.to_owned(), node: node.id });
            let sink = Box::new(ErasedSink(sink, PhantomData));
            node.topology.edit_connectors(|connectors| connectors.sinks.push(sink));
            plan.sinks.len() - 1
        });
        node.build(move |wiring| {
            let env = wiring.env();
            wiring.gather(Vec::<T>::new(), Vec::push, move |rows| {
                if !rows.is_empty() {
                    env.report.borrow_mut().rows.push((id, Box::new(std::mem::take(rows))));
                }
                Ok(Step::Done)
            });
        });
    }
}
