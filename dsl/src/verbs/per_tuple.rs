use std::fmt::Display;
use std::marker::PhantomData;
use std::rc::Rc;

use super::rejects::Rejects;
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Output};
use crate::plan::{Port, Traits, Verb};
use crate::tuples::Tuples;
use crate::{Emitter, Error, Partition, Rejected, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Calls `function` on each tuple, which emits any number of tuples in its place.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let words = collect([["the cat"]], |lines| {
    ///     lines.each(|line, out| out.emit_all(line.split(' ').map(Text::from)))
    /// })?;
    /// assert_eq!(words, ["the", "cat"]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn each<U: Send + 'static>(
        self,
        function: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        self.per_tuple(Verb::Each, move |tuple, out| function(tuple, &mut Emitter::new(&mut out.outlet())))
    }

    /// Like [`each`](Self::each), where an error means "try this batch again", as when a database is down.
    /// On a DRPC stream it fails that request alone.
    ///
    /// Retries are bounded, unless the error holds an [`Error`] of kind [`Unavailable`](crate::ErrorKind::Unavailable).
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let parse = |lines: Stream<&'static str>| lines.try_each(|line, out| Ok(out.emit(line.parse::<u8>()?)));
    /// assert_eq!(collect([["7"]], parse)?, [7]);
    /// assert!(collect([["seven"]], parse).is_err());
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "FailedException")]
    #[track_caller]
    pub fn try_each<U: Send + 'static>(
        self,
        function: impl Fn(T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Stream<U> {
        let node = self.node(Verb::TryEach).traits(Traits::PER_TUPLE);
        each_of(&node, move |_, tuple, out| Ok(function(tuple, &mut Emitter::new(&mut out.outlet()))?))
    }

    /// Like [`try_each`](Self::try_each), with a resource, such as a connection, that each worker opens before its
    /// first tuple and again after a batch has failed.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([["cat"]], |words| {
    ///     let open = |partition: leister::Partition| Ok(format!("connection {}", partition.index));
    ///     words.each_with(open, |connection, word, out| Ok(out.emit(format!("{word} by {connection}"))))
    /// })?;
    /// assert_eq!(rows, ["cat by connection 0"]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "prepare")]
    #[track_caller]
    pub fn each_with<R: 'static, U: Send + 'static>(
        self,
        open: impl Fn(Partition) -> anyhow::Result<R> + Send + Sync + 'static,
        function: impl Fn(&mut R, T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Stream<U> {
        let node = self.node(Verb::EachWith).traits(Traits::KEEPS_PARTITIONS);
        let (stream, out) = node.output();
        node.run(Box::new(EachWith { open, function, out, types: PhantomData::<fn(T) -> R> }));
        stream
    }

    /// Replaces each tuple.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([["ox", "cat"]], |words| words.map(str::len))?, [2, 3]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "project")]
    #[track_caller]
    pub fn map<U: Send + 'static>(self, function: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.map_as(Verb::Map, function)
    }

    /// Replaces each tuple, where an error means "this tuple is bad". Returns the good stream, and the bad tuples
    /// with their causes, to be sunk as dead letters. If nothing reads the second stream, a bad tuple stops the job.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([["7", "x"]], |lines| {
    ///     let (numbers, rejected) = lines.try_map(|line| line.parse::<u8>());
    ///     numbers.map(|number| number.to_string()).merge(rejected.map(|bad| format!("{}: {}", bad.tuple, bad.cause)))
    /// })?;
    /// assert_eq!(rows, ["7", "x: invalid digit found in string"]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Send + 'static, E: Display>(
        self,
        function: impl Fn(&T) -> Result<U, E> + Send + Sync + 'static,
    ) -> (Stream<U>, Stream<Rejected<T>>) {
        let node = self.node(Verb::TryMap).traits(Traits::PER_TUPLE);
        let (rejected, rejects) = Rejects::new(&node, "read the rejected stream of `try_map`");
        let good = each_of(&node, move |cx, tuple: T, out| {
            match function(&tuple) {
                Ok(good) => out.emit(good),
                Err(cause) => rejects.emit(cx, Rejected::new(tuple, format_args!("{cause:#}"))),
            }
            Ok(())
        });
        (good, rejected)
    }

    /// Keeps the tuples that `keep` accepts.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([1..=4], |numbers| numbers.filter(|number| number % 2 == 0))?, [2, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Stream<T> {
        self.per_tuple(Verb::Filter, move |tuple, out| {
            if keep(&tuple) {
                out.emit(tuple);
            }
        })
    }

    /// Replaces each tuple, or drops it.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([["7", "x"]], |lines| lines.filter_map(|line| line.parse::<u8>().ok()))?, [7]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "FilterNull")]
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        self,
        function: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.per_tuple(Verb::FilterMap, move |tuple, out| {
            if let Some(made) = function(tuple) {
                out.emit(made);
            }
        })
    }

    /// Replaces each tuple by any number of others. To emit parts that borrow from the tuple, use
    /// [`each`](Self::each).
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[2, 0, 1]], |counts| counts.flat_map(|count| 0..count))?, [0, 1, 0]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "flatMap")]
    #[track_caller]
    pub fn flat_map<I>(self, function: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.per_tuple(Verb::FlatMap, move |tuple, out| {
            for made in function(tuple) {
                out.emit(made);
            }
        })
    }

    /// Shows each tuple to `look`, and passes it on. It also sees attempts that fail; a sink does not.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let (seen, log) = std::sync::mpsc::channel();
    /// assert_eq!(collect([[7]], |numbers| numbers.peek(move |&number| _ = seen.send(number)))?, [7]);
    /// assert_eq!(log.recv()?, 7);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "Debug")]
    #[track_caller]
    pub fn peek(self, look: impl Fn(&T) + Send + Sync + 'static) -> Stream<T> {
        self.per_tuple(Verb::Peek, move |tuple, out| {
            look(&tuple);
            out.emit(tuple);
        })
    }

    /// Names the step that made this stream, for errors, metrics and the dashboard. A spout, state or function
    /// keeps the name that it has.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let failed = collect([["x"]], |lines| lines.try_map(|line| line.parse::<u8>()).0.name("parse"));
    /// assert!(failed.is_err_and(|error| error.to_string().contains("`try_map` \"parse\"")));
    /// # anyhow::Ok(())
    /// ```
    pub fn name(self, name: &str) -> Stream<T> {
        self.source.lock().name.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Adds a node whose output depends on each tuple alone.
    #[track_caller]
    pub(crate) fn map_as<U: Send + 'static>(
        self,
        verb: Verb,
        function: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let node = self.node(verb).traits(Traits::PER_TUPLE);
        let (stream, out) = node.output();
        node.run(Box::new(Map { function, out, input: PhantomData::<fn(T)> }));
        stream
    }

    #[track_caller]
    pub(crate) fn per_tuple<U: Send + 'static>(
        self,
        verb: Verb,
        function: impl Fn(T, &mut Output<'_, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        let node = self.node(verb).traits(Traits::PER_TUPLE);
        let (stream, out) = node.output();
        node.run(Box::new(Each { function, out, input: PhantomData::<fn(T)> }));
        stream
    }
}

