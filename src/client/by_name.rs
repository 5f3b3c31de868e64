//! Reading and following a state by its name, for the server.

use std::sync::Arc;

use leister_dsl::__private::{Followable, Tuples, TypedRequest};

use super::Client;
use crate::panics::contain;
use crate::runtime::NextUpdate;
use crate::{Answer, Error, ErrorKind, Pending, Txid};

/// A state or view whose types are not known.
#[derive(Clone)]
pub(crate) struct NamedState {
    client: Client,
    pub name: String,
    pub json: Followable,
}

/// The changes of a state's commits, as the workers encoded them.
pub(crate) struct RawSubscription {
    client: Client,
    id: u64,
}

impl NamedState {
    pub fn find(client: &Client, name: &str) -> Result<Self, Error> {
        let plan = &client.shared.plan;
        let name_of = |json: &Followable| plan.states[json.state].name.as_str();
        let Some(&json) = plan.followable.iter().find(|json| name_of(json) == name) else {
            let known: Vec<_> = plan.followable.iter().map(name_of).collect();
            let message = format!(
                "`{name:.64}` is no state or view that can be read by name; those are: {}",
                known.join(", ")
            );
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        Ok(Self { client: client.clone(), name: name.to_owned(), json })
    }

    /// The txid that a read gets. Unlike the metrics', it waits for a recovery.
    pub async fn txid(&self) -> Result<Txid, Error> {
        Ok(self.read(Some(Vec::new())).await?.txid)
    }

    pub fn scan(&self) -> Pending<Answer<Box<dyn Tuples>>> {
        self.read(None)
    }

    /// The row, if any, of the key that is this text or, failing that, this JSON.
    pub async fn get(&self, key: &str) -> Result<Answer<Box<dyn Tuples>>, Error> {
        let def = &self.client.shared.plan.states[self.json.state];
        let look_up = |json: &str| {
            let packed = contain(|| Ok::<_, Error>(Followable::pack_key(def, json))).ok().flatten();
            self.read(Some(Vec::from_iter(packed)))
        };
        let as_text = look_up(&serde_json::Value::from(key).to_string()).await?;
        if as_text.value.count() > 0 { Ok(as_text) } else { look_up(key).await }
    }

    fn read(&self, keys: Option<Vec<Vec<u8>>>) -> Pending<Answer<Box<dyn Tuples>>> {
        let shared = &self.client.shared;
        self.client.request(TypedRequest::untyped(&shared.topology, &shared.plan, &self.json, keys))
    }

    /// About how many keys it has, and the more of its bytes in memory and on disk.
    pub fn size(&self) -> (u64, u64) {
        let metrics = self.client.metrics();
        let state = metrics.states.iter().find(|state| state.name == self.name);
        state.map_or((0, 0), |state| (state.keys, state.cache_bytes.max(state.disk_bytes.unwrap_or(0))))
    }

    pub fn subscribe(&self) -> RawSubscription {
        let id = self.client.shared.subscribers.lock().subscribe(self.json.state);
        RawSubscription { client: self.client.clone(), id }
    }
}

impl RawSubscription {
    /// `None` comes first, and after a gap: what follows is whole for the batches after any read that begins then.
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<(Txid, Arc<[u8]>)>, Error> {
        loop {
            let next = self.client.shared.subscribers.lock().next(self.id)?;
            match next {
                NextUpdate::TakeSnapshot => return Ok(None),
                NextUpdate::Decode(txid, changes) => return Ok(Some((txid, changes))),
                NextUpdate::Wait(woken) => woken.await?,
            }
        }
    }
}

impl Drop for RawSubscription {
    fn drop(&mut self) {
        self.client.shared.subscribers.lock().unsubscribe(self.id);
    }
}
