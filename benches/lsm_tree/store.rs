//! A journal in front of `lsm-tree`. It does the work of a store that never fails, and cannot be opened again.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write as _;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use leister::store::{
    BackingMap, Capabilities, Changes, Codec, Fence, Lane, MapSpec, MemoryStore, Record, Role, Scan, Store,
    Write, key_hash,
};
use lsm_tree::compaction::Leveled;
use lsm_tree::config::PinningPolicy;
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, SeqNo, SequenceNumberCounter};

/// These two are the embedded store's own, for a cache of 256 MiB.
const FOLD_BYTES: usize = 32 << 20;
const MOST_UNFOLDED: usize = 96 << 20;
const MOST_RUNS: usize = 48;
const PAUSE: Duration = Duration::from_millis(1);

/// It holds one state. The log, the fences and the lanes stay in memory, but are journaled too.
#[derive(Clone)]
pub struct LsmStore(Arc<Shared>, Option<Arc<dyn BackingMap>>);

struct Shared {
    small: MemoryStore,
    journal: Mutex<File>,
    folder: PathBuf,
    tree: AnyTree,
    visible: SequenceNumberCounter,
    /// Oldest first.
    unfolded: RwLock<VecDeque<Arc<Commit>>>,
    stopping: AtomicBool,
    threads: Mutex<Vec<JoinHandle<Result<()>>>>,
}

struct Commit {
    changes: Vec<u8>,
    /// The offset of the last change to each hash, once somebody reads.
    index: OnceLock<hashbrown::HashMap<u64, u32>>,
}

/// Each change with its key's hash, its key and its offset.
fn each(changes: &[u8]) -> impl Iterator<Item = (u64, &[u8], usize)> {
    let mut rest = changes;
    std::iter::from_fn(move || {
        let offset = changes.len() - rest.len();
        Changes::read_one(&mut rest).map(|(key, _)| (key_hash(key), key, offset))
    })
}

/// The hash comes first, so that a worker can scan its own key groups.
fn tree_key(hash: u64, key: &[u8]) -> Vec<u8> {
    [&hash.to_be_bytes(), key].concat()
}

fn tree_value(record: Record<'_>) -> Vec<u8> {
    [&(record.txid as u32).to_le_bytes(), record.value].concat()
}

fn record(value: &[u8]) -> Record<'_> {
    let (txid, value) = value.split_first_chunk().expect("a value starts with its txid");
    Record::new(u32::from_le_bytes(*txid).into(), value)
}

impl LsmStore {
    pub fn open(folder: &Path, cache_bytes: usize) -> Result<Self> {
        let visible = SequenceNumberCounter::default();
        let tree = Config::new(folder.join("tree"), SequenceNumberCounter::default(), visible.clone())
            .use_cache(Arc::new(Cache::with_capacity_bytes(cache_bytes as u64 / 4)))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
            .open()?;
        let shared = Arc::new(Shared {
            small: MemoryStore::new(),
            journal: File::create(folder.join("journal"))?.into(),
            folder: folder.to_owned(),
            tree,
            visible,
            unfolded: RwLock::default(),
            stopping: AtomicBool::new(false),
            threads: Mutex::default(),
        });
        for step in [Shared::fold, Shared::merge] {
            let own = shared.clone();
            shared.threads.lock().unwrap().push(std::thread::spawn(move || {
                while !own.stopping.load(Ordering::Relaxed) {
                    step(&own)?;
                    std::thread::sleep(PAUSE);
                }
                Ok(())
            }));
        }
        Ok(Self(shared, None))
    }

    pub fn close(&self) -> Result<()> {
        self.0.stopping.store(true, Ordering::Relaxed);
        self.0.threads.lock().unwrap().drain(..).try_for_each(|thread| thread.join().unwrap())
    }

    fn small(&self) -> &dyn BackingMap {
        self.1.as_deref().expect("only a map is read")
    }
}

impl Shared {
    fn unfolded_bytes(&self) -> usize {
        self.unfolded.read().unwrap().iter().map(|commit| commit.changes.len()).sum()
    }

