mod rows;

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use crate::draft::Draft;
use crate::exec::{Collect, Context, Local, Operator};
use crate::ids::FunctionId;
use crate::plan::{Flow, FunctionDef, Hosts, NodeRole, Port, Reply, Verb};
use crate::tuples::{AnyValue, Tuples, ValueCodec, no_tuples, unbox};
use crate::{Data, Error, ErrorKind, Stream, Topology, Value};

/// A DRPC function that a client calls with an `A`, and that answers with rows of `R`.
pub struct Function<A, R> {
    pub(crate) topology: Topology,
    pub(crate) id: FunctionId,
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

    /// Like [`new_function`](Self::new_function), for a function that only the program can call.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// let topology = Topology::new("numbers");
    /// let double = topology.new_unnamed_function(|numbers: Stream<u32>| numbers.map(|number| 2 * number));
    /// let running = topology.start(Config::new())?;
    /// assert_eq!(running.client().call(&double, 4).wait()?.value, [8]);
    /// assert!(running.client().functions().is_empty());
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn new_unnamed_function<A: Value, R: Data>(
        &self,
        query: impl FnOnce(Stream<A>) -> Stream<R>,
    ) -> Function<A, R> {
        self.add_function(None, query)
    }

    #[track_caller]
    pub(crate) fn add_function<A: Value, R: Data>(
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
    fn start_function<A: Data>(
        &self,
        name: Option<&str>,
        parse: fn(&str) -> Result<AnyValue, Error>,
    ) -> (Stream<A>, FunctionId) {
        let id = self.plan().functions.len();
        let node = Draft::new(self, Verb::NewDrpcStream, Flow::Function(id)).role(NodeRole::Source);
        node.lock().hosts = Hosts::First;
        if let Some(name) = name {
            node.store_name(name);
        }
        self.plan().functions.push(FunctionDef {
            name: name.map(str::to_owned),
            node: node.id,
            parse,
            argument: ValueCodec::of::<A>(),
            reply: None,
        });
        let (stream, out) = node.output();
        node.run(Box::new(Argument(out)));
        (stream, id)
    }
}

impl<T: Data> Stream<T> {
    /// Ends a DRPC function: the stream's tuples answer the request, as a JSON array of rows.
    /// A Rust tuple is a row, and any other value is a row of one.
    ///
    /// Cost: every row goes to the first worker, and is held until the answer is whole.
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
        let node = self.gather_on(Verb::Reply, Hosts::First, true).node(Verb::Reply);
        add_reply(node, rows::to_json::<T>, ValueCodec::of::<Vec<T>>(), no_tuples::<T>);
    }
}

struct Argument<A>(Port<A>);

impl<A: Send + 'static> Operator for Argument<A> {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, input: &mut dyn Tuples) -> Result<(), Error> {
        if let Some(argument) = input.typed::<AnyValue>().pop() {
            cx.count(1);
            cx.output(self.0).emit(unbox(argument));
        }
        Ok(())
    }
}

fn add_reply(
    node: Draft,
    to_json: fn(AnyValue, usize) -> Result<String, Error>,
    rows: ValueCodec,
    new_list: fn() -> Box<dyn Tuples>,
) {
    let node = node.role(NodeRole::Output);
    let Flow::Function(function) = node.flow() else {
        return node.misuse("only a stream that comes from `new_drpc_stream` can reply");
    };
    let earlier =
        node.topology.plan().functions[function].reply.replace(Reply { node: node.id, to_json, rows });
    if earlier.is_some() {
        node.misuse("the function already replies; merge the two streams");
    }
    let finish = |cx: &Context, rows: Box<dyn Tuples>| {
        cx.reply.replace(Some(rows));
        Ok(())
    };
    node.run(Box::new(Collect { new_list, finish }));
}

impl<A, R> Clone for Function<A, R> {
    fn clone(&self) -> Self {
        Self { topology: self.topology.clone(), id: self.id, types: PhantomData }
    }
}

impl<A, R> fmt::Debug for Function<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.topology.plan().functions[self.id].name).finish()
    }
}
