use std::fmt;

use serde::Deserialize;

use super::Client;
use crate::pending::block_on;
use crate::runtime::NextUpdate;
use crate::state::MapState;
use crate::{Answer, Error, ErrorKind, Key, Pending, Txid, Value};

/// Follows a state or a view, from [`Client::subscribe`].
///
/// It never delays a commit. One that falls 1,024 commits or 64 MiB behind gets a new snapshot instead.
///
/// ```
/// # use leister::prelude::*;
/// # let topology = Topology::new("words");
/// # let (spout, pusher) = PushSpout::<String>::bounded(64);
/// # let words = topology.new_stream("words", spout).group_by(String::clone);
/// # let counts = words.persistent_aggregate("counts", Opaque::with_log(), Count);
/// # let running = topology.start(Config::new())?;
/// # let client = running.client();
/// use leister::Update;
///
/// pusher.send("cat".into()).wait()?;
/// let mut updates = client.subscribe(&counts);
/// assert!(matches!(updates.recv()?, Update::Snapshot(all) if all.value == [("cat".into(), 1)]));
/// pusher.send("dog".into());
/// assert!(matches!(updates.recv()?, Update::Changes(new) if new.value == [("dog".into(), Some(1))]));
/// # anyhow::Ok(())
/// ```
pub struct Subscription<K, V> {
    client: Client,
    state: MapState<K, V>,
    id: u64,
    /// The txid of the last snapshot; `None` while one is owed.
    snapshot: Option<Txid>,
    /// The scan for the snapshot that is owed. It is kept here, so that a dropped future does not start it over.
    scan: Option<Scan<K, V>>,
}

type Scan<K, V> = Pending<Answer<Vec<(K, V)>>>;

/// What a [`Subscription`] gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update<K, V> {
    /// Every key and value. It replaces whatever came before.
    Snapshot(Answer<Vec<(K, V)>>),
    /// The keys that one batch wrote, or removed (`None`). A batch that changed nothing is left out.
    Changes(Answer<Vec<(K, Option<V>)>>),
}

impl Client {
    /// A snapshot of the state, and then the changes of each commit. [`Subscription`] has an example.
    pub fn subscribe<K: Key, V: Value>(&self, state: &MapState<K, V>) -> Subscription<K, V> {
        Subscription::new(self.clone(), state.clone())
    }
}

impl<K: Key, V: Value> Subscription<K, V> {
    fn new(client: Client, state: MapState<K, V>) -> Self {
        let id = client.shared.subscribers.lock().subscribe(leister_dsl::__private::state_id(&state));
        Self { client, state, id, snapshot: Some(0), scan: None }
    }

    /// Blocks until the next update. Once the topology has stopped and every update is taken, it gives an error.
    /// After any other error, such as a snapshot's time-out, the next call takes a new snapshot.
    pub fn recv(&mut self) -> Result<Update<K, V>, Error> {
        block_on(self.recv_async())
    }

    /// Like [`recv`](Self::recv), under any executor. Dropping the future loses nothing.
    pub async fn recv_async(&mut self) -> Result<Update<K, V>, Error> {
        loop {
            let Some(snapshot) = self.snapshot else {
                let scanned = self.scan.get_or_insert_with(|| self.client.scan(&self.state)).await;
                self.scan = None;
                let answer = scanned?;
                self.snapshot = Some(answer.txid);
                return Ok(Update::Snapshot(answer));
            };
            let next = self.client.shared.subscribers.lock().next(self.id)?;
            match next {
                NextUpdate::TakeSnapshot => self.snapshot = None,
                NextUpdate::Decode(txid, _) if txid <= snapshot => {}
                NextUpdate::Decode(txid, changes) => {
                    let value = decode(&changes).inspect_err(|_| self.snapshot = None)?;
                    return Ok(Update::Changes(Answer { value, txid }));
                }
                NextUpdate::Wait(woken) => woken.await?,
            }
        }
    }
}

fn decode<K: Key, V: Value>(mut bytes: &[u8]) -> Result<Vec<(K, Option<V>)>, Error> {
    let mut changes = Vec::new();
    while !bytes.is_empty() {
        let mut reader = rmp_serde::Deserializer::new(&mut bytes).with_human_readable();
        let (key, mut value) = <(K, Vec<V>)>::deserialize(&mut reader).map_err(unreadable)?;
        changes.push((key, value.pop()));
    }
    Ok(changes)
}

fn unreadable(cause: rmp_serde::decode::Error) -> Error {
    let remedy = "make its key and value deserialize as they serialize";
    Error::new(ErrorKind::Topology, format!("a change cannot be read back: {cause}; {remedy}"))
}

impl<K, V> Drop for Subscription<K, V> {
    fn drop(&mut self) {
        self.client.shared.subscribers.lock().unsubscribe(self.id);
    }
}

impl<K, V> fmt::Debug for Subscription<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("state", &self.state).finish_non_exhaustive()
    }
}
