mod rows;

use std::fmt;
use std::marker::PhantomData;

use crate::exec::{AnyValue, Step};
use crate::plan::{Draft, Flow, FunctionDef, FunctionId, Hosts, NodeRole, Reply};
use crate::{Data, Error, ErrorKind, Stream, Topology, Value};

/// A DRPC function that a client calls with an `A`, and that answers with rows of `R`.
pub struct Function<A, R> {
    topology: Topology,
    id: FunctionId,
    types: PhantomData<fn(A) -> R>,
}

impl Topology {
    /// Starts a DRPC function. Each request is a batch of one tuple, its argument. End the stream with
    /// [`reply`](Stream::reply).
    ///
    /// ```
    /// # use leister::prelude::*;
    /// let topology = Topology::new("text");
    /// topology.new_drpc_stream("length").map(|args| args.len()).reply();
    /// assert_eq!(topology.start(Config::new())?.execute("length", "cat")?.value, "[[3]]");
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "newDRPCStream")]
    #[track_caller]
    pub fn new_drpc_stream(&self, function: &str) -> Stream<String> {
        self.start_function(Some(function), |args| Ok(Box::new(args.to_owned()))).0
    }

    /// Adds a DRPC function with a typed argument and typed rows. `query` turns the stream of one argument into
    /// the reply. Called by name, as over HTTP, the function takes its argument as JSON.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// let topology = Topology::new("numbers");
    /// let sum = topology.new_function("sum", |lists: Stream<Vec<u32>>| lists.flat_map(|list| list).aggregate(Sum));
    /// let running = topology.start(Config::new())?;
    /// assert_eq!(running.client().call(&sum, vec![1, 2]).wait()?.value, [3]);
    /// assert_eq!(running.execute("sum", "[1, 2]")?.value, "[[3]]");
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "TuplifyArgs")]
    #[track_caller]
    pub fn new_function<A: Value, R: Data>(
        &self,
        name: &str,
        query: impl FnOnce(Stream<A>) -> Stream<R>,
    ) -> Function<A, R> {
        self.add_function(Some(name), query)
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn add_function<A: Value, R: Data>(
        &self,
        name: Option<&str>,
        query: impl FnOnce(Stream<A>) -> Stream<R>,
    ) -> Function<A, R> {
        let (args, id) = self.start_function(name, |args| match serde_json::from_str::<A>(args) {
            Ok(args) => Ok(Box::new(args)),
            Err(cause) => {
                Err(Error::new(ErrorKind::Failed, format!("the argument is not the JSON expected: {cause}")))
            }
        });
        query(args).reply();
        Function { topology: self.clone(), id, types: PhantomData }
    }

    #[track_caller]
    fn start_function<A: Send + 'static>(
        &self,
        name: Option<&str>,
        parse: fn(&str) -> Result<AnyValue, Error>,
    ) -> (Stream<A>, FunctionId) {
        let node = Draft::new(self, "new_drpc_stream", Flow::None).role(NodeRole::Source);
        if let Some(name) = name {
            node.store_name(name, |plan| {
                plan.functions.iter().any(|other| other.name.as_deref() == Some(name))
            });
        }
        let id = self.edit(|plan| {
            plan.functions.push(FunctionDef {
                name: name.map(str::to_owned),
                node: node.id,
                parse,
                reply: None,
            });
            plan.functions.len() - 1
        });
        node.edit(|node| (node.flow, node.hosts) = (Flow::Function(id), Hosts::First));
        node.build(|wiring| {
            let mailbox = wiring.mailbox::<A>();
            let probe = wiring.probe();
            let mut out = wiring.output::<A>(0);
            wiring.operator(move || {
                if let Some(args) = mailbox.next_local() {
                    probe.count(1);
                    out(args);
                }
                Ok(Step::Done)
            });
        });
        (node.output(), id)
    }
}

impl<T: Data> Stream<T> {
    /// Ends a DRPC function: the stream's tuples answer the request, as a JSON array of rows.
    /// A Rust tuple is a row, and any other value is a row of one.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// let topology = Topology::new("text");
    /// topology.new_drpc_stream("length").map(|args| (args.len(), args)).reply();
    /// assert_eq!(topology.start(Config::new())?.execute("length", "cat")?.value, r#"[[3,"cat"]]"#);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn reply(self) {
        let node =
            self.gather_on("reply", Hosts::First, NodeRole::Hidden).node("reply").role(NodeRole::Output);
        let Flow::Function(function) = node.flow() else {
            return node.misuse("only a stream that comes from `new_drpc_stream` can reply");
        };
        let reply = Reply { node: node.id, to_json: rows::to_json::<T> };
        if node.topology.edit(|plan| plan.functions[function].reply.replace(reply)).is_some() {
            node.misuse("the function already replies; merge the two streams");
        }
        node.build(|wiring| {
            let env = wiring.env();
            wiring.gather(Vec::<T>::new(), Vec::push, move |rows| {
                env.reply.replace(Some(Box::new(std::mem::take(rows))));
                Ok(Step::Done)
            });
        });
    }
}

impl<A, R> Function<A, R> {
    /// The function's number, if it is of this topology.
    #[doc(hidden)]
    pub fn id_in(&self, topology: &Topology) -> Option<FunctionId> {
        self.topology.is(topology).then_some(self.id)
    }
}

impl<A, R> Clone for Function<A, R> {
    fn clone(&self) -> Self {
        Self { topology: self.topology.clone(), id: self.id, types: PhantomData }
    }
}

impl<A, R> fmt::Debug for Function<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.topology.edit(|plan| f.debug_tuple("Function").field(&plan.functions[self.id].name).finish())
    }
}
