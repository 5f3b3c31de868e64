use std::fmt::Display;
use std::sync::Arc;

use super::Partition;
use crate::exec::{Outlet, Wiring};
use crate::{Emitter, Error, ErrorKind, Rejected, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Calls `function` on each tuple, which emits any number of tuples in its place.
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
        self.per_tuple("each", function)
    }

    /// Like [`each`](Self::each), where an error means "try this batch again", as when a database is down.
    /// On a DRPC stream it fails that request alone.
    ///
    /// Retries are bounded, unless the error holds an [`Error`] of kind [`ErrorKind::Unavailable`].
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
        let stream = self.each_with(|_| Ok(()), move |(), tuple, out| function(tuple, out));
        stream.source.edit(|node| (node.verb, node.per_tuple) = ("try_each", true));
        stream
    }

    /// Like [`try_each`](Self::try_each), with a resource, such as a connection, that each worker opens before its
    /// first tuple and again after a batch has failed.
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
        let node = self.node("each_with");
        let functions = Arc::new((open, function));
        node.build(move |wiring| {
            let functions = functions.clone();
            let probe = wiring.probe();
            let mut out = wiring.output::<U>(0);
            let resource = wiring.resources.of(probe.node, || None::<R>);
            wiring.inlet(move |tuple| {
                if probe.env.has_failed() {
                    return;
                }
                let (open, function) = &*functions;
                let attempt = || {
                    let mut resource = resource.borrow_mut();
                    let resource = match &mut *resource {
                        Some(resource) => resource,
                        unopened => unopened.insert(open(Partition::of(&probe.env.site))?),
                    };
                    function(resource, tuple, &mut Emitter::new(&mut *out))
                };
                attempt().unwrap_or_else(|error| probe.fail(error));
            });
        });
        node.output()
    }

    /// Replaces each tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([["ox", "cat"]], |words| words.map(str::len))?, [2, 3]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "project")]
    #[track_caller]
    pub fn map<U: Send + 'static>(self, function: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.per_tuple("map", move |tuple, out| out.emit(function(tuple)))
    }

    /// Replaces each tuple, where an error means "this tuple is bad". Returns the good stream, and the bad tuples
    /// with their causes, to be sunk as dead letters. If nothing reads the second stream, a bad tuple stops the job.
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
        let node = self.node("try_map").per_tuple();
        let function = Arc::new(function);
        node.build(move |wiring| {
            let function = function.clone();
            let mut out = wiring.output::<U>(0);
            let mut reject = rejects::<T>(wiring, 1, "read the rejected stream of `try_map`");
            wiring.inlet(move |tuple: T| match function(&tuple) {
                Ok(good) => out(good),
                Err(cause) => reject(Rejected::new(tuple, format_args!("{cause:#}"))),
            });
        });
        (node.output(), node.output())
    }

    /// Keeps the tuples that `keep` accepts.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([1..=4], |numbers| numbers.filter(|number| number % 2 == 0))?, [2, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Stream<T> {
        self.per_tuple("filter", move |tuple, out| out.emit_all(Some(tuple).filter(&keep)))
    }

    /// Replaces each tuple, or drops it.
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
        self.per_tuple("filter_map", move |tuple, out| out.emit_all(function(tuple)))
    }

    /// Replaces each tuple by any number of others. To emit parts that borrow from the tuple, use
    /// [`each`](Self::each).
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
        self.per_tuple("flat_map", move |tuple, out| out.emit_all(function(tuple)))
    }

    /// Shows each tuple to `look`, and passes it on. It also sees attempts that fail; a sink does not.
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
        self.per_tuple("peek", move |tuple, out| {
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
        self.source.edit(|node| {
            node.name.get_or_insert_with(|| name.to_owned());
        });
        self
    }
}

/// The outlet for what a node sets aside. With no reader it stops the job, since the tuple would be lost.
#[doc(hidden)]
pub fn rejects<T: 'static>(
    wiring: &mut Wiring<'_>,
    port: usize,
    remedy: &'static str,
) -> Outlet<Rejected<T>> {
    let probe = wiring.probe();
    let mut reader = wiring.output_if_read::<Rejected<T>>(port);
    Box::new(move |rejected| match &mut reader {
        Some(reader) => {
            probe.env.report.borrow_mut().rejected += 1;
            reader(rejected);
        }
        None if probe.env.header.borrow().is_query => probe.fail(Error::new(ErrorKind::Failed, rejected)),
        None => {
            let message = format!("{rejected}; to carry on past it, {remedy}");
            probe.fail(Error::new(ErrorKind::Input, message));
        }
    })
}
