//! What a store promises that commits a large write as a journal, and then applies it.

use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Command, Stdio};

use harness::proxy::{Fault, Proxy};
use harness::{eventually, free_address};
use leister::aggregate::Latest;
use leister::inspect::Reader;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::store::{Changes, Fence, Lane, MapSpec, Record, Scan, Store, Write};

use crate::job::*;
use crate::maps::*;
use crate::stopped;

/// So many long keys are more than one transaction takes.
pub const WIDE: u64 = 600;

/// How the last of them ends.
pub const LAST_KEY: &str = "key 599";

/// The note of the write that freezes.
pub const NOTE: &str = "a frozen note";

/// Set in a process that is to be killed, to the URL of its store.
const VICTIM: &str = "LEISTER_TEST_VICTIM";

fn long_key(number: u64) -> String {
    format!("{:.>4000}", format!("key {number}"))
}

fn json_key(number: u64) -> String {
    format!("{:?}", long_key(number))
}

/// Sets the keys below `keys` to one value, or removes them.
fn setting(keys: u64, value: Option<&str>) -> [Changes; 1] {
    let mut changes = Changes::new();
    for key in 0..keys {
        changes.push(json_key(key).as_bytes(), value.map(|value| Record::new(7, value.as_bytes())));
    }
    [changes]
}

