//! A map beside a model of what it must hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use crate::store::{BackingMap, Changes, Fence, Lane, MapSpec, Record, Role, Scan, Store, Write};
use crate::{Error, ErrorKind, Guarantee, Txid};

/// Names that a careless store would confuse with each other, or with the log's.
const STATES: [&str; 6] = [
    "conformance",
    "conformance-a",
    "conformance_a",
    "conformance_A",
    "conformance_0123456789_0123456789_0123456789_01a",
    "conformance_0123456789_0123456789_0123456789_01b",
];

pub fn log() -> MapSpec {
    MapSpec::log("conformance")
}

pub fn state(index: usize) -> MapSpec {
    MapSpec::state(STATES[index], Guarantee::Opaque)
}

pub fn every_map() -> Vec<MapSpec> {
    (0..STATES.len()).map(state).chain([log()]).collect()
}

/// A decoded record. The value is wider than any number that a lossy JSON library keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub txid: Txid,
    pub value: i128,
    pub due: Option<i64>,
}

pub type Change = (String, Option<Entry>);

pub fn put(key: &str, value: i128) -> Change {
    (key.into(), Some(Entry { txid: 3, value, due: None }))
}

pub fn remove(key: &str) -> Change {
    (key.into(), None)
}

pub fn numbered(keys: Range<i128>, value: i128) -> Vec<Change> {
    keys.map(|key| put(&format!("key {key}"), value + key)).collect()
}

#[derive(Clone, Default)]
pub struct Model {
    pub fence: Fence,
    pub lanes: BTreeMap<u32, Lane>,
    /// Removed keys stay, as `None`, so that they are asked for.
    pub entries: BTreeMap<String, Option<Entry>>,
}

pub struct Probe {
    pub map: Arc<dyn BackingMap>,
    pub model: Model,
    role: Role,
}

impl Probe {
    pub fn open(store: &dyn Store, spec: &MapSpec) -> anyhow::Result<Self> {
        Ok(Self { map: store.open(spec)?, model: Model::default(), role: spec.role })
    }

    /// A new map with a fence of epoch 5.
    pub fn fenced(store: &dyn Store, spec: &MapSpec) -> anyhow::Result<Self> {
        let mut probe = Self::open(store, spec)?;
        probe.raise(Fence::new(5, 77))?;
        Ok(probe)
    }

    /// A new map with a fence, two lanes and keys that no other map has.
    pub fn filled(store: &dyn Store, spec: &MapSpec) -> anyhow::Result<Self> {
        let mut probe = Self::fenced(store, spec)?;
        let own = format!("{} {:?}", spec.name, spec.role);
        probe.write(0, Some(own.as_bytes()), &[&[put(&own, 1), put("gone", 2)]])?;
        let timer = ("timer".into(), Some(Entry { txid: 4, value: 3, due: Some(9) }));
        probe.write(1, None, &[&[remove("gone"), timer]])?;
        Ok(probe)
    }

    pub fn into_model(self) -> Model {
        self.model
    }

    pub fn expecting(self, model: Model) -> Self {
        Self { model, ..self }
    }

    pub fn raise(&mut self, fence: Fence) -> anyhow::Result<()> {
        self.map.raise_fence(fence)?;
        self.model.fence = fence;
        Ok(())
    }

    pub fn encode(&self, changes: &[Change]) -> anyhow::Result<Changes> {
        let codec = self.map.codec();
        let mut encoded = Changes::new();
        for (key, entry) in changes {
            let key = codec.to_vec(key)?;
            let value = codec.to_vec(&entry.map_or(0, |entry| entry.value))?;
            if self.role != Role::Log {
                self.map.check(&key, &value).context("an ordinary key or value is refused")?;
            }
            let previous = (self.role == Role::State(Guarantee::Opaque)).then(|| codec.to_vec(&-1));
            let previous = previous.transpose()?.filter(|_| key.len() % 2 == 0);
            let record = entry.map(|entry| Record::new(entry.txid, &value).with_due(entry.due));
            encoded.push(&key, record.map(|record| record.with_previous(previous.as_deref())));
        }
        Ok(encoded)
    }

