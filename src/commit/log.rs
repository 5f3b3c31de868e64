//! The batch log, kept in a backing map: the [`Head`] is the note of lane 0, and the entries are
//! `position/SPOUT/PARTITION`, `saved/NAME` and `outbox/SINK`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Head;
use crate::spout::Positions;
use crate::store::{BackingMap, Changes, Fence, MapSpec, Record, Scan, Store, Write};
use crate::{Error, ErrorKind, Txid};

/// How often to race another run for the fence before giving up.
const FENCE_TRIES: usize = 16;

/// What a run knows from its earlier attempts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ownership {
    /// Random, and below 2^53.
    pub run: u64,
    /// For a standby, the fence of the writer that it watched. It takes the log over from no other.
    pub expected_fence: Option<Fence>,
    /// The last epoch that it is known to have had; 0 if none.
    pub epoch: u64,
    /// The log that it worked on, and the last batch that it saw committed.
    pub seen: Option<(u64, Txid)>,
}

impl Ownership {
    pub(crate) fn new(run: u64) -> Self {
        Self { run: (run >> 11).max(1), expected_fence: None, epoch: 0, seen: None }
    }

    /// Notes an attempt's last commit, so that the next recovery refuses a log that has lost it.
    pub(crate) fn saw_commit(&mut self, txid: Txid) {
        self.seen = self.seen.map(|(log, _)| (log, txid));
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct LogContents {
    /// By spout.
    pub positions: BTreeMap<String, Positions>,
    pub saved: Positions,
    /// By sink.
    #[serde(skip)]
    pub outboxes: BTreeMap<String, Vec<u8>>,
}

pub(crate) struct BatchLog {
    pub spec: MapSpec,
    pub fence: Fence,
    pub head: Head,
    place: String,
    map: Arc<dyn BackingMap>,
    sequence: u64,
}

impl BatchLog {
    /// Raises the epoch and then reads the log, which no older run can change from then on.
    pub(crate) fn take_over(
        store: &dyn Store,
        topology: &str,
        ownership: &mut Ownership,
    ) -> Result<(Self, LogContents), Error> {
        let spec = MapSpec::log(topology);
        let place = format!("the batch log in {}", store.location());
        let mut open = || {
            let map = store.open(&spec)?;
            let fence = raise(&*map, ownership)?;
            ownership.epoch = fence.epoch;
            let (head, sequence) = Head::read(&*map)?;
            let contents = LogContents::read(&*map)?;
            let head = match head {
                Some(head) => head,
                // A new log needs a random id, and the run's number is random.
                None if contents.positions.is_empty() => Head::new(ownership.run, topology),
                None => return Err(Error::new(ErrorKind::Corrupt, "it holds positions but no txid")),
            };
            if ownership.seen.is_some_and(|(id, txid)| id != head.id || txid > head.committed.txid) {
                return Err(went_back(ownership));
            }
            Ok::<_, Error>((map, fence, head, sequence, contents))
        };
        let (map, fence, head, sequence, contents) = open().map_err(|error| error.at(&place))?;
        Ok((Self { spec, fence, head, place, map, sequence }, contents))
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.sequence > 0
    }

    /// Writes the head and these entries.
    pub(crate) fn write(&mut self, entries: Entries) -> Result<(), Error> {
        let head = self.head.encode()?;
        let entries = [entries.0];
        self.map.write(&self.next_write(&entries).with_note(&head)).map_err(|error| self.blame(error))?;
        self.wrote();
        Ok(())
    }

    /// Shows a standby that this run is alive, and finds out if it has been fenced.
    pub(crate) fn heartbeat(&mut self) -> Result<(), Error> {
        self.map.write(&self.next_write(&[])).map_err(|error| self.blame(error))?;
        self.wrote();
        Ok(())
    }

    pub(crate) fn next_write<'a>(&self, entries: &'a [Changes]) -> Write<'a> {
        Write::new(self.fence.epoch, 0, self.sequence, entries)
    }

    pub(crate) fn wrote(&mut self) {
        self.sequence += 1;
    }

    pub(crate) fn blame(&self, error: impl Into<Error>) -> Error {
        error.into().at(&self.place)
    }
}

fn raise(map: &dyn BackingMap, ownership: &Ownership) -> Result<Fence, Error> {
    let mut tries = 0;
    loop {
        let current = map.fence()?;
        // A fence holds the run's number, so a run recognises its own even if the call that raised it gave an error.
        if current.run != ownership.run {
            if ownership.epoch > current.epoch {
                return Err(went_back(ownership));
            }
            if ownership.epoch > 0 || ownership.expected_fence.is_some_and(|expected| expected != current) {
                return Err(current.refusal(ownership.epoch));
            }
        }
        let fence = Fence::new(current.epoch.max(ownership.epoch) + 1, ownership.run);
        tries += 1;
        match map.raise_fence(fence).map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Fenced && tries < FENCE_TRIES => {}
            raised => return raised.map(|()| fence),
        }
    }
}

fn went_back(ownership: &Ownership) -> Error {
    let txid = ownership.seen.map_or(0, |(_, txid)| txid);
    let message = format!(
        "it has lost writes while this run was using it (batch {txid} had committed); check that the store is \
         durable, and start again to carry on from what it holds"
    );
    Error::new(ErrorKind::Mismatch, message)
}

impl Head {
    /// The head that a log holds, if any, and the sequence of its lane.
    pub(crate) fn read(log: &dyn BackingMap) -> Result<(Option<Self>, u64), Error> {
        match log.lanes()?.into_iter().find(|lane| lane.index == 0) {
            Some(lane) => Ok((Some(Self::decode(&lane.note)?), lane.sequence)),
            None => Ok((None, 0)),
        }
    }
}

impl LogContents {
    pub(crate) fn read(log: &dyn BackingMap) -> Result<Self, Error> {
        let mut contents = Self::default();
        log.scan(&Scan::all(), &mut |key, record| {
            let key = String::from_utf8_lossy(key);
            // A position that is not text fails in its spout, which names it.
            let json = || Some(String::from_utf8_lossy(record.value).into_owned());
            match key.split_once('/').map(|(sort, rest)| (sort, rest, rest.split_once('/'))) {
                Some(("position", _, Some((spout, partition)))) => {
                    contents.positions.entry(spout.to_owned()).or_default().set_json(partition, json());
                }
                Some(("saved", name, _)) => contents.saved.set_json(name, json()),
                Some(("outbox", sink, _)) => {
                    drop(contents.outboxes.insert(sink.to_owned(), record.value.to_vec()))
                }
                _ => Err(Error::new(ErrorKind::Corrupt, format!("it has an unknown entry `{key}`")))?,
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(contents)
    }
}

/// Changes to the log's entries.
#[derive(Default)]
pub(crate) struct Entries(pub Changes);

impl Entries {
    pub(crate) fn position(&mut self, spout: &str, partition: &str, json: Option<&str>) {
        self.put(format!("position/{spout}/{partition}"), json.map(str::as_bytes));
    }

    pub(crate) fn saved(&mut self, name: &str, json: Option<&str>) {
        self.put(format!("saved/{name}"), json.map(str::as_bytes));
    }

    pub(crate) fn outbox(&mut self, sink: &str, bytes: &[u8]) {
        self.put(format!("outbox/{sink}"), Some(bytes).filter(|bytes| !bytes.is_empty()));
    }

    fn put(&mut self, key: String, value: Option<&[u8]>) {
        self.0.push(key.as_bytes(), value.map(|value| Record::new(0, value)));
    }
}
