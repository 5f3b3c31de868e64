//! Reading a store from outside the job that writes it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use leister_dsl::__private::saved_watermark;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::commit::{Head, LogContents, Note};
use crate::compile::{index_of, map_of};
use crate::metrics::{WatermarkMetrics, watermark_of};
use crate::spout::Positions;
use crate::store::{BackingMap, Changes, Codec, Lane, MapSpec, Scan, Store};
use crate::{Answer, Error, ErrorKind, Guarantee, Txid};

/// How often a read is tried while a writer gets in its way, and the longest pause in between.
const TRIES: usize = 32;
const LONGEST_PAUSE_MS: u64 = 40;

/// Reads a topology's batch log and states from any process. It writes nothing and fences nobody.
///
/// Each answer is as of one committed batch, even while the job runs or after it has crashed. A read that a write
/// overlaps is tried again, and fails with [`ErrorKind::Overloaded`] after 32 tries: expect that of a long scan
/// beside a busy job. The calls block.
///
/// ```
/// use leister::prelude::*;
/// use leister::inspect::Reader;
/// use leister::store::MemoryStore;
///
/// let store = MemoryStore::new();
/// let topology = Topology::new("orders");
/// let drinks = topology.new_stream("drinks", FixedBatchSpout::new(2, ["tea", "cola", "tea"]));
/// drinks.group_by(|drink| drink.to_string()).persistent_aggregate("counts", Opaque::with_log(), Count);
/// topology.start(Config::new().store(store.clone()))?.wait()?;
///
/// let reader = Reader::open(store, "orders")?;
/// assert_eq!(reader.get("counts", "tea")?.value, Some(2_u64));
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone)]
pub struct Reader {
    store: Arc<dyn Store>,
    log: Arc<dyn BackingMap>,
    topology: String,
    elsewhere: BTreeMap<String, Arc<dyn Store>>,
}

/// What a batch log holds, from [`Reader::log`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogInfo {
    /// The topology that it belongs to.
    pub topology: String,
    /// The last committed batch.
    pub txid: Txid,
    /// Whether the last run stopped cleanly. If not, it is still running or it crashed.
    pub stopped_cleanly: bool,
    /// The states, by name.
    pub states: BTreeMap<String, StateInfo>,
    /// How far each spout has read, by name.
    pub spouts: BTreeMap<String, Positions>,
}

/// What a batch log knows of a state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateInfo {
    /// Its kind.
    pub kind: Guarantee,
    /// How many keys it holds; `None` for a [`State`](crate::state::State) of the user's own.
    pub keys: Option<u64>,
    /// Its store, if that is not the log's.
    pub location: Option<String>,
    /// Whether the 128-bit integers in its keys are `i128`s, which MessagePack does not say. `None` if none is known
    /// to have been written, or if both kinds were.
    pub signed_keys: Option<bool>,
    /// The same for its values.
    pub signed_values: Option<bool>,
    /// Its watermark, if it has one. The log knows `time`, `latest`, and as `held_by` the partition that is furthest back.
    pub watermark: Option<WatermarkMetrics>,
}

/// Why a try gave no answer.
enum Unreadable {
    Overlapped,
    HalfApplied(Txid),
    Mismatched(Txid),
}

impl Reader {
    /// Opens the batch log of a topology. A store that holds only one log, as a data folder does, ignores the name.
    /// Open such a folder with `EmbeddedStore::open_read_only`.
    pub fn open(store: impl Store, topology: &str) -> Result<Self, Error> {
        let log = store.open(&MapSpec::log(topology).read_only())?;
        let reader =
            Self { store: Arc::new(store), log, topology: topology.to_owned(), elsewhere: BTreeMap::new() };
        reader.head().map(|_| reader)
    }

    /// Says where a state is that is not kept with the log.
    #[must_use]
    pub fn state_in(mut self, state: &str, store: impl Store) -> Self {
        self.elsewhere.insert(state.to_owned(), Arc::new(store));
        self
    }

    /// The log's txid, states and positions.
    pub fn log(&self) -> Result<LogInfo, Error> {
        retry(|| {
            let head = self.head()?;
            let contents = LogContents::read(&*self.log)?;
            if self.head()?.committed != head.committed {
                return Ok(Err(Unreadable::Overlapped));
            }
            let states = head.states.into_iter().map(|(name, state)| {
                let keys = (!state.custom).then_some(state.keys);
                let [signed_keys, signed_values] =
                    state.wide.map(|met| (met.signed != met.unsigned).then_some(met.signed));
                let watermark = saved_watermark(&contents.saved, &name).map(watermark_of);
                (
                    name,
                    StateInfo {
                        watermark,
                        kind: state.kind,
                        keys,
                        location: state.elsewhere,
                        signed_keys,
                        signed_values,
                    },
                )
            });
            let states = states.collect();
            let unread = head.spouts.into_keys().map(|name| (name, Positions::default()));
            Ok(Ok(LogInfo {
                topology: head.topology,
                txid: head.committed.txid,
                stopped_cleanly: head.released.is_some(),
                states,
                spouts: unread.chain(contents.positions).collect(),
            }))
        })
    }

