//! Querying and controlling a running topology from the program that embeds it.

mod subscription;
mod watchers;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use leister_dsl::exec::{AnyValue, unbox};
use leister_dsl::plan::FunctionId;
pub use subscription::{Subscription, Update};
pub(crate) use watchers::Watchers;

use crate::drpc::Request;
use crate::metrics::{Graph, Metrics, Status};
use crate::panics::contain;
use crate::pending::pending;
use crate::runtime::{Control, Shared};
use crate::state::MapState;
use crate::{Answer, Data, Error, ErrorKind, Function, Key, Pending, Txid, Value};

/// A handle to a running topology, for any number of threads and tasks. No method blocks.
///
/// Each query reads every state as of one committed batch, which is no older than any commit or answer seen before
/// the query began.
#[derive(Clone)]
#[doc(alias = "DRPCClient")]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
}

impl Client {
    /// Calls a DRPC function by name. The reply is a JSON array of rows.
    pub fn execute(&self, function: &str, args: impl Into<String>) -> Pending<Answer<String>> {
        let functions = &self.shared.plan.functions;
        let Some(id) = functions.iter().position(|def| def.name.as_deref() == Some(function)) else {
            let message = format!(
                "there is no function `{function:.64}`; the functions are: {}",
                self.functions().join(", ")
            );
            return self.refuse(Error::new(ErrorKind::NotFound, message));
        };
        let (parse, reply, args) = (functions[id].parse, functions[id].reply, args.into());
        if let Err(error) = contain(|| parse(&args)) {
            return self.refuse(error);
        }
        let max_bytes = self.shared.settings.max_reply_bytes;
        let args = move || parse(&args).expect("the argument has been parsed before");
        self.submit(id, args, move |rows| (reply.expect("every function replies").to_json)(rows, max_bytes))
    }

    /// Calls a typed DRPC function.
    pub fn call<A: Value, R: Data>(&self, function: &Function<A, R>, args: A) -> Pending<Answer<Vec<R>>> {
        self.call_then(function, args, |rows| rows)
    }

    /// The value of a key.
    pub fn get<K: Key, V: Value>(&self, state: &MapState<K, V>, key: K) -> Pending<Answer<Option<V>>> {
        self.call_then(&state.reads().0, vec![key], |mut rows| rows.pop().and_then(|(_, value)| value))
    }

    /// The values of several keys, in their order.
    pub fn get_many<K: Key, V: Value>(
        &self,
        state: &MapState<K, V>,
        keys: impl IntoIterator<Item = K>,
    ) -> Pending<Answer<Vec<Option<V>>>> {
        self.call_then(&state.reads().0, keys.into_iter().collect(), |mut rows| {
            rows.sort_unstable_by_key(|(index, _)| *index);
            rows.into_iter().map(|(_, value)| value).collect()
        })
    }

    /// Every key and value, in no particular order. To pick from a large state, scan it in a DRPC function instead.
    pub fn scan<K: Key, V: Value>(&self, state: &MapState<K, V>) -> Pending<Answer<Vec<(K, V)>>> {
        self.call(&state.reads().1, ())
    }

    /// A snapshot of the state, and then the changes of each commit.
    pub fn subscribe<K: Key, V: Value>(&self, state: &MapState<K, V>) -> Subscription<K, V> {
        Subscription::new(self.clone(), state.clone())
    }

    /// Takes no more input, and goes on answering queries. Gives the last txid once the open batches have committed.
    #[doc(alias = "deactivate")]
    pub fn pause(&self) -> Pending<Txid> {
        let (promise, pending) = pending();
        self.shared.ask(Control::Pause(promise));
        pending
    }

    /// Ends a pause.
    #[doc(alias = "activate")]
    pub fn resume(&self) {
        self.shared.ask(Control::Resume);
    }

