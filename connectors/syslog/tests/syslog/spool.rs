//! Replays, and spools that are torn, damaged, lost, old or in use.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::task::Waker;

use harness::eventually;
use leister::prelude::*;
use leister::spout::{Open, Positions, Spout};
use leister::store::MemoryStore;
use leister::testing::check_spout;
use leister::{Error, ErrorKind};
use leister_syslog::SocketSpout;
use tempfile::{TempDir, tempdir};

use crate::support::{Job, Log, connect, say, segments, send};

/// Its segments end at 1 KiB.
fn small(spool: &Path) -> SocketSpout<Text> {
    SocketSpout::lines(spool).tcp(0).acknowledge().max_spool_bytes(4096)
}

fn lines(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("line {number:02}")).collect()
}

/// Adds each line in a frame of its own, and commits none.
fn add(log: &Log, spout: SocketSpout<Text>, lines: &[String]) {
    let spout = log.open(spout).unwrap();
    let mut stream = connect(&spout.monitor());
    lines.iter().for_each(|line| say(&mut stream, line));
}

fn spool_of(count: usize) -> TempDir {
    let spool = tempdir().unwrap();
    add(&Log::default(), small(spool.path()), &lines(0..count));
    spool
}

fn copy(spool: &Path, to: PathBuf) -> PathBuf {
    fs::create_dir_all(&to).unwrap();
    for segment in segments(spool) {
        fs::copy(&segment, to.join(segment.file_name().unwrap())).unwrap();
    }
    to
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

#[test]
fn it_conforms() {
    let (spool, copies, made) = (tempdir().unwrap(), tempdir().unwrap(), Cell::new(0));
    let expected = Vec::from_iter((0..40).map(|number| format!("<13>Jul  1 02:00:00 host app: {number}")));
    add(&Log::default(), small(spool.path()), &expected[..20]);
    let spout = Log::default().open(small(spool.path())).unwrap();
    send(&spout.monitor(), expected[20..].join("\n"));
    drop(spout);
    assert!(segments(spool.path()).len() > 2);
    // A commit deletes its input, so each spout gets a copy.
    let fresh = || copy(spool.path(), copies.path().join(made.replace(made.get() + 1).to_string()));
    check_spout(|| small(&fresh()), |line| line.value.to_string(), expected).unwrap();

    let first = Job::start(SocketSpout::syslog(fresh()).bounded()).rows(40);
    let describe = |message| format!("{message:?}");
    check_spout(|| SocketSpout::syslog(fresh()).bounded(), describe, first.into_iter().map(describe))
        .unwrap();
}

#[test]
fn segments_go_once_they_have_committed_and_no_sooner() {
    let (spool, mut log) = (spool_of(40), Log::default());
    let all = segments(spool.path());
    let mut spout = log.open(small(spool.path())).unwrap();
    assert_eq!(log.commit(&mut spout, 5).unwrap().0, lines(0..5));
    assert_eq!(segments(spool.path()), all);
    assert_eq!(log.commit(&mut spout, 15).unwrap().0, lines(5..20));
    assert_eq!(segments(spool.path()), all[1..]);
    drop(spout);
    assert_eq!(log.drain(small(spool.path())).unwrap(), lines(20..40));
    let sizes = segments(spool.path()).into_iter().map(|path| path.metadata().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [0]);
}

#[test]
fn a_write_that_was_torn_anywhere_is_dropped() {
    let (spool, copies) = (spool_of(3), tempdir().unwrap());
    let whole = fs::read(&segments(spool.path())[0]).unwrap();
    let (start, seal) = (whole.len() / 3 * 2, whole.len() - 8);
    let short = (start..whole.len()).map(|end| (whole[..end].to_vec(), if end < seal { 2 } else { 3 }));
    // A power loss may also keep a later page and not an earlier one.
    let holed = (start..seal).step_by(5).map(|at| {
        let mut bytes = whole[..seal].to_vec();
        bytes[start - 8..=at].fill(0xaa);
        (bytes, 2)
    });
    for (case, (bytes, kept)) in short.step_by(3).chain(holed).enumerate() {
        let torn = copy(spool.path(), copies.path().join(case.to_string()));
        fs::write(&segments(&torn)[0], bytes).unwrap();
        add(&Log::default(), small(&torn), &lines([9]));
        assert_eq!(Log::default().drain(small(&torn)).unwrap(), lines((0..kept).chain([9])), "case {case}");
    }
}

#[test]
fn damage_to_what_was_synced_is_refused_or_skipped() {
    let (spool, copies) = (spool_of(20), tempdir().unwrap());
    // In an old segment, in the last one, and in the very last frame; in the text, and in the header's length.
    for (line, back) in [3, 17, 19].into_iter().flat_map(|line| [(line, 0), (line, 52)]) {
        let damaged = copy(spool.path(), copies.path().join(format!("{line}-{back}")));
        for segment in segments(&damaged) {
            let mut bytes = fs::read(&segment).unwrap();
            if let Some(at) = bytes.windows(7).position(|text| text == lines([line])[0].as_bytes()) {
                bytes[at - back] ^= 1;
                fs::write(segment, bytes).unwrap();
            }
        }
        assert_refused(Log::default().drain(small(&damaged)), ErrorKind::Corrupt, "is damaged, at byte");
        add(&Log::default(), small(&damaged).skip_lost_messages(), &lines([20]));
        let rest = Log::default().drain(small(&damaged).skip_lost_messages()).unwrap();
        assert_eq!(rest, lines((0..=20).filter(|&other| other != line)));
    }
}

#[test]
fn a_missing_segment_is_refused_or_skipped() {
    let spool = spool_of(40);
    fs::remove_file(&segments(spool.path())[1]).unwrap();
    assert_refused(Log::default().drain(small(spool.path())), ErrorKind::Input, "the messages 14 to 27");
    let rest = Log::default().drain(small(spool.path()).skip_lost_messages()).unwrap();
    assert_eq!(rest, lines((0..14).chain(28..40)));
}

#[test]
fn a_lost_spool_is_refused_though_nothing_had_come() {
    let (spool, mut log) = (tempdir().unwrap(), Log::default());
    assert_eq!(log.drain(small(spool.path())).unwrap(), lines([]));
    fs::remove_dir_all(spool.path()).unwrap();
    for _ in 0..2 {
        assert_refused(
            log.open(small(spool.path())),
            ErrorKind::Mismatch,
            "is not the one that this job has read",
        );
    }
}

#[test]
fn a_spool_that_returns_is_read_from_where_it_was_left() {
    let (first, second, mut log) = (spool_of(5), spool_of(2), Log::default());
    let mut spout = log.open(small(first.path())).unwrap();
    assert_eq!(log.commit(&mut spout, 3).unwrap().0, lines(0..3));
    drop(spout);
    assert_eq!(log.drain(small(second.path()).skip_lost_messages()).unwrap(), lines(0..2));
    assert_eq!(log.drain(small(first.path()).skip_lost_messages()).unwrap(), lines(3..5));
}

#[test]
fn a_spool_that_is_older_than_the_log_is_refused_or_hides_no_new_message() {
    let (spool, backup, mut log) = (spool_of(2), tempdir().unwrap(), Log::default());
    let old = copy(spool.path(), backup.path().into());
    add(&log, small(spool.path()), &lines(2..5));
    assert_eq!(log.drain(small(spool.path())).unwrap(), lines(0..5));
    assert_refused(log.open(small(&old)), ErrorKind::Mismatch, "is older than the batch log");
    add(&log, small(&old).skip_lost_messages(), &lines(10..15));
    assert_eq!(log.drain(small(&old)).unwrap(), lines(10..15));
}

#[test]
fn a_log_that_is_older_than_the_spool_is_refused_or_goes_on() {
    let (spool, mut log) = (spool_of(2), Log::default());
    log.drain(small(spool.path())).unwrap();
    let mut backup = log.clone();
    add(&log, small(spool.path()), &lines(2..5));
    log.drain(small(spool.path())).unwrap();
    add(&log, small(spool.path()), &lines(5..7));
    assert_refused(backup.open(small(spool.path())), ErrorKind::Input, "the messages 2 to 4");
    assert_eq!(backup.drain(small(spool.path()).skip_lost_messages()).unwrap(), lines(5..7));
}

#[test]
fn files_of_two_spools_are_refused() {
    let mixed = spool_of(1);
    copy(spool_of(1).path(), mixed.path().into());
    assert_refused(Log::default().open(small(mixed.path())), ErrorKind::Mismatch, "another spool");
}

/// It has the message 0.
fn stored_spool() -> TempDir {
    let spool = tempdir().unwrap();
    let hex = "d984c8031214bf20430000000000000000000000000000000100000000000000\
               6b00000000000000000000ffff7f000001b2d3812228cba20100001c6c696e65203030ae1853448f7709bc";
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    fs::write(spool.path().join("v1-83803f46d848e040-00000000000000000000.spool"), Vec::from_iter(bytes))
        .unwrap();
    spool
}

#[test]
fn stored_positions_are_read_and_written() {
    let (spool, other, mut log) = (stored_spool(), spool_of(0), Log::default());
    let at = |next| format!(r#"{{"spool":9475643189496438848,"next":{next}}}"#);
    log.positions.set_json("spool", Some(at(1)));
    add(&log, small(spool.path()), &lines(1..3));
    assert_eq!(log.drain(small(spool.path())).unwrap(), lines(1..3));
    assert_eq!(Vec::from_iter(log.positions.iter()), [("spool", Some(&*at(3)))]);
    log.drain(small(other.path()).skip_lost_messages()).unwrap();
    assert_eq!(log.positions.iter().nth(1), Some(("spool-83803f46d848e040", Some(&*at(3)))));
}

#[test]
fn the_stored_format_is_read() {
    let spool = stored_spool();
    let job = Job::start(SocketSpout::lines(spool.path()).bounded());
    let row = job.rows(1).remove(0);
    assert_eq!(
        format!("{} {} {} {}", row.number, row.value, row.sender, row.received),
        "0 line 00 127.0.0.1:54194 2026-12-31T08:12:14.849Z"
    );
}

#[test]
fn the_spool_moves_with_process_0() {
    let (spool, mut log) = (spool_of(3), Log::default());
    let (mut one, mut other) = (log.open(small(spool.path())).unwrap(), small(spool.path()));
    log.open_in(&mut other, 1).unwrap();
    assert_eq!(other.monitor().tcp_addr(), None);
    assert_eq!(log.commit(&mut one, 2).unwrap().0, lines(0..2));
    assert_refused(log.open_in(&mut other, 0), ErrorKind::Unavailable, "is in use");
    log.open_in(&mut one, 1).unwrap();
    log.open_in(&mut other, 0).unwrap();
    assert_eq!(one.monitor().tcp_addr(), None);
    assert_eq!(log.commit(&mut other, 9).unwrap().0, lines([2]));
}

#[test]
fn a_new_coordinator_begins_its_attempt_so_that_the_last_lets_the_spool_go() {
    let (spool, mut log) = (spool_of(3), Log::default());
    let (_last, mut next) = (log.open(small(spool.path())).unwrap(), small(spool.path()));
    let positions = Positions::new();
    let mut context = Open::new("sockets", "input", 0, &positions, Waker::noop());
    context.processes = 2;
    next.open(&context).unwrap();
    assert_refused(log.commit(&mut next, 1), ErrorKind::Unavailable, "is in use");
}

#[test]
fn a_standby_listens_only_once_it_has_taken_over() {
    let (spool, store) = (tempdir().unwrap(), MemoryStore::new());
    let config = || Config::new().store(store.clone());
    let active = Job::start_with(small(spool.path()), config()).unwrap();
    let standby = Job::start_with(small(spool.path()), config().standby(harness::PATIENCE)).unwrap();
    send(&active.monitor, "committed\n");
    active.rows(1);
    active.running.client().pause().wait().unwrap();
    assert_eq!(standby.monitor.tcp_addr(), None);
    active.running.shutdown().unwrap();
    eventually("the standby listens", || standby.monitor.tcp_addr().is_some());
    send(&standby.monitor, "new\n");
    assert_eq!(standby.values(1), ["new"]);
}