    /// The write that the map must take next on this lane.
    pub fn next_write<'a>(&self, lane: u32, changes: &'a [Changes]) -> Write<'a> {
        let sequence = self.model.lanes.get(&lane).map_or(0, |lane| lane.sequence);
        Write::new(self.model.fence.epoch, lane, sequence, changes)
    }

    pub fn write(&mut self, lane: u32, note: Option<&[u8]>, lists: &[&[Change]]) -> anyhow::Result<()> {
        let encoded = lists.iter().map(|list| self.encode(list)).collect::<Result<Vec<_>, _>>()?;
        let mut write = self.next_write(lane, &encoded);
        write.note = note;
        self.map.write(&write)?;
        self.took(lane, note, &lists.concat());
        Ok(())
    }

    /// Tells the model of a write.
    pub fn took(&mut self, lane: u32, note: Option<&[u8]>, changes: &[Change]) {
        let lane = self.model.lanes.entry(lane).or_insert_with(|| Lane::new(lane, 0, Vec::new()));
        lane.sequence += 1;
        if let Some(note) = note {
            lane.note = note.to_vec();
        }
        self.model.entries.extend(changes.iter().cloned());
    }

    /// Blanks what this kind of map need not keep.
    fn kept(&self, entry: Entry) -> Entry {
        match self.role {
            Role::Log => Entry { txid: 0, due: None, ..entry },
            Role::State(Guarantee::NonTransactional) => Entry { txid: 0, ..entry },
            _ => entry,
        }
    }

    pub fn decode(&self, record: Record<'_>) -> anyhow::Result<Entry> {
        let value = self.map.codec().decode(record.value).context("a value came back changed")?;
        Ok(self.kept(Entry { txid: record.txid, value, due: record.due }))
    }

    pub fn get(&self, keys: &[&str]) -> anyhow::Result<Vec<Option<Entry>>> {
        let encoded = keys.iter().map(|key| self.map.codec().to_vec(key)).collect::<Result<Vec<_>, _>>()?;
        let mut found = vec![None; keys.len()];
        self.map.get(&encoded.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut |index, record| {
            let slot = found.get_mut(index).context("`get` gave an index out of range")?;
            ensure!(slot.replace(self.decode(record)?).is_none(), "`get` gave index {index} twice");
            Ok(())
        })?;
        Ok(found)
    }

    /// Everything that a scan visits. `at_first` runs inside its first visit.
    pub fn scan(&self, scan: &Scan, at_first: impl FnOnce()) -> anyhow::Result<Vec<(String, Entry)>> {
        let mut visited = Vec::new();
        let mut at_first = Some(at_first);
        self.map.scan(scan, &mut |key, record| {
            if let Some(at_first) = at_first.take() {
                at_first();
            }
            let key = self.map.codec().decode(key).context("a key came back changed")?;
            visited.push((key, self.decode(record)?));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(visited)
    }

    fn compare(&self, by: &str, key: &str, found: Option<Entry>) -> anyhow::Result<()> {
        let expected = self.model.entries.get(key).copied().flatten().map(|entry| self.kept(entry));
        ensure!(found == expected, "{by} gave {found:?} for key {key:?}, not {expected:?}");
        Ok(())
    }

    /// Compares the fence, the lanes, a bulk read and a scan with the model.
    pub fn verify(&self) -> anyhow::Result<()> {
        let fence = self.map.fence()?;
        ensure!(fence == self.model.fence, "the fence is {fence:?}, not {:?}", self.model.fence);

        let mut lanes = self.map.lanes()?;
        lanes.sort_by_key(|lane| lane.index);
        let brief = |lane: &Lane| (lane.index, lane.sequence, lane.note.len());
        ensure!(
            lanes.iter().eq(self.model.lanes.values()),
            "the lanes differ: (index, sequence, length of note) are {:?}, and should be {:?}",
            lanes.iter().map(brief).collect::<Vec<_>>(),
            self.model.lanes.values().map(brief).collect::<Vec<_>>()
        );

        let known = self.model.entries.keys().map(String::as_str);
        let keys: Vec<_> = ["never written"].into_iter().chain(known.clone()).chain(known.take(1)).collect();
        for (key, found) in keys.iter().zip(self.get(&keys)?) {
            self.compare("`get`", key, found)?;
        }

        let mut visited = BTreeSet::new();
        for (key, entry) in self.scan(&Scan::all(), || ())? {
            self.compare("`scan`", &key, Some(entry))?;
            ensure!(visited.insert(key.clone()), "`scan` visited {key:?} twice");
        }
        let mut missed = self.model.entries.keys().filter(|key| !visited.contains(*key));
        missed.try_for_each(|key| self.compare("`scan`", key, None))
    }
}

/// Checks that something failed with an error of this kind.
pub fn refused(what: &str, kind: ErrorKind, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    let Err(error) = outcome.map_err(Error::from) else { bail!("{what} succeeded") };
    ensure!(error.kind() == kind, "{what} must fail as {kind:?}, but failed as {error:?}");
    Ok(())
}
