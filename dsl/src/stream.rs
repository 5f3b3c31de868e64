use std::fmt;
use std::marker::PhantomData;

use crate::exec::{Outlet, Poster, Router, Step, Wiring};
use crate::plan::{Draft, Hosts, Mail, NodeRole, StreamId};
use crate::{Data, Emitter, Topology};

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

    /// Adds a node that takes this stream where it is.
    #[doc(hidden)]
    #[track_caller]
    pub fn node(self, verb: &'static str) -> Draft {
        let draft = Draft::new(&self.source.topology, verb, self.source.flow());
        let home = self.source.edit(|node| node.home);
        draft.edit(|node| {
            node.inputs.push(self.id);
            node.home = home;
        });
        draft
    }

    /// Adds a node whose output for a tuple depends on that tuple alone.
    #[track_caller]
    pub(crate) fn per_tuple<U: Send + 'static>(
        self,
        verb: &'static str,
        take: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        let node = self.node(verb).per_tuple();
        let take = std::sync::Arc::new(take);
        node.build(move |wiring| {
            let take = take.clone();
            let mut out: Outlet<U> = wiring.output(0);
            wiring.inlet(move |tuple| take(tuple, &mut Emitter::new(&mut *out)));
        });
        node.output()
    }

    /// Leaves the node that made this stream out of the drawn graph.
    #[doc(hidden)]
    pub fn hidden(self) -> Self {
        self.source.edit(|node| node.role = NodeRole::Hidden);
        self
    }

    pub(crate) fn hosts(&self) -> Hosts {
        self.source.topology.edit(|plan| plan.nodes[plan.nodes[self.source.id].home].hosts)
    }

    /// Adds a node that hands each tuple to `route`, to be posted to some of `hosts`.
    #[doc(hidden)]
    #[track_caller]
    pub fn post<M: Data, R>(
        self,
        verb: &'static str,
        hosts: Hosts,
        route: impl Fn(&Wiring<'_>) -> R + Send + Sync + 'static,
    ) -> Mail<M>
    where
        R: FnMut(T, &mut Poster<M>, &mut Router) + 'static,
    {
        let node = self.node(verb).role(NodeRole::Hidden);
        node.build(move |wiring| {
            let mut route = route(wiring);
            let mut router = wiring.router();
            wiring.gather(
                wiring.poster::<M>(),
                move |poster, tuple| route(tuple, poster, &mut router),
                |poster| {
                    poster.flush();
                    Ok(Step::Done)
                },
            );
        });
        node.posts(hosts)
    }
}

impl<T: Clone + Send + 'static> Clone for Stream<T> {
    /// Forks the stream: each copy gets every tuple.
    fn clone(&self) -> Self {
        self.source.topology.edit(|plan| plan.streams[self.id].tuples.allow_forks::<T>());
        Self::new(self.source.clone(), self.id)
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.edit(|node| write!(f, "Stream(from {node})"))
    }
}