    fn fold(&self) -> Result<()> {
        if self.unfolded_bytes() < FOLD_BYTES || self.tree.l0_run_count() >= MOST_RUNS {
            return Ok(());
        }
        let commits = self.unfolded.read().unwrap().clone();
        let mut all = Vec::new();
        for commit in commits.iter().rev() {
            all.extend(each(&commit.changes).map(|(hash, _, offset)| (hash, &commit.changes[offset..])));
        }
        all.sort_by_key(|(hash, _)| *hash);
        all.dedup_by_key(|(hash, _)| *hash);
        let mut ingestion = self.tree.ingestion()?;
        for (hash, mut change) in all {
            if let Some((key, Some(record))) = Changes::read_one(&mut change) {
                ingestion.write(tree_key(hash, key), tree_value(record))?;
            }
        }
        ingestion.finish()?;
        self.unfolded.write().unwrap().drain(..commits.len());
        Ok(self.journal.lock().unwrap().set_len(0)?)
    }

    fn merge(&self) -> Result<()> {
        Ok(self.tree.compact(Arc::new(Leveled::default()), self.visible.get())?)
    }
}

impl Store for LsmStore {
    fn location(&self) -> String {
        self.0.folder.display().to_string()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.small.capabilities();
        capabilities.durable = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> Result<Arc<dyn BackingMap>> {
        let small = self.0.small.open(map)?;
        Ok(if map.role == Role::Log { small } else { Arc::new(Self(self.0.clone(), Some(small))) })
    }

    fn delete(&self, map: &MapSpec) -> Result<()> {
        self.0.small.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> Result<()> {
        while self.0.unfolded_bytes() > MOST_UNFOLDED {
            std::thread::sleep(PAUSE);
        }
        let mut small = writes.to_vec();
        let mut journal = self.0.journal.lock().unwrap();
        for (map, write) in &mut small {
            journal.write_all(write.note.unwrap_or_default())?;
            for list in write.changes {
                journal.write_all(list.as_bytes())?;
            }
            if map.role != Role::Log {
                let changes = write.changes.iter().map(Changes::as_bytes).collect::<Vec<_>>().concat();
                self.0
                    .unfolded
                    .write()
                    .unwrap()
                    .push_back(Arc::new(Commit { changes, index: OnceLock::new() }));
                write.changes = &[];
            }
        }
        journal.sync_data()?;
        self.0.small.transact(&small)
    }
}

impl BackingMap for LsmStore {
    fn codec(&self) -> Codec {
        Codec::MessagePack
    }

    fn get(&self, keys: &[&[u8]], found: &mut dyn FnMut(usize, Record<'_>) -> Result<()>) -> Result<()> {
        let commits = self.0.unfolded.read().unwrap().clone();
        for (index, key) in keys.iter().enumerate() {
            let hash = key_hash(key);
            let unfolded = commits.iter().rev().find_map(|commit| {
                let build = || each(&commit.changes).map(|(hash, _, offset)| (hash, offset as u32)).collect();
                let offset = *commit.index.get_or_init(build).get(&hash)?;
                Changes::read_one(&mut &commit.changes[offset as usize..])?.1
            });
            if let Some(record) = unfolded {
                found(index, record)?;
            } else if let Some(value) = self.0.tree.get(tree_key(hash, key), SeqNo::MAX)? {
                found(index, record(&value))?;
            }
        }
        Ok(())
    }

    fn scan(&self, _: &Scan, _: &mut dyn FnMut(&[u8], Record<'_>) -> Result<ControlFlow<()>>) -> Result<()> {
        anyhow::ensure!(
            self.0.unfolded_bytes() == 0 && self.0.tree.table_count() == 0,
            "only an empty map is scanned"
        );
        Ok(())
    }

    fn fence(&self) -> Result<Fence> {
        self.small().fence()
    }

    fn raise_fence(&self, fence: Fence) -> Result<()> {
        self.small().raise_fence(fence)
    }

    fn lanes(&self) -> Result<Vec<Lane>> {
        self.small().lanes()
    }

    fn write(&self, write: &Write<'_>) -> Result<()> {
        self.small().write(write)
    }
}
