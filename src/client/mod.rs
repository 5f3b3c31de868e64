//! Querying and controlling a running topology from the program that embeds it.

#[cfg(feature = "server")]
mod browse;
#[cfg(feature = "server")]
mod by_name;
mod control;
mod subscription;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

#[cfg(feature = "server")]
pub(crate) use by_name::NamedState;
use leister_dsl::__private::{AnyRequest, AnyValue, FunctionId, TypedRequest, unbox};
pub use subscription::{Subscription, Update};

use crate::drpc::{MakeArgs, Reply, Request};
#[cfg(feature = "server")]
use crate::metrics::{Graph, Metrics, Status};
use crate::panics::contain;
use crate::pending::pending;
use crate::runtime::Shared;
use crate::state::{MapState, RowRange, RowState, ScanCursor, ScanPage, SortKey};
use crate::{Answer, Data, Error, ErrorKind, Function, Key, Pending, Value};

/// A handle to a running topology, for any number of threads and tasks. No method blocks.
///
/// Each query reads every state as of one committed batch, which is no older than any commit or answer seen before
/// the query began.
///
/// ```
/// # use leister::prelude::*;
/// # let topology = Topology::new("words");
/// # let (spout, pusher) = PushSpout::<String>::bounded(64);
/// # let words = topology.new_stream("words", spout).group_by(String::clone);
/// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
/// # let running = topology.start(Config::new())?;
/// # let client = running.client();
/// pusher.send("cat".into()).wait()?;
/// let reader = std::thread::spawn(move || client.get(&counts, "cat".into()).wait());
/// assert_eq!(reader.join().unwrap()?.value, Some(1));
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[doc(alias = "DRPCClient")]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
}

