//! Counting a known word allocates nothing. The allocator counts for the whole process, so this test has its own.
#![cfg(feature = "files")]
#![allow(unsafe_code, clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use leister::prelude::*;

const LINES: u64 = 100_000;
/// By this line every word has been seen, and every buffer has its size.
const WARM: u64 = 2_000;
const WORDS: u64 = 50;

static IN_PROCESS: AtomicU64 = AtomicU64::new(0);
static FOR_NEW_WORDS: AtomicU64 = AtomicU64::new(0);
static FOR_KNOWN_WORDS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IN_THREAD: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: both methods leave the work to `System`, and the counters neither allocate nor unwind.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_PROCESS.fetch_add(1, Ordering::Relaxed);
        IN_THREAD.set(IN_THREAD.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer is from `System.alloc`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Too long to be held inline, so every copy of it would allocate.
fn word(number: u64) -> String {
    format!("a-word-of-more-bytes-than-a-text-holds-inline-{}", number % WORDS)
}

#[test]
fn a_known_word_allocates_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let text: String = (0..LINES).map(|line| format!("{} {}\n", word(line), word(line + 1))).collect();
    std::fs::write(dir.path().join("words.txt"), text).unwrap();

    let topology = Topology::new("words");
    let counts = topology
        .new_stream("lines", FileSpout::lines(dir.path()))
        .group_each(|line, out| {
            let before = IN_THREAD.get();
            line.split(' ').for_each(|word| out.emit(word, ()));
            let counter = if line.number() < WARM { &FOR_NEW_WORDS } else { &FOR_KNOWN_WORDS };
            counter.fetch_add(IN_THREAD.get() - before, Ordering::Relaxed);
        })
        .persistent_aggregate("counts", Opaque::memory(), Count);

    let before = IN_PROCESS.load(Ordering::Relaxed);
    let config = Config::new().workers(1).batch_time(std::time::Duration::from_secs(3600));
    let running = topology.start(config).unwrap();
    running.client().drained().wait().unwrap();
    let in_all = IN_PROCESS.load(Ordering::Relaxed) - before;

    let count = running.client().get(&counts, Text::from(word(7))).wait().unwrap().value;
    assert_eq!(count, Some(2 * LINES / WORDS));
    assert!(FOR_NEW_WORDS.load(Ordering::Relaxed) >= WORDS, "a new word is copied");
    assert_eq!(FOR_KNOWN_WORDS.load(Ordering::Relaxed), 0);
    // Starting, and each block and batch, do allocate. A line does not.
    assert!(in_all < LINES / 10, "{in_all} allocations for {LINES} lines");
}
