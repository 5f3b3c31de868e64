//! The conformance suite must fail a store with any one of these flaws.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use leister::store::{
    BackingMap, Capabilities, Changes, Codec, Cursor, Fence, Lane, MapSpec, MemoryStore, Record, Role, Scan,
    Store, Write,
};
use leister::testing::check_store;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    FoldsCase,
    NeverDeletes,
    DropsDueTimes,
    RoundsJsonNumbers,
    IgnoresRemovals,
    FirstListWins,
    LogIsText,
    ScansTooFewGroups,
    JsonScanTakesTheHint,
    ScanIgnoresBreak,
    PagesSkipAnEntry,
    PagesNeedTheirMemory,
    PagesCountEntries,
    ForgetsNotes,
    AcceptsAnyFence,
    IgnoresEpochs,
    IgnoresSequences,
    TransactsOneByOne,
    ForgetsOnReconnect,
}

struct Broken<T> {
    inner: T,
    flaw: Option<Flaw>,
    codec: Codec,
}

impl<T> Broken<T> {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }
}

impl Store for Broken<MemoryStore> {
    fn location(&self) -> String {
        "the broken store".into()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.inner.capabilities();
        capabilities.durable = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> Result<Arc<dyn BackingMap>> {
        let mut map = map.clone();
        if self.has(Flaw::FoldsCase) {
            map.name.make_ascii_lowercase();
        }
        Ok(Arc::new(Broken { inner: (self.inner.open(&map)?, map.role), flaw: self.flaw, codec: self.codec }))
    }

    fn delete(&self, map: &MapSpec) -> Result<()> {
        if self.has(Flaw::NeverDeletes) { Ok(()) } else { self.inner.delete(map) }
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> Result<()> {
        let step = if self.has(Flaw::TransactsOneByOne) { 1 } else { writes.len() };
        writes.chunks(step).try_for_each(|writes| self.inner.transact(writes))
    }
}

impl BackingMap for Broken<(Arc<dyn BackingMap>, Role)> {
    fn codec(&self) -> Codec {
        self.codec
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, Record<'_>) -> Result<()>) -> Result<()> {
        self.inner.0.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut scan = scan.clone();
        if self.codec == Codec::Json && !self.has(Flaw::JsonScanTakesTheHint) {
            scan = Scan::all();
        }
        if self.has(Flaw::ScansTooFewGroups) && scan.groups.start > 0 {
            scan.groups.start += 1;
        }
        self.inner.0.scan(&scan, &mut |key, record| {
            let flow = visit(key, record)?;
            Ok(if self.has(Flaw::ScanIgnoresBreak) { ControlFlow::Continue(()) } else { flow })
        })
    }

    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let scan = if self.codec == Codec::Json { &Scan::all() } else { scan };
        let map = &self.inner.0;
        if self.has(Flaw::PagesCountEntries) {
            let first = cursor.position.len();
            let mut index = 0;
            map.scan(scan, &mut |key, record| {
                if (first..first + limit.max(1)).contains(&index) {
                    visit(key, record)?;
                    cursor.position.push(0);
                }
                index += 1;
                Ok(ControlFlow::Continue(()))
            })?;
            cursor.done = cursor.position.len() >= index;
            return Ok(());
        }
        let has_forgotten = cursor.memory.replace(Box::new(())).is_none() && !cursor.position.is_empty();
        if self.has(Flaw::PagesSkipAnEntry) || self.has(Flaw::PagesNeedTheirMemory) && has_forgotten {
            map.scan_page(scan, cursor, 1, &mut |_, _| Ok(()))?;
        }
        map.scan_page(scan, cursor, limit, visit)
    }

    fn fence(&self) -> Result<Fence> {
        self.inner.0.fence()
    }

    fn raise_fence(&self, fence: Fence) -> Result<()> {
        self.inner
            .0
            .raise_fence(fence)
            .or_else(|e| if self.has(Flaw::AcceptsAnyFence) { Ok(()) } else { Err(e) })
    }

    fn lanes(&self) -> Result<Vec<Lane>> {
        self.inner.0.lanes()
    }

    fn write(&self, write: &Write<'_>) -> Result<()> {
        let mut lists = write.changes.to_vec();
        if self.has(Flaw::FirstListWins) {
            lists.reverse();
        }
        let mut changes = [Changes::new()];
        for (key, record) in lists.iter().flat_map(Changes::iter) {
            let Some(mut record) = record else {
                if !self.has(Flaw::IgnoresRemovals) {
                    changes[0].push(key, None);
                }
                continue;
            };
            let mut value = record.value.to_vec();
            match self.flaw {
                Some(Flaw::DropsDueTimes) => record.due = None,
                Some(Flaw::LogIsText) if self.inner.1 == Role::Log => {
                    value = String::from_utf8_lossy(&value).into_owned().into();
                }
                Some(Flaw::RoundsJsonNumbers) if self.inner.1 != Role::Log => {
                    value = self.codec.to_vec(&(self.codec.decode::<f64>(&value)? as i128))?;
                }
                _ => {}
            }
            changes[0].push(key, Some(Record::new(record.txid, &value).with_due(record.due)));
        }
        let mut write = *write;
        write.changes = &changes;
        match self.flaw {
            Some(Flaw::ForgetsNotes) => write.note = write.note.or(Some(b"")),
            Some(Flaw::IgnoresEpochs) => write.epoch = self.fence()?.epoch,
            Some(Flaw::IgnoresSequences) => {
                let lane = self.lanes()?.into_iter().find(|lane| lane.index == write.lane);
                write.sequence = lane.map_or(0, |lane| lane.sequence);
            }
            _ => {}
        }
        self.inner.0.write(&write)
    }
}

fn check(flaw: Option<Flaw>, codec: Codec) -> Result<(), leister::Error> {
    let store = MemoryStore::new();
    check_store(|| {
        let inner = if flaw == Some(Flaw::ForgetsOnReconnect) { MemoryStore::new() } else { store.clone() };
        anyhow::Ok(Broken { inner, flaw, codec })
    })
}

#[test]
fn a_sound_store_passes_with_either_codec() {
    check(None, Codec::MessagePack).unwrap();
    check(None, Codec::Json).unwrap();
}

#[test]
fn each_flaw_fails_the_check_that_is_meant_for_it() {
    use Codec::{Json, MessagePack};
    for (flaw, codec, name) in [
        (Flaw::FoldsCase, MessagePack, "maps are told apart by name"),
        (Flaw::NeverDeletes, MessagePack, "deleting removes everything"),
        (Flaw::DropsDueTimes, MessagePack, "due: None"),
        (Flaw::RoundsJsonNumbers, Json, "records come back"),
        (Flaw::IgnoresRemovals, MessagePack, "for key \"gone\", not None"),
        (Flaw::FirstListWins, MessagePack, "the last change wins"),
        (Flaw::LogIsText, Json, "the log keeps any bytes"),
        (Flaw::ScansTooFewGroups, MessagePack, "missed \"key 0\""),
        (Flaw::JsonScanTakesTheHint, Json, "scans visit every key once"),
        (Flaw::ScanIgnoresBreak, MessagePack, "after its visitor broke"),
        (Flaw::PagesSkipAnEntry, MessagePack, "pages add up to a scan"),
        (Flaw::PagesNeedTheirMemory, MessagePack, "resumed from their positions"),
        (Flaw::PagesCountEntries, MessagePack, "pages outlast writes"),
        (Flaw::ForgetsNotes, MessagePack, "the lanes differ"),
        (Flaw::AcceptsAnyFence, MessagePack, "the fence only rises"),
        (Flaw::IgnoresEpochs, MessagePack, "a write of an old epoch succeeded"),
        (Flaw::IgnoresSequences, MessagePack, "a repeated write succeeded"),
        (Flaw::TransactsOneByOne, MessagePack, "transactions are all or none"),
        (Flaw::ForgetsOnReconnect, MessagePack, "writes outlive the connection"),
    ] {
        let message = check(Some(flaw), codec).expect_err(&format!("{flaw:?} passed")).to_string();
        assert!(message.contains(name), "{flaw:?}: {message}");
    }
}

/// Its maps keep the default `scan_page`.
struct Unpaged<T>(T);

impl Store for Unpaged<MemoryStore> {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn open(&self, map: &MapSpec) -> Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(Unpaged(self.0.open(map)?)))
    }

    fn delete(&self, map: &MapSpec) -> Result<()> {
        self.0.delete(map)
    }
}

impl BackingMap for Unpaged<Arc<dyn BackingMap>> {
    fn codec(&self) -> Codec {
        self.0.codec()
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, Record<'_>) -> Result<()>) -> Result<()> {
        self.0.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.0.scan(scan, visit)
    }

    fn fence(&self) -> Result<Fence> {
        self.0.fence()
    }

    fn raise_fence(&self, fence: Fence) -> Result<()> {
        self.0.raise_fence(fence)
    }

    fn lanes(&self) -> Result<Vec<Lane>> {
        self.0.lanes()
    }

    fn write(&self, write: &Write<'_>) -> Result<()> {
        self.0.write(write)
    }
}

#[test]
fn a_store_without_pages_of_its_own_passes() {
    check_store(|| anyhow::Ok(Unpaged(MemoryStore::new()))).unwrap();
}
