//! The ways in which verbs send tuples to other workers.

use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

use serde::Serialize;

use crate::Error;
use crate::data::Data;
use crate::exec::{Context, Local, Operator, Sender, Step};
use crate::plan::{Flow, Hosts, Verb};
use crate::stream::{Exchange, Stream};
use crate::tuples::{CHUNK, Tuples, WireCodec};

impl<T: Send + 'static> Stream<T> {
    /// `route` sends each tuple to some of the receivers. It also gets a number that rises from tuple to tuple.
    #[track_caller]
    pub(crate) fn exchange_with(
        self,
        verb: Verb,
        codec: WireCodec,
        route: impl Fn(T, &mut Sender<T>, Range<usize>, usize) + Send + Sync + 'static,
    ) -> Exchange<T> {
        let node = self.node(verb).internal();
        node.run(Box::new(Route { route, input: PhantomData::<fn(T)> }));
        Exchange::new(node, Hosts::All, codec)
    }
}

impl<T: Data> Stream<T> {
    #[track_caller]
    pub(crate) fn exchange(
        self,
        verb: Verb,
        route: impl Fn(T, &mut Sender<T>, Range<usize>, usize) + Send + Sync + 'static,
    ) -> Exchange<T> {
        self.exchange_with(verb, WireCodec::of::<T>(), route)
    }

    #[track_caller]
    pub(crate) fn exchange_by_key<K: Serialize>(
        self,
        verb: Verb,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Exchange<T> {
        self.exchange(verb, move |tuple, sender, receivers, _| {
            let owner = sender.owner(&key(&tuple), receivers.len());
            sender.send(owner, tuple);
        })
    }

    #[track_caller]
    pub(crate) fn exchange_to_all(self, verb: Verb) -> Exchange<T>
    where
        T: Clone,
    {
        self.exchange(verb, |tuple, sender, receivers, _| {
            for worker in receivers {
                sender.send(worker, tuple.clone());
            }
        })
    }

    /// Moves a batch's tuples to one worker, which changes from batch to batch.
    #[track_caller]
    pub(crate) fn gather_batch(self, verb: Verb, internal: bool) -> Stream<T> {
        // A query ends on the first worker, so going there now saves an exchange.
        let spread = self.source.flow() == Flow::Batches && self.source.hosts() != Hosts::First;
        self.gather_on(verb, if spread { Hosts::ByTxid } else { Hosts::First }, internal)
    }

    /// Moves all tuples to one worker, unless they are there.
    #[track_caller]
    pub(crate) fn gather_on(self, verb: Verb, host: Hosts, internal: bool) -> Stream<T> {
        if self.source.hosts() == host {
            return self;
        }
        let node = self.node(verb).internal();
        node.run(Box::new(Gather));
        let gathered = Exchange::new(node, host, WireCodec::of::<T>()).into_stream(verb);
        gathered.source.lock().internal = internal;
        gathered
    }
}

struct Route<T, F> {
    route: F,
    input: PhantomData<fn(T)>,
}

impl<T: Send + 'static, F: Fn(T, &mut Sender<T>, Range<usize>, usize) + Send + Sync + 'static> Operator
    for Route<T, F>
{
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let (sender, number) = sender_in(cx, local);
        let receivers = cx.receivers();
        for tuple in tuples.typed().drain(..) {
            *number = number.wrapping_add(1);
            (self.route)(tuple, sender, receivers.clone(), *number);
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        sender_in::<T>(cx, local).0.flush();
        Ok(Step::Done)
    }
}

fn sender_in<'a, T: Send + 'static>(cx: &Rc<Context>, local: &'a mut Local) -> &'a mut (Sender<T>, usize) {
    local.get_or(&|| (Sender::new(cx), cx.site.worker))
}

/// Sends all tuples to the one receiver.
struct Gather;

type Gathered = Option<Box<dyn Tuples>>;

impl Operator for Gather {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let gathered = local.get::<Gathered>().get_or_insert_with(|| tuples.empty());
        tuples.move_to(&mut **gathered);
        if gathered.count() >= CHUNK { self.finish(cx, local).map(drop) } else { Ok(()) }
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        if let Some(gathered) = local.get::<Gathered>().take() {
            cx.send(cx.receivers().start, gathered);
        }
        Ok(Step::Done)
    }
}
