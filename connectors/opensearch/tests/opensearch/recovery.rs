//! Replays, older runs, and logs that do not belong to the index.

use std::thread;

use crate::support::*;

#[test]
fn a_commit_shows_once_wherever_publishing_was_cut() {
    let proxy = Proxy::to(server().server.port);
    let small = |sink: OpenSearchSink| sink.bulk_bytes(1).bulks_in_flight(1);
    let (mut appends, mut log) = small(numbers(&url(proxy.port), "cut-rows")).started();
    let (mut changes, mut other) = small(counts(&url(proxy.port), "cut-counts")).changes().started();
    let moments: [&[&str]; 4] = [&["PUT"], &["_bulk"], &["_bulk", "_bulk"], &["_bulk", "PUT"]];
    let cuts = moments.iter().flat_map(|words| [(words, Fault::CutBefore), (words, Fault::CutAfter)]);
    for (n, (words, fault)) in (1..).zip(cuts) {
        log.commit(&mut appends, vec![2 * n, 2 * n + 1]).unwrap();
        proxy.arm_after(words, fault);
        assert_fails(appends.publish(&log), ErrorKind::Unavailable, &["cut-rows"]);
        appends.recover(&mut log).unwrap();
        assert_eq!(numbers_in(server(), "cut-rows"), Vec::from_iter(2..2 * n + 2));

        other.commit(&mut changes, vec![Retract((n - 1, 0)), Insert((n, 0)), Insert((99, n))]).unwrap();
        proxy.arm_after(words, fault);
        assert_fails(changes.publish(&other), ErrorKind::Unavailable, &["cut-counts"]);
        changes.recover(&mut other).unwrap();
        assert_eq!(counts_in("cut-counts"), format!("{n}=0 99={n}"));
    }
    // What has been published is not sent again.
    send("DELETE", "cut-counts/_doc/99");
    changes.recover(&mut other).unwrap();
    assert_eq!(counts_in("cut-counts"), "8=0");
}

/// The older run freezes at `word` while it publishes. A newer one updates `a`, deletes `b` and brings `c` back.
fn outrun(index: &str, word: &'static str, gc_deletes: &str) -> String {
    put(index, json!({ "settings": { "gc_deletes": gc_deletes } }));
    let proxy = Proxy::to(server().server.port);
    let (mut older, mut log) = counts(&url(proxy.port), index).changes().started();
    log.commit(&mut older, vec![Insert(("a", 1)), Insert(("b", 1)), Retract(("c", 1))]).unwrap();
    proxy.arm(word, Fault::Freeze);
    let stale = log.clone();
    let frozen = thread::spawn(move || older.publish(&stale));
    proxy.wait_until_struck();

    let mut newer = counts(&server().url(), index).changes();
    newer.recover(&mut log).unwrap();
    assert_eq!(counts_in(index), "a=1 b=1");
    let changes: Vec<Change<Count>> =
        vec![Retract(("a", 1)), Insert(("a", 2)), Retract(("b", 1)), Insert(("c", 2))];
    log.write(&mut newer, changes).unwrap();
    assert_eq!(counts_in(index), "a=2 c=2");
    proxy.thaw();
    assert_fails(frozen.join().unwrap(), ErrorKind::Fenced, &["taken over"]);
    counts_in(index)
}

#[test]
fn a_frozen_run_changes_nothing_though_its_request_arrives_late() {
    assert_eq!(outrun("late", "_bulk", "1h"), "a=2 c=2");
}

#[test]
fn a_run_that_froze_before_its_request_changes_nothing_though_deletes_are_forgotten() {
    assert_eq!(outrun("forgotten-commit", "PUT", "0ms"), "a=2 c=2");
    assert_eq!(outrun("forgotten-check", "GET", "0ms"), "a=2 c=2");
}

#[test]
fn another_log_is_refused_until_the_index_is_accepted_and_then_loses_no_row() {
    let (mut sink, mut log) = counts(&server().url(), "reset").started();
    for n in 1..=3 {
        log.write(&mut sink, vec![("a", n)]).unwrap();
    }
    let (mut fresh, mut other) = (counts(&server().url(), "reset"), Log { id: 8, ..Log::new() });
    let message = assert_fails(fresh.recover(&mut other), ErrorKind::Mismatch, &["another batch log"]);
    send("DELETE", message.split_once("`DELETE /").unwrap().1.split_once('`').unwrap().0);
    assert_fails(log.write(&mut sink, vec![("a", 4)]), ErrorKind::Mismatch, &["has been deleted"]);
    fresh.recover(&mut other).unwrap();
    other.write(&mut fresh, vec![("a", 0)]).unwrap();
    assert_eq!(counts_in("reset"), "a=0");
}

#[test]
fn a_deleted_index_stops_its_log_and_frees_the_name_for_another() {
    let (mut sink, mut log) = numbers(&server().url(), "deleted").started();
    log.write(&mut sink, Vec::<u64>::new()).unwrap();
    sink.recover(&mut log).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    send("DELETE", "deleted");
    assert_fails(sink.recover(&mut log), ErrorKind::Mismatch, &["deleted, with the rows"]);
    let mut other = Log { id: 8, ..Log::new() };
    sink.recover(&mut other).unwrap();
    other.write(&mut sink, vec![2]).unwrap();
    assert_eq!(numbers_in(server(), "deleted"), [2]);
}

#[test]
fn a_log_from_a_backup_is_refused_unless_rows_may_repeat() {
    let proxy = Proxy::to(server().server.port);
    let (mut sink, mut log) = numbers(&url(proxy.port), "restored").started();
    log.write(&mut sink, vec![1]).unwrap();
    let mut backup = log.clone();
    // The commit after the backup shows, but is not recorded as whole.
    proxy.arm("_bulk", Fault::CutAfter);
    log.write(&mut sink, vec![2]).unwrap_err();
    assert_fails(sink.recover(&mut backup), ErrorKind::Mismatch, &["published txid 2", "committed 1"]);
    backup.restored = true;
    sink.recover(&mut backup).unwrap();
    backup.write(&mut sink, vec![3]).unwrap();
    assert_eq!(numbers_in(server(), "restored"), [1, 2, 3]);
}

#[test]
fn a_ledger_that_is_behind_or_newer_is_refused() {
    let (mut sink, mut log) = numbers(&server().url(), "behind").ledger_index("own-ledger").started();
    let path = "own-ledger/_doc/behind:test:out";
    let mut entry = send("GET", path)["_source"].take();
    for n in 1..=2 {
        log.write(&mut sink, vec![n]).unwrap();
    }
    put(path, entry.clone());
    assert_fails(sink.recover(&mut log), ErrorKind::Mismatch, &["published txid 0", "committed 2"]);
    entry["format"] = json!(2);
    put(path, entry);
    assert_fails(sink.recover(&mut log), ErrorKind::Mismatch, &["upgrade Leister"]);
    log.outbox.pop();
    assert_fails(sink.recover(&mut log), ErrorKind::Corrupt, &["outbox"]);
}
