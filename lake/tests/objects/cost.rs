//! What the spout costs does not grow with what it has read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use leister::prelude::*;
use leister::store::{BackingMap, Capabilities, MapSpec, MemoryStore, Store, Write};

use crate::driver::{Driver, joined};
use crate::memory::{Memory, numbered};

/// Counts the bytes of every commit.
#[derive(Default)]
struct Counting {
    store: MemoryStore,
    bytes: AtomicUsize,
}

impl Store for Counting {
    fn location(&self) -> String {
        self.store.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        self.store.open(map)
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.store.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        for (_, write) in writes {
            let entries: usize = write.changes.iter().map(|changes| changes.as_bytes().len()).sum();
            self.bytes.fetch_add(entries + write.note.map_or(0, <[u8]>::len), SeqCst);
        }
        self.store.transact(writes)
    }
}

#[test]
fn a_job_writes_no_more_for_a_new_object_after_thousands() {
    let written_after = |objects: usize| {
        let (memory, store) = (Memory::default(), Arc::new(Counting::default()));
        let run = || {
            let topology = Topology::new("cost");
            let lines = topology.new_stream("in", memory.lines("in/")).group_by(|line| line.len());
            let _ = lines.persistent_aggregate("counts", Opaque::with_log(), Count);
            topology.start(Config::new().workers(1).store(store.clone())).unwrap().wait().unwrap();
            store.bytes.swap(0, SeqCst)
        };
        (0..objects).for_each(|number| memory.put(&format!("in/{number}"), "line"));
        assert!(run() > 100 * objects);
        memory.put("in/new", "line");
        run()
    };
    let (few, many) = (written_after(3), written_after(3000));
    assert!(many < 2 * few, "{few} bytes became {many}");
}

#[test]
fn one_position_moves_for_a_new_object_among_very_many() {
    let memory = Memory::with(&[("in/first", "line")]);
    let mut driver = Driver::new(|| memory.lines("in/"));
    driver.drain();
    let position = driver.positions.iter().next().unwrap().1.unwrap().to_owned();
    for number in 0..harness::scaled(50_000) {
        memory.put(&format!("in/{number}"), "line");
        driver.positions.set_json(&format!("mem://b/in/{number}"), Some(position.clone()));
    }
    memory.put("in/00-new", "new");
    driver.restart(1);
    let (mut bytes, mut lines) = (0, Vec::new());
    while !driver.is_done {
        let taken = driver.take().unwrap();
        bytes += taken.moves.iter().map(|(name, json)| name.len() + json.unwrap().len()).sum::<usize>();
        lines.extend(driver.commit(taken));
    }
    assert_eq!((joined(lines), memory.state().reads), ("new".to_owned(), 2));
    assert!(bytes < 400, "{bytes} bytes of positions");
}

#[test]
fn downloads_run_ahead_of_the_batches_by_a_bounded_amount() {
    let memory = Memory::default();
    memory.put("in/a", numbered("a", 0..1, 1023).repeat(128 << 10));
    let mut driver = Driver::new(|| memory.lines("in/"));
    driver.room = 1;
    driver.until(|_, lines| lines.len() == 1).unwrap();
    harness::eventually("it has read ahead", || memory.state().bytes_read >= 32 << 20);
    driver.until(|_, lines| lines.len() == 200).unwrap();
    let ahead = memory.state().bytes_read;
    assert!(ahead <= 56 << 20, "{ahead} bytes were downloaded");
}
