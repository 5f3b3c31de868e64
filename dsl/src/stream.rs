use std::fmt;
use std::marker::PhantomData;

use crate::draft::Draft;
use crate::exec::Forward;
use crate::ids::StreamId;
use crate::plan::{Hosts, Port, Verb};
use crate::topology::Topology;
use crate::tuples::{Fork, WireCodec, list_length, no_tuples};

/// Tuples of type `T`, in batches, spread over the workers.
///
/// A stream comes from a spout or from a DRPC function, where each request is a batch of its own. Every verb
/// takes the stream and gives a new one; clone a stream to use it twice.
#[must_use = "a stream does nothing until it ends in a state, a sink or a reply"]
pub struct Stream<T> {
    pub(crate) source: Draft,
    pub(crate) id: StreamId,
    tuples: PhantomData<fn() -> T>,
}

impl<T: Send + 'static> Stream<T> {
    pub(crate) fn new(source: Draft, id: StreamId) -> Self {
        Self { source, id, tuples: PhantomData }
    }

    /// The topology that the stream belongs to, so that a function from stream to stream can add a spout or a
    /// static state.
    pub fn topology(&self) -> Topology {
        self.source.topology.clone()
    }

    /// Adds a node that reads this stream.
    #[track_caller]
    pub(crate) fn node(self, verb: Verb) -> Draft {
        self.source.reader(self.id, verb)
    }

    /// Says that the user did not write the verb that made this stream.
    pub(crate) fn internal(self) -> Self {
        self.source.lock().internal = true;
        self
    }
}

impl<T: Send + 'static> Stream<T> {
    /// A step that the user did not write, and that costs nothing unless its result is read.
    #[track_caller]
    pub(crate) fn project<U: Send + 'static>(
        self,
        function: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        let projected = self.filter_map(function).internal();
        projected.source.lock().is_projection = true;
        projected
    }
}

impl<T: Clone + Send + 'static> Clone for Stream<T> {
    /// Forks the stream: each copy gets every tuple.
    fn clone(&self) -> Self {
        self.source.topology.plan().streams[self.id].fork = Some(Fork::of::<T>());
        Self::new(self.source.clone(), self.id)
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.describe(f, "Stream(from ")
    }
}

impl Draft {
    /// Adds the next output: the stream for the user, and the port for the operator.
    pub(crate) fn output<T: Send + 'static>(&self) -> (Stream<T>, Port<T>) {
        let (stream, index) = self.add_output(no_tuples::<T>, list_length::<T>());
        (Stream::new(self.clone(), stream), Port::new(index))
    }

    /// The same, for tuples that are rejected or late.
    pub(crate) fn side_output<T: Send + 'static>(&self, label: &'static str) -> (Stream<T>, Port<T>) {
        let (stream, port) = self.labelled_output(label);
        self.topology.plan().streams[stream.id].is_side_output = true;
        (stream, port)
    }

    /// An output that the graph names.
    pub(crate) fn labelled_output<T: Send + 'static>(&self, label: &'static str) -> (Stream<T>, Port<T>) {
        let (stream, port) = self.output();
        self.topology.plan().streams[stream.id].label = Some(label);
        (stream, port)
    }
}

/// The tuples that a node sends to other workers, before a node to receive them is added.
pub struct Exchange<T> {
    sender: Draft,
    hosts: Hosts,
    codec: WireCodec,
    tuples: PhantomData<fn() -> T>,
}

impl<T: Send + 'static> Exchange<T> {
    /// `codec` is for `T`.
    pub(crate) fn new(sender: Draft, hosts: Hosts, codec: WireCodec) -> Self {
        Self { sender, hosts, codec, tuples: PhantomData }
    }

    /// Adds the node that receives the tuples.
    #[track_caller]
    pub(crate) fn receiver(self, verb: Verb) -> Draft {
        self.sender.receiver(verb, self.hosts, self.codec)
    }

    /// The tuples as a stream on the workers that they went to.
    #[track_caller]
    pub(crate) fn into_stream(self, verb: Verb) -> Stream<T> {
        let takes_hint = self.hosts == Hosts::All;
        let receiver = self.receiver(verb);
        receiver.lock().takes_hint = takes_hint;
        receiver.run(Box::new(Forward));
        receiver.output().0
    }
}
