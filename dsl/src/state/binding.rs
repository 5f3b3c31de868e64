//! What ties a typed state to the engine, which sees only bytes.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::StateSpec;
use crate::plan::StreamId;
use crate::store::{BackingMap, Codec};
use crate::{Error, ErrorKind, Key, Value};

/// Gives encoded keys and values to a callback.
pub type Seed = Arc<
    dyn Fn(Codec, &mut dyn FnMut(&[u8], &[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> + Send + Sync,
>;

/// Tries to decode a stored key and value.
type Trial = Arc<dyn Fn(Codec, &[u8], &[u8]) -> Result<(), Error> + Send + Sync>;

/// Gives the one spelling of a stored key.
type Normalize = fn(Codec, &[u8]) -> Result<Vec<u8>, Error>;

/// Adds up two stored values of the state that it is given.
type Merge = Arc<dyn Fn(&StoredState, Codec, [&[u8]; 2]) -> anyhow::Result<Vec<u8>> + Send + Sync>;

/// A state that the engine stores, as the plan knows it.
#[derive(Clone)]
#[doc(hidden)]
pub struct StoredState {
    pub spec: StateSpec,
    /// It only ever folds tuples into values, so a replay can skip the keys that it has written.
    pub replayable: bool,
    /// The stream of what it sets aside.
    pub rejected: StreamId,
    pub dues: Dues,
    pub seed: Option<Seed>,
    pub trial: Trial,
    pub normalize: Normalize,
    pub merge: Option<Merge>,
    /// An `Arc<dyn ValueFormat<V>>`.
    format: Arc<dyn Any + Send + Sync>,
}

/// What the due times of a state's keys mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Dues {
    Unused,
    /// A key expires this many milliseconds after it was last written.
    Ttl(i64),
    /// The state's own operator sets them.
    Timers,
}

/// How a state's values become bytes.
#[doc(hidden)]
pub trait ValueFormat<V>: Send + Sync {
    fn encode(&self, codec: Codec, value: &V, out: &mut Vec<u8>) -> anyhow::Result<()>;
    fn decode(&self, codec: Codec, bytes: &[u8]) -> anyhow::Result<V>;
}

pub(crate) struct WithSerde;

impl<V: Value> ValueFormat<V> for WithSerde {
    fn encode(&self, codec: Codec, value: &V, out: &mut Vec<u8>) -> anyhow::Result<()> {
        codec.encode(value, out)
    }

    fn decode(&self, codec: Codec, bytes: &[u8]) -> anyhow::Result<V> {
        codec.decode(bytes)
    }
}

impl StoredState {
    pub(crate) fn new<K: Key, V: Value>(spec: StateSpec, rejected: StreamId) -> Self {
        let (trial, format) = erase::<K, V>(Arc::new(WithSerde));
        let normalize: Normalize = |codec, key| {
            Ok(crate::encoding::key_to_vec(codec, &codec.decode::<K>(key).map_err(unreadable::<K>("key"))?)?)
        };
        Self {
            spec,
            replayable: false,
            rejected,
            dues: Dues::Unused,
            seed: None,
            trial,
            normalize,
            merge: None,
            format,
        }
    }

    pub(crate) fn set_format<K: Key, V: Value>(&mut self, format: Arc<dyn ValueFormat<V>>) {
        (self.trial, self.format) = erase::<K, V>(format);
    }

    pub fn format<V: Value>(&self) -> Arc<dyn ValueFormat<V>> {
        self.format.downcast_ref::<Arc<dyn ValueFormat<V>>>().expect("a state has one type of value").clone()
    }
}

fn erase<K: Key, V: Value>(format: Arc<dyn ValueFormat<V>>) -> (Trial, Arc<dyn Any + Send + Sync>) {
    let erased = Arc::new(format.clone());
    let trial = move |codec: Codec, key: &[u8], value: &[u8]| {
        let decoded = codec.decode::<K>(key).map_err(unreadable::<K>("key"))?;
        // A key is found by its bytes, so one that decodes but encodes otherwise would silently start from nothing.
        if codec.to_vec(&decoded)? != key {
            let name = std::any::type_name::<K>();
            let message = format!(
                "its keys were not stored as `{name}` is now; keep the key's fields, or use a new state"
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        format.decode(codec, value).map(drop).map_err(unreadable::<V>("value"))
    };
    (Arc::new(trial), erased)
}

pub(crate) fn unreadable<T>(what: &'static str) -> impl Fn(anyhow::Error) -> Error {
    move |cause| {
        let name = std::any::type_name::<T>();
        let message = format!(
            "a stored {what} cannot be read as `{name}`: {cause}; give new fields a serde default, or use a new state"
        );
        Error::new(ErrorKind::Corrupt, message)
    }
}

/// A state's store, as one attempt's workers know it.
#[derive(Clone)]
#[doc(hidden)]
pub struct Binding {
    /// `None` for a state that lives only in the workers' memory.
    pub map: Option<Arc<dyn BackingMap>>,
    /// The store held no key when the attempt began.
    pub empty: bool,
    /// Another process could take the store over, so the fence is confirmed after each read.
    pub shared: bool,
    pub epoch: u64,
    /// Changes come with what undoes them.
    pub undo: bool,
    /// A key that carries the current txid has already had this batch.
    pub skip_replayed: bool,
    /// For one worker.
    pub cache_bytes: usize,
    /// No batch or query will read at a txid below this, and everything up to it is in the store.
    pub floor: Arc<AtomicU64>,
}