/// Checks that a scan and a read both find `present` of the first `keys` keys, each with this value.
#[track_caller]
fn assert_all(map: &Map, keys: u64, present: u64, value: &str) {
    let (mut scanned, mut read) = (Vec::new(), Vec::new());
    map.scan(&Scan::all(), &mut |_, record| {
        scanned.push(record.value == value.as_bytes());
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    let keys = Vec::from_iter((0..keys).map(json_key));
    map.get(&Vec::from_iter(keys.iter().map(String::as_bytes)), &mut |_, record| {
        read.push(record.value == value.as_bytes());
        Ok(())
    })
    .unwrap();
    for found in [scanned, read] {
        let right = found.iter().filter(|right| **right).count();
        assert_eq!((found.len() as u64, right as u64), (present, present), "keys, and those with {value}");
    }
}

/// Freezes a write of `keys` keys once it has sent `words`. A new run must get past it, and find all of it or none.
pub fn a_frozen_writer_is_fenced<S: Store>(
    (port, store_at): (u16, impl Fn(u16) -> S),
    (words, keys): (&[&'static str], u64),
    has_committed: bool,
) {
    let store = store_at(port);
    let proxy = Proxy::to(port);
    let new = fenced(&store, &counts());
    new.write(&Write::new(1, 0, 0, &setting(1, Some("0")))).unwrap();
    let old = store_at(proxy.port).open(&counts()).unwrap();
    proxy.arm_after(words, Fault::Freeze);
    let frozen = std::thread::spawn(move || {
        old.write(&Write::new(1, 0, 1, &setting(keys, Some("1"))).with_note(NOTE.as_bytes()))
    });
    eventually("the writer has frozen", || proxy.has_struck() || frozen.is_finished());
    assert!(proxy.has_struck(), "the write never sent {words:?}");

    let (sequence, present, value) = if has_committed { (2, keys, "1") } else { (1, 1, "0") };
    assert_fails(store.delete(&counts().read_only()), leister::ErrorKind::Config, "read-only");
    assert_all(&store.open(&counts().read_only()).unwrap(), keys, present, value);
    new.raise_fence(Fence::new(2, 2)).unwrap();
    assert_all(&new, keys, present, value);
    // Through another lane, and with the keys that the frozen writer has yet to send among those removed.
    let changes = [setting(keys, None), setting(1, Some("2"))].concat();
    new.write(&Write::new(2, 1, 0, &changes)).unwrap();

    proxy.thaw();
    let outcome = frozen.join().unwrap();
    if !has_committed {
        assert_fails(outcome, leister::ErrorKind::Fenced, "taken over");
    }
    assert_all(&new, keys, 1, "2");
    assert_eq!(new.lanes().unwrap().iter().find(|lane| lane.index == 0).unwrap().sequence, sequence);
    store.delete(&counts()).unwrap();
}

/// The usual job, in which every 200th number also counts [`WIDE`] keys.
fn wide_job(state: leister::state::StateSpec) -> Topology {
    let topology = Topology::new("job");
    let numbers = Input::of(TOTAL).stream(&topology);
    numbers.clone().group_by(|number| number % 20).persistent_aggregate("counts", state.clone(), Count);
    let wide = numbers.filter(|number| number % 200 == 199).flat_map(|_| 0..WIDE);
    wide.group_by(|key| long_key(*key)).persistent_aggregate("wide", state, Count);
    topology
}

/// Kills the process of a job at each moment. What it was sending arrives only when a later run has finished.
pub fn kills_lose_and_repeat_nothing<S: Store + Clone>(
    test: &str,
    connect: impl Fn(&str) -> S,
    start: impl FnOnce() -> (u16, Box<dyn Fn(u16) -> String>),
    moments: &[&[&'static str]],
) {
    let run = |url: &str| {
        wide_job(Opaque::with_log()).start(config(connect(url)).max_pending(1)).unwrap().wait().unwrap();
    };
    if let Ok(url) = std::env::var(VICTIM) {
        return run(&url);
    }
    let (port, url_at) = start();
    let store = connect(&url_at(port));
    let assert_whole = || {
        let reader = Reader::open(store.clone(), "job").unwrap();
        let counts = reader.scan::<u64, u64>("counts").unwrap();
        let wide = reader.scan::<String, u64>("wide").unwrap();
        let times = counts.value.iter().map(|(_, count)| count).sum::<u64>() / 200;
        assert_eq!(wide.value.len() as u64, WIDE * times.min(1), "after batch {}", wide.txid);
        assert!(wide.value.iter().all(|(_, count)| *count == times), "after batch {}", wide.txid);
        times
    };
    let mut proxies = Vec::new();
    for words in moments {
        let proxy = Proxy::to(port);
        proxy.arm_after(words, Fault::Freeze);
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim.args(["--exact", test]).env(VICTIM, url_at(proxy.port));
        let mut victim = victim.stdout(Stdio::null()).spawn().unwrap();
        eventually("the moment has come", || proxy.has_struck() || victim.try_wait().unwrap().is_some());
        victim.kill().unwrap();
        assert_eq!(victim.wait().unwrap().code(), None, "the job ended before {words:?}");
        assert_whole();
        proxies.push(proxy);
    }
    run(&url_at(port));
    drop(proxies);
    assert_exact(&store);
    assert_eq!(assert_whole(), 5);
}

/// Each process writes its own lane, and the second start has another number of them.
pub fn several_processes_share_a_job(store: impl Store + Clone) {
    for (processes, numbers) in [(3, 500), (2, TOTAL)] {
        let addresses = Vec::from_iter((0..processes).map(|_| free_address()));
        let input = Input::of(numbers);
        let start = |process| {
            let config =
                config(store.clone()).cluster(&addresses, process).cluster_secret("only for this test");
            input.counting(Opaque::with_log()).start(config).unwrap()
        };
        let running = Vec::from_iter((0..processes).map(start));
        wait_until_counted(&store, numbers);
        running.into_iter().for_each(|process| process.shutdown().unwrap());
    }
    assert_eq!(store.open(&counts()).unwrap().lanes().unwrap().len(), 3);
    assert_exact(&store);
}

/// One tuple makes over 16 MiB of changes, and a key and a value that are too long. The next replaces them all.
pub fn a_huge_batch_commits_without_what_is_over_the_limits(
    config: Config,
    store: impl Store,
    max_key: usize,
) {
    const MAX_VALUE: usize = 7 << 20;
    // JSON adds two quotes.
    let text = |letter: char, bytes: usize| letter.to_string().repeat(bytes - 2);
    let entries = move |letter: char| {
        let mut entries = Vec::from_iter((0..3).map(|key| (key.to_string(), text(letter, MAX_VALUE))));
        entries.push((text('k', max_key), letter.to_string()));
        entries
    };
    let topology = Topology::new("job");
    let texts = topology
        .new_stream("letters", FixedBatchSpout::new(1, ['a', 'b']))
        .flat_map(move |letter| {
            let too_long =
                [(text('k', max_key + 1), String::new()), ("v".to_owned(), text('v', MAX_VALUE + 1))];
            entries(letter).into_iter().chain(too_long.into_iter().filter(move |_| letter == 'a'))
        })
        .group_by_key()
        .persistent_aggregate("texts", Opaque::with_log(), Latest);
    let rejected = CollectSink::new();
    texts.rejected_stream().map(|rejected| rejected.tuple.len()).sink("rejected", rejected.clone());
    topology.start(config.max_pending(1)).unwrap().wait().unwrap();

    let mut rejected = rejected.rows();
    rejected.sort_unstable();
    assert_eq!(rejected, [1, max_key - 1]);
    let mut stored = Reader::open(store, "job").unwrap().scan::<String, String>("texts").unwrap().value;
    stored.sort();
    assert!(stored == entries('b'));
}

/// A note holds a batch's undo record, and an entry of the log a sink's rows. `parts` counts what is saved for them.
pub fn notes_and_entries_of_the_log_have_any_size(store: &dyn Store, parts: impl Fn() -> usize) {
    let log = fenced(store, &MapSpec::log("job"));
    for (sequence, length) in (0..).zip([17 << 20, 1 << 20, 3]) {
        let bytes = Vec::from_iter((0..length).map(|at: usize| (at % 251) as u8));
        let mut changes = Changes::new();
        changes.push(b"outbox/a#1", Some(Record::new(0, &bytes)));
        log.write(&Write::new(1, 0, sequence, &[changes]).with_note(&bytes)).unwrap();
        let mut entries = Vec::new();
        log.scan(&Scan::all(), &mut |key, record| {
            entries.push((key.to_vec(), record.value.to_vec()));
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
        assert!(entries == [(b"outbox/a#1".to_vec(), bytes.clone())], "an entry of {length} bytes");
        assert!(log.lanes().unwrap() == [Lane::new(0, sequence + 1, bytes)], "a note of {length} bytes");
    }
    assert_eq!(parts(), 1, "only the entry's own row is left");
}

/// The key of the write that [`stop_halfway`] leaves as a journal.
pub const JOURNALED_KEY: &str = "\"journaled\"";

/// JSON that is too long for one part, or for one transaction.
fn long_value() -> String {
    format!("\"{}\"", "x".repeat(2 << 20))
}

fn long_note() -> Vec<u8> {
    (NOTE.to_owned() + &".".repeat(20_000)).into_bytes()
}

fn long_entry() -> Vec<u8> {
    vec![0xff; 600_000]
}

/// Calls `dump` when the store has the [stopped job](stopped), an entry of a log in two parts, and a write with a long
/// note that has committed and is not applied. That write freezes once it has sent `words`.
pub fn stop_halfway<S: Store>(
    folder: &Path,
    (port, store_at): (u16, impl Fn(u16) -> S),
    words: &[&'static str],
    dump: impl FnOnce(),
) {
    stopped::stop_halfway(folder, Config::new().store(store_at(port)));
    let store = store_at(port);
    let mut entry = Changes::new();
    entry.push(b"outbox/a#1", Some(Record::new(0, &long_entry())));
    fenced(&store, &MapSpec::log("long")).write(&Write::new(1, 0, 0, &[entry])).unwrap();
    put(&fenced(&store, &counts()), 0, &[(JOURNALED_KEY, "0"), ("1", "1")]).unwrap();

    let proxy = Proxy::to(port);
    let map = store_at(proxy.port).open(&counts()).unwrap();
    proxy.arm_after(words, Fault::Freeze);
    let frozen = std::thread::spawn(move || {
        map.write(&Write::new(1, 0, 1, &puts(&[(JOURNALED_KEY, &long_value())])).with_note(&long_note()))
    });
    proxy.wait_until_struck();
    dump();
    proxy.thaw();
    // It may have timed out meanwhile.
    drop(frozen.join().unwrap());
}

/// Goes on from all that [`stop_halfway`] left.
pub fn carry_on(folder: &Path, store: impl Store) {
    let log = store.open(&MapSpec::log("long")).unwrap();
    let mut entries = Vec::new();
    log.get(&[b"outbox/a#1"], &mut |_, record| {
        entries.push(record.value.to_vec());
        Ok(())
    })
    .unwrap();
    assert!(entries == [long_entry()], "the long entry differs");

    let map = store.open(&counts()).unwrap();
    assert_eq!(map.fence().unwrap(), Fence::new(1, 1));
    map.raise_fence(Fence::new(2, 2)).unwrap();
    assert!(map.lanes().unwrap() == [Lane::new(0, 2, long_note())], "the lane differs");
    map.write(&Write::new(2, 0, 2, &puts(&[("2", "2")]))).unwrap();
    assert!(get(&map, JOURNALED_KEY).unwrap() == Some(long_value()), "the journal was not applied");
    assert_eq!(["1", "2"].map(|key| get(&map, key).unwrap().unwrap()), ["1", "2"]);

    assert_eq!(stopped::finish(folder, Config::new().store(store)), stopped::uninterrupted());
}