impl Client {
    /// Calls a DRPC function by name. The reply is a JSON array of rows.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// topology.new_drpc_stream("count").state_query(&counts, MapGet).reply();
    /// let running = topology.start(Config::new())?;
    /// let client = running.client();
    /// pusher.send("cat".into()).wait()?;
    /// assert_eq!(client.execute("count", "cat").wait()?.value, r#"[["cat",1]]"#);
    /// assert_eq!(client.functions(), ["count"]);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn execute(&self, function: &str, args: impl Into<String>) -> Pending<Answer<String>> {
        self.execute_by_name(function, args.into())
    }

    /// Calls a typed DRPC function.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// let at_least = topology.new_function("at_least", |least: Stream<u64>| {
    ///     least.state_query(&counts, MapScan).filter_map(|(least, word, count)| (count >= least).then_some(word))
    /// });
    /// let running = topology.start(Config::new())?;
    /// let client = running.client();
    /// pusher.send("cat".into());
    /// pusher.send("cat".into());
    /// pusher.send("dog".into()).wait()?;
    /// assert_eq!(client.call(&at_least, 2).wait()?.value, ["cat"]);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn call<A: Value, R: Data>(&self, function: &Function<A, R>, args: A) -> Pending<Answer<Vec<R>>> {
        self.request(TypedRequest::call(function, args))
    }

    /// The value of a key.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// pusher.send("cat".into()).wait()?;
    /// assert_eq!(client.get(&counts, "cat".into()).wait()?.value, Some(1));
    /// assert_eq!(client.get(&counts, "dog".into()).wait()?.value, None);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn get<K: Key, V: Value>(&self, state: &MapState<K, V>, key: K) -> Pending<Answer<Option<V>>> {
        self.request(TypedRequest::get(state, &key))
    }

    /// The values of several keys, in their order.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// pusher.send("cat".into()).wait()?;
    /// assert_eq!(client.get_many(&counts, ["dog".into(), "cat".into()]).wait()?.value, [None, Some(1)]);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn get_many<K: Key, V: Value>(
        &self,
        state: &MapState<K, V>,
        keys: impl IntoIterator<Item = K>,
    ) -> Pending<Answer<Vec<Option<V>>>> {
        self.request(TypedRequest::get_many(state, &Vec::from_iter(keys)))
    }

    /// Every key and value, in no particular order. To pick from a large state, scan it in a DRPC function instead.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// # let topology = Topology::new("words");
    /// # let (spout, pusher) = PushSpout::<String>::bounded(64);
    /// # let words = topology.new_stream("words", spout).group_by(String::clone);
    /// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// pusher.send("cat".into()).wait()?;
    /// assert_eq!(client.scan(&counts).wait()?.value, [("cat".to_owned(), 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn scan<K: Key, V: Value>(&self, state: &MapState<K, V>) -> Pending<Answer<Vec<(K, V)>>> {
        self.request(TypedRequest::scan(state))
    }

    /// About `limit` entries of a stored state, from 1 to 1,000,000, and the cursor for the next ones.
    ///
    /// ```
    /// # use leister::{prelude::*, state::ScanCursor};
    /// # let topology = Topology::new("counts");
    /// # let numbers = topology.new_stream("numbers", FixedBatchSpout::new(50, 0..100)).group_by(|number| *number);
    /// # let counts = numbers.persistent_aggregate("counts", Opaque::memory(), Count);
    /// # let running = topology.start(Config::new())?;
    /// # let client = running.client();
    /// # client.drained().wait()?;
    /// let mut keys = 0;
    /// let mut next = Some(ScanCursor::default());
    /// while let Some(cursor) = next {
    ///     let page = client.scan_page(&counts, cursor, 30).wait()?.value;
    ///     keys += page.entries.len();
    ///     next = page.next;
    /// }
    /// assert_eq!(keys, 100);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "wait for it, or await it"]
    pub fn scan_page<K: Key, V: Value>(
        &self,
        state: &MapState<K, V>,
        cursor: ScanCursor,
        limit: usize,
    ) -> Pending<Answer<ScanPage<K, V>>> {
        self.request(TypedRequest::scan_page(state, cursor, limit))
    }

    /// Some rows of a key.
    #[must_use = "wait for it, or await it"]
    pub fn range<K: Key, R: SortKey, V: Value>(
        &self,
        state: &RowState<K, R, V>,
        key: K,
        range: RowRange<R>,
    ) -> Pending<Answer<Vec<(R, V)>>> {
        self.request(TypedRequest::range(state, &key, range))
    }

    /// Each key that has rows in a range, with those rows. The keys are in no particular order.
    #[must_use = "wait for it, or await it"]
    #[allow(clippy::type_complexity)]
    pub fn scan_rows<K: Key, R: SortKey, V: Value>(
        &self,
        state: &RowState<K, R, V>,
        range: RowRange<R>,
    ) -> Pending<Answer<Vec<(K, Vec<(R, V)>)>>> {
        self.request(TypedRequest::scan_rows(state, range))
    }

    /// The names of the DRPC functions.
    pub fn functions(&self) -> Vec<String> {
        self.shared.plan.functions.iter().filter_map(|def| def.name.clone()).collect()
    }

    /// It is compiled into the user's program for each state and function, so it only erases and restores types.
    fn request<T: Send + 'static>(&self, typed: TypedRequest<T>) -> Pending<Answer<T>> {
        let (reply, pending) = typed_reply();
        self.submit_typed(typed.request, reply);
        pending
    }

    fn submit_typed(&self, request: Result<AnyRequest, Error>, reply: Reply) {
        match request {
            Ok(request) => {
                let plan = &self.shared.plan;
                let settings = &self.shared.settings;
                let function =
                    request.function_in(&self.shared.topology).filter(|&id| id < plan.functions.len());
                let direct = request.direct.map(|get| (get.owner(settings.total_workers()), get));
                // Only process 0 knows the last commit, and a query may outlast an elastic cluster's owners.
                let reads_directly = settings.process == 0 && !settings.joins && !settings.encode_exchanges;
                match direct.filter(|(owner, _)| *owner < settings.workers && reads_directly) {
                    Some((owner, get)) => {
                        let function = function.map(|_| plan.functions.len() + owner);
                        self.submit(function, Box::new(move || Box::new(get.clone())), request.finish, reply);
                    }
                    None => self.submit(function, request.argument, request.finish, reply),
                }
            }
            Err(error) => self.refuse(error, reply),
        }
    }

    fn execute_by_name(&self, function: &str, args: String) -> Pending<Answer<String>> {
        let Shared { topology, plan, settings, .. } = &*self.shared;
        self.request(TypedRequest::by_name(topology, plan, function, args, settings.max_reply_bytes))
    }

    /// `function` is `None` if it is of another topology.
    fn submit(&self, function: Option<FunctionId>, args: MakeArgs, finish: Finish, reply: Reply) {
        let Some(function) = function else {
            let message = "the state or function is not of this topology, or was added after its start; \
                           use the client of the topology that made it";
            return self.refuse(Error::new(ErrorKind::NotFound, message), reply);
        };
        let arrived = Instant::now();
        let shared = self.shared.clone();
        let name = shared.plan.functions.get(function).and_then(|def| def.name.as_deref());
        let span = tracing::debug_span!("query", function = name);
        let answer = Box::new(move |rows: Result<Answer<AnyValue>, Error>| {
            let answer = rows
                .and_then(|Answer { value, txid }| Ok(Answer { value: contain(|| finish(value))?, txid }));
            shared.recorder.query(arrived.elapsed(), answer.is_ok());
            drop(span);
            reply(answer);
        });
        let deadline = arrived + self.shared.settings.query_timeout;
        self.shared.queries.submit(Request { function, args, answer, deadline });
    }

    fn refuse(&self, error: Error, reply: Reply) {
        self.shared.recorder.query(std::time::Duration::ZERO, false);
        reply(Err(error));
    }
}

/// Turns a function's rows into the value that the caller asked for.
type Finish = Box<dyn FnOnce(AnyValue) -> Result<AnyValue, Error> + Send>;

/// A reply that takes a boxed `T`, and where the caller receives it.
fn typed_reply<T: Send + 'static>() -> (Reply, Pending<Answer<T>>) {
    let (promise, pending) = pending();
    let reply: Reply = Box::new(move |answer| match answer {
        Ok(Answer { value, txid }) => promise.keep(Ok(Answer { value: unbox(value), txid })),
        Err(error) => promise.keep(Err(error)),
    });
    (reply, pending)
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("topology", &self.shared.plan.name)
            .field("status", &self.status())
            .finish()
    }
}

#[cfg(feature = "server")]
impl crate::drpc::Service for Client {
    fn execute(&self, function: &str, args: String) -> Pending<Answer<String>> {
        self.execute(function, args)
    }

    fn functions(&self) -> Vec<String> {
        self.functions()
    }

    fn status(&self) -> Status {
        self.status()
    }

    fn metrics(&self) -> Metrics {
        self.metrics()
    }

    fn graph(&self) -> Graph {
        self.graph()
    }

    fn note_viewer(&self) {
        self.shared.viewers.note_request();
    }

    fn browsable(&self) -> Option<Vec<String>> {
        self.browsable()
    }

    fn browse(
        &self,
        state: &str,
        key: Option<String>,
        cursor: ScanCursor,
    ) -> Option<Pending<Answer<leister_dsl::__private::BrowsedPage>>> {
        self.browse(state, key, cursor)
    }
}