    /// What a state takes on disk with its time index. `None` if its store does not say, or has not been named.
    pub fn disk_bytes(&self, state: &str) -> Result<Option<u64>, Error> {
        let head = self.head()?;
        let Some(entry) = head.states.get(state).filter(|entry| !entry.custom) else { return Ok(None) };
        let Some(store) = self.elsewhere.get(state).or(entry.elsewhere.is_none().then_some(&self.store))
        else {
            return Ok(None);
        };
        let maps = [Some(map_of(state, entry.kind, entry.rows)), entry.indexed_for.map(|_| index_of(state))];
        maps.into_iter().flatten().map(|map| Ok(store.open(&map.read_only())?.disk_bytes()?)).sum()
    }

    /// The value of a key. A persisted chain's value is a struct with a field for each member.
    pub fn get<K, V>(&self, state: &str, key: &K) -> Result<Answer<Option<V>>, Error>
    where
        K: Serialize + ?Sized,
        V: DeserializeOwned,
    {
        let Answer { mut value, txid } = self.get_many(state, [key])?;
        Ok(Answer { value: value.pop().flatten(), txid })
    }

    /// The values of several keys, in their order.
    pub fn get_many<K: Serialize, V: DeserializeOwned>(
        &self,
        state: &str,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Answer<Vec<Option<V>>>, Error> {
        let keys: Vec<K> = keys.into_iter().collect();
        self.read(state, |map, undo, _| {
            let codec = map.codec();
            let keys = keys
                .iter()
                .map(|key| (key as &dyn leister_dsl::__private::Encode).key_bytes(codec))
                .collect::<Result<Vec<_>, _>>()?;
            let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
            let mut values: Vec<Option<V>> = keys.iter().map(|_| None).collect();
            map.get(&keys, &mut |index, record| {
                values[index] = Some(decode(codec, "value", record.value)?);
                Ok(())
            })?;
            let undo: HashMap<_, _> = undo.iter().flat_map(Changes::iter).collect();
            for (value, before) in values.iter_mut().zip(keys.iter().map(|key| undo.get(key))) {
                if let Some(before) = before {
                    *value = before.map(|record| decode(codec, "value", record.value)).transpose()?;
                }
            }
            Ok(values)
        })
    }

    /// Every key and value, in no particular order.
    pub fn scan<K, V>(&self, state: &str) -> Result<Answer<Vec<(K, V)>>, Error>
    where
        K: DeserializeOwned,
        V: DeserializeOwned,
    {
        self.scan_where(state, |_, _| true)
    }

    /// The entries that `keep` accepts. Only those are held in memory.
    pub fn scan_where<K: DeserializeOwned, V: DeserializeOwned>(
        &self,
        state: &str,
        keep: impl Fn(&K, &V) -> bool,
    ) -> Result<Answer<Vec<(K, V)>>, Error> {
        self.read(state, |map, undo, committed| {
            let codec = map.codec();
            let mut entries = Vec::new();
            let mut take = |key: &[u8], value: &[u8]| {
                let entry = (decode(codec, "key", key)?, decode(codec, "value", value)?);
                entries.extend(Some(entry).filter(|(key, value)| keep(key, value)));
                anyhow::Ok(())
            };
            // A store may respell a JSON key, so it is txids that tell which records the open batch has replaced.
            map.scan(&Scan::all(), &mut |key, record| {
                if undo.is_empty() || record.txid <= committed {
                    take(key, record.value)?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
            let before =
                undo.iter().flat_map(Changes::iter).filter_map(|(key, record)| Some((key, record?.value)));
            let (keys, mut values): (Vec<_>, Vec<_>) = before.map(|(key, value)| (key, Some(value))).unzip();
            map.get(&keys, &mut |index, record| {
                values[index].take_if(|_| record.txid <= committed);
                Ok(())
            })?;
            keys.iter()
                .zip(values)
                .try_for_each(|(key, value)| value.map_or(Ok(()), |value| take(key, value)))?;
            Ok(entries)
        })
    }

    /// Calls `read` with the state's map, what takes that back to the committed batch, and that batch's txid.
    fn read<T>(
        &self,
        state: &str,
        read: impl Fn(&dyn BackingMap, &[Changes], Txid) -> anyhow::Result<T>,
    ) -> Result<Answer<T>, Error> {
        let answer = || {
            let map = self.open_state(&self.head()?, state)?;
            retry(|| {
                let head = self.head()?;
                let lanes = map.lanes()?;
                let txid = head.committed.txid;
                let written = sequences(&lanes);
                let undo = match undo_records(&head, lanes)? {
                    Ok(undo) => undo,
                    Err(_) if self.head()?.committed != head.committed => {
                        return Ok(Err(Unreadable::Overlapped));
                    }
                    Err(unreadable) => return Ok(Err(unreadable)),
                };
                let value = read(&*map, &undo, txid)?;
                // The log may have moved on meanwhile, but not dropped the state.
                let steady = sequences(&map.lanes()?) == written && self.head()?.states.contains_key(state);
                Ok(if steady { Ok(Answer { value, txid }) } else { Err(Unreadable::Overlapped) })
            })
        };
        answer().map_err(|error| error.at(format_args!("state {state:?}")))
    }

    fn open_state(&self, head: &Head, name: &str) -> Result<Arc<dyn BackingMap>, Error> {
        let Some(state) = head.states.get(name) else {
            let known: Vec<_> = head.states.keys().collect();
            return Err(Error::new(ErrorKind::NotFound, format!("there is none; the states are {known:?}")));
        };
        let store = match (self.elsewhere.get(name), &state.elsewhere) {
            _ if state.rows => Err("it holds rows, which only its own job can read".to_owned()),
            _ if state.custom => Err("it is a custom `State`, which only its own code can read".to_owned()),
            (None, Some(location)) => {
                Err(format!("it is kept in {location}; name that with `Reader::state_in`"))
            }
            (store, _) => Ok(store.unwrap_or(&self.store)),
        };
        let store = store.map_err(|cause| Error::new(ErrorKind::Config, cause))?;
        Ok(store.open(&MapSpec::state(name, state.kind).read_only())?)
    }

    fn head(&self) -> Result<Head, Error> {
        let place = || format!("the batch log in {}", self.store.location());
        Head::read(&*self.log).map_err(|error| error.at(place()))?.0.ok_or_else(|| {
            let location = self.store.location();
            let name = &self.topology;
            Error::new(
                ErrorKind::NotFound,
                format!("{location} has no batch log of {name:?}; check both names"),
            )
        })
    }
}

/// The undo record of each lane that is ahead of the log.
fn undo_records(head: &Head, lanes: Vec<Lane>) -> Result<Result<Vec<Changes>, Unreadable>, Error> {
    let committed = head.committed;
    let mut undo = Vec::new();
    if lanes.iter().filter(|lane| lane.index < head.lanes).count() < head.lanes as usize {
        return Ok(Err(Unreadable::Mismatched(0)));
    }
    for lane in lanes {
        let Note { log_id, commit, undo: record, .. } = Note::decode(lane.note)?;
        let retired = lane.index >= head.lanes && commit.txid <= committed.txid;
        match record {
            _ if log_id != head.id => return Ok(Err(Unreadable::Mismatched(commit.txid))),
            _ if commit == committed || retired => {}
            _ if commit.txid != committed.txid + 1 => return Ok(Err(Unreadable::Mismatched(commit.txid))),
            Some(record) => undo.push(record),
            None => return Ok(Err(Unreadable::HalfApplied(commit.txid))),
        }
    }
    Ok(Ok(undo))
}

fn sequences(lanes: &[Lane]) -> BTreeMap<u32, u64> {
    lanes.iter().map(|lane| (lane.index, lane.sequence)).collect()
}

fn retry<T>(mut attempt: impl FnMut() -> Result<Result<T, Unreadable>, Error>) -> Result<T, Error> {
    let mut tries = 0;
    loop {
        tries += 1;
        match attempt()? {
            Ok(value) => return Ok(value),
            Err(unreadable) if tries == TRIES => return Err(unreadable.into()),
            // At random, so as not to keep step with the writer.
            Err(_) => std::thread::sleep(Duration::from_millis(fastrand::u64(..=LONGEST_PAUSE_MS))),
        }
    }
}

fn decode<T: DeserializeOwned>(codec: Codec, what: &str, bytes: &[u8]) -> Result<T, Error> {
    codec.decode(bytes).map_err(|cause| {
        let wanted = std::any::type_name::<T>();
        Error::new(ErrorKind::Mismatch, format!("a {what} cannot be read as `{wanted}`: {cause}"))
    })
}

impl From<Unreadable> for Error {
    fn from(unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::Overlapped => Self::new(
                ErrorKind::Overloaded,
                format!(
                    "the job wrote during each of {TRIES} tries to read; read less, pause it, or query it"
                ),
            ),
            Unreadable::HalfApplied(txid) => Self::new(
                ErrorKind::Unavailable,
                format!(
                    "batch {txid} is half applied, and only an opaque state can be read then; run the job"
                ),
            ),
            Unreadable::Mismatched(txid) => Self::new(
                ErrorKind::Mismatch,
                format!(
                    "it is at a txid {txid} that is not this batch log's; restore both from the same moment"
                ),
            ),
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("store", &self.store.location()).finish_non_exhaustive()
    }
}
