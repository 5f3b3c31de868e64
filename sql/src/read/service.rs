//! Answers the clients of a running job, on threads of its own and within the limits.

use std::sync::Arc;
use std::time::Duration;

use leister::server::ServerConfig;
use leister::{Answer, Client, Error, ErrorKind};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Semaphore, SetOnce};

use super::failure::{Cause, Result};
use super::limits::{Limits, Watch};
use super::reader::Reader;
use super::results::Results;
use crate::mistake::Mistake;
use crate::syntax::limits::STACK_BYTES;

/// The DRPC function that gives the columns too, and every value as text.
pub(crate) const TABLE_FUNCTION: &str = "sql_table";
/// Further queries wait, which counts toward their time.
const CONCURRENT_QUERIES: usize = 8;

#[derive(Clone)]
pub(crate) struct Service {
    pub limits: Limits,
    pub threads: Handle,
    /// HTTP is served before the job has started, such as on a standby.
    pub client: Arc<SetOnce<Client>>,
    reader: Arc<Reader>,
    turns: Arc<Semaphore>,
}

/// Gives a query up when nobody waits for it any more.
struct Waiting(Arc<Watch>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Service {
    /// It answers for as long as the runtime is kept.
    pub(crate) fn start(reader: Arc<Reader>, limits: Limits) -> std::io::Result<(Self, Runtime)> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(2).thread_name("sql").thread_stack_size(STACK_BYTES);
        let runtime = builder.max_blocking_threads(CONCURRENT_QUERIES).enable_all().build()?;
        let turns = Arc::new(Semaphore::new(CONCURRENT_QUERIES));
        Ok((
            Self { limits, threads: runtime.handle().clone(), client: Arc::default(), reader, turns },
            runtime,
        ))
    }

    /// Does `work` on a thread that may block. Dropping the future cancels it. `time` can only shorten the limit.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        time: Option<Duration>,
        work: impl FnOnce(&Reader, &Arc<Watch>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let limits = Limits { time: time.unwrap_or(Duration::MAX).min(self.limits.time), ..self.limits };
        let waiting = Waiting(Arc::new(Watch::new(limits)));
        let (reader, watch) = (self.reader.clone(), waiting.0.clone());
        let done = async {
            let turn = self.turns.clone().acquire_owned().await;
            let task = self.threads.spawn_blocking(move || {
                let _turn = turn;
                work(&reader, &watch)
            });
            task.await.unwrap_or_else(|error| {
                let (kind, message) = match error.is_panic() {
                    true => (ErrorKind::Failed, "the query has failed in an unforeseen way; the job goes on"),
                    false => (ErrorKind::Stopped, "the job has stopped"),
                };
                Err(Cause::Job(kind).with(Mistake::new(message)))
            })
        };
        tokio::time::timeout(limits.time, done).await.unwrap_or_else(|_| Err(limits.past_time()))
    }

    pub(crate) fn add_functions(&self, server: ServerConfig) -> ServerConfig {
        let functions =
            [("sql", Results::json as fn(&Results) -> String), (TABLE_FUNCTION, Results::table_json)];
        functions.into_iter().fold(server, |server, (name, to_json)| {
            let service = self.clone();
            server.function(name, move |text| service.clone().reply(text, to_json))
        })
    }

    async fn reply(self, text: String, to_json: fn(&Results) -> String) -> Result<Answer<String>, Error> {
        let started = tokio::time::timeout(Duration::from_secs(1), self.client.wait()).await;
        let client =
            started.map_err(|_| Error::new(ErrorKind::Overloaded, "the job has not started"))?.clone();
        let query = text.clone();
        let answer = self.work(None, move |reader, watch| {
            let answer = reader.answer(&client, &query, watch)?;
            Ok(Answer::new(to_json(&answer.value), answer.txid))
        });
        answer.await.map_err(|failure| failure.show("query", &text))
    }
}