struct Map<T, U, F> {
    function: F,
    out: Port<U>,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, U: Send + 'static, F: Fn(T) -> U + Send + Sync + 'static> Operator for Map<T, U, F> {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        cx.output(self.out).emit_mapped(tuples.typed(), &self.function);
        Ok(())
    }
}

struct Each<T, U, F> {
    function: F,
    out: Port<U>,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, U: Send + 'static, F: Fn(T, &mut Output<'_, U>) + Send + Sync + 'static> Operator
    for Each<T, U, F>
{
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let mut out = cx.output(self.out);
        for tuple in tuples.typed().drain(..) {
            (self.function)(tuple, &mut out);
        }
        Ok(())
    }
}

/// Has a node call a function that can fail on each tuple, and adds its output.
pub(crate) fn each_of<T: 'static, U: Send + 'static>(
    node: &Draft,
    function: impl Fn(&Context, T, &mut Output<'_, U>) -> Result<(), Error> + Send + Sync + 'static,
) -> Stream<U> {
    let (stream, out) = node.output();
    node.run(Box::new(TryEach { function, out, input: PhantomData::<fn(T)> }));
    stream
}

struct TryEach<T, U, F> {
    function: F,
    out: Port<U>,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, U: Send + 'static, F> Operator for TryEach<T, U, F>
where
    F: Fn(&Context, T, &mut Output<'_, U>) -> Result<(), Error> + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let mut out = cx.output(self.out);
        for tuple in tuples.typed().drain(..) {
            (self.function)(cx, tuple, &mut out)?;
        }
        Ok(())
    }
}

struct EachWith<T, R, U, O, F> {
    open: O,
    function: F,
    out: Port<U>,
    types: PhantomData<fn(T) -> R>,
}

impl<T: 'static, R: 'static, U: Send + 'static, O, F> Operator for EachWith<T, R, U, O, F>
where
    O: Fn(Partition) -> anyhow::Result<R> + Send + Sync + 'static,
    F: Fn(&mut R, T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        // It outlives the stage, which a failed query throws away.
        let resource = cx.resources.of(cx.node, &|| None::<R>);
        let mut resource = resource.borrow_mut();
        let resource = match &mut *resource {
            Some(resource) => resource,
            unopened => unopened.insert((self.open)(Partition::of(&cx.site))?),
        };
        let mut out = cx.output(self.out);
        for tuple in tuples.typed().drain(..) {
            (self.function)(resource, tuple, &mut Emitter::new(&mut out.outlet()))?;
        }
        Ok(())
    }
}