    /// Copies the embedded store to a new or empty folder, as of one commit, while the topology goes on. A topology
    /// that is started on that folder resumes from that commit.
    #[cfg(feature = "embedded")]
    pub fn backup(&self, dir: impl Into<std::path::PathBuf>) -> Pending<()> {
        let Some(store) = self.shared.whole_store.lock().clone() else {
            let message = "a backup needs a running topology whose log and states are all in its `data_dir`; \
                           back a database up with its own tools";
            return Pending::ready(Err(Error::new(ErrorKind::Config, message)));
        };
        let ((promise, pending), dir) = (pending(), dir.into());
        let copy = move || {
            let copied = store.backup(dir);
            drop(store);
            promise.keep(copied);
        };
        match std::thread::Builder::new().name("leister-backup".to_owned()).spawn(copy) {
            Ok(_) => pending,
            Err(cause) => Pending::ready(Err(Error::new(ErrorKind::Failed, cause))),
        }
    }

    /// Gives the last txid once every spout has ended, and all of their input is committed and published.
    /// The topology goes on answering queries.
    pub fn drained(&self) -> Pending<Txid> {
        self.shared.drained.subscribe()
    }

    /// Commits what has been read, publishes it, and closes the stores and ports. Gives what [`stopped`](Self::stopped) does.
    pub fn stop(&self) -> Pending<()> {
        self.shared.ask(Control::Stop);
        self.stopped()
    }

    /// Completes once the topology has stopped, with the error if it failed.
    pub fn stopped(&self) -> Pending<()> {
        self.shared.stopped.subscribe()
    }

    /// What the topology is doing.
    pub fn status(&self) -> Status {
        self.shared.recorder.status()
    }

    /// The topology's figures.
    pub fn metrics(&self) -> Metrics {
        self.shared.recorder.snapshot()
    }

    /// The topology's shape.
    pub fn graph(&self) -> Graph {
        self.shared.recorder.graph.clone()
    }

    /// The names of the DRPC functions.
    pub fn functions(&self) -> Vec<String> {
        self.shared.plan.functions.iter().filter_map(|def| def.name.clone()).collect()
    }

    fn call_then<A: Value, R: Data, T: Send + 'static>(
        &self,
        function: &Function<A, R>,
        args: A,
        finish: impl FnOnce(Vec<R>) -> T + Send + 'static,
    ) -> Pending<Answer<T>> {
        match function.id_in(&self.shared.topology).filter(|&id| id < self.shared.plan.functions.len()) {
            Some(id) => self.submit(id, move || Box::new(args.clone()), move |rows| Ok(finish(unbox(rows)))),
            None => {
                self.refuse(Error::new(ErrorKind::NotFound, "the state or function is not of this topology"))
            }
        }
    }

    fn submit<T: Send + 'static>(
        &self,
        function: FunctionId,
        args: impl Fn() -> AnyValue + Send + 'static,
        finish: impl FnOnce(AnyValue) -> Result<T, Error> + Send + 'static,
    ) -> Pending<Answer<T>> {
        if self.shared.settings.process != 0 {
            return self.refuse(Error::new(ErrorKind::Config, "only process 0 of a cluster answers queries"));
        }
        let ((promise, pending), arrived, shared) = (pending(), Instant::now(), self.shared.clone());
        let span = tracing::debug_span!("query", function = shared.plan.functions[function].name.as_deref());
        let answer = move |rows: Result<Answer<AnyValue>, Error>| {
            let answer = rows
                .and_then(|Answer { value, txid }| Ok(Answer { value: contain(|| finish(value))?, txid }));
            shared.recorder.query(arrived.elapsed(), answer.is_ok());
            drop(span);
            promise.keep(answer);
        };
        let deadline = arrived + self.shared.settings.query_timeout;
        self.shared.queries.submit(Request {
            function,
            args: Box::new(args),
            answer: Box::new(answer),
            deadline,
        });
        pending
    }

    fn refuse<T>(&self, error: Error) -> Pending<T> {
        self.shared.recorder.query(std::time::Duration::ZERO, false);
        Pending::ready(Err(error))
    }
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
}
