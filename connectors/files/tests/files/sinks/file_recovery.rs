use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::{FileSink, Sink};
use tempfile::TempDir;

use super::texts;

/// A sink that has published the rows 10 and 11, in a file that is still open.
fn started() -> (TempDir, Log, FileSink<u32>) {
    let folder = tempfile::tempdir().unwrap();
    let mut log = Log::new();
    let mut sink = FileSink::json_lines(folder.path());
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![10, 11]).unwrap();
    (folder, log, sink)
}

fn restart(log: &mut Log, folder: &TempDir) -> anyhow::Result<FileSink<u32>> {
    let mut sink = FileSink::json_lines(folder.path());
    log.recover(&mut sink).map(|()| sink)
}

fn cut_open_file(folder: &Path, len: u64) {
    let inside = |path: PathBuf| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let mut hidden = inside(folder.join(".out.leister")).flat_map(inside);
    let open = hidden.find(|path| path.extension().is_some_and(|extension| extension == "open")).unwrap();
    fs::File::options().write(true).open(open).unwrap().set_len(len).unwrap();
}

#[test]
fn a_commit_that_was_written_up_to_any_byte_shows_once() {
    for len in 6..=12 {
        let (folder, mut log, mut sink) = started();
        log.write(&mut sink, vec![12, 13]).unwrap();
        cut_open_file(folder.path(), len);
        restart(&mut log, &folder).unwrap();
        restart(&mut log, &folder).unwrap();
        assert_eq!(texts(folder.path()), ["10\n11\n12\n13\n"], "cut at {len}");
    }
}

#[test]
fn a_failed_attempt_leaves_nothing_even_if_its_replay_is_empty() {
    let (folder, mut log, mut sink) = started();
    for _ in 0..2 {
        log.stage(&mut sink, vec![12, 13]).unwrap();
        log.recover(&mut sink).unwrap();
    }
    log.write(&mut sink, vec![]).unwrap();
    log.write(&mut sink, vec![12, 13]).unwrap();
    sink.close(&Default::default()).unwrap();
    assert_eq!(texts(folder.path()), ["10\n11\n", "12\n13\n"]);
}

#[test]
fn a_file_that_a_reader_has_taken_away_does_not_come_back() {
    let (folder, mut log, mut sink) = started();
    sink.close(&Default::default()).unwrap();
    fs::remove_file(folder.path().join("out-00000000000000000001.jsonl")).unwrap();
    restart(&mut log, &folder).unwrap().close(&Default::default()).unwrap();
    assert_eq!(texts(folder.path()), [""; 0]);
}

#[test]
fn a_file_stays_open_while_a_commit_may_still_need_it() {
    let (folder, mut log, mut sink) = started();
    log.commit(&mut sink, vec![12]).unwrap();
    let mut sink = sink.roll_after(Duration::ZERO);
    sink.tick(&Default::default()).unwrap();
    sink.close(&Default::default()).unwrap();
    restart(&mut log, &folder).unwrap();
    assert_eq!(texts(folder.path()), ["10\n11\n12\n"]);
}

#[test]
fn an_older_run_can_neither_publish_nor_roll_nor_come_back() {
    let (folder, mut old_log, mut old) = started();
    let mut log = Log { epoch: 5, ..old_log.clone() };
    let mut new = restart(&mut log, &folder).unwrap();
    assert_fails(restart(&mut old_log.clone(), &folder), ErrorKind::Fenced, &["newer run"]);
    log.write(&mut new, vec![12]).unwrap();
    assert_fails(old_log.write(&mut old, vec![99]), ErrorKind::Fenced, &["newer run"]);

    let mut newest = restart(&mut log, &folder).unwrap();
    log.write(&mut newest, vec![13]).unwrap();
    assert_fails(new.close(&Default::default()), ErrorKind::Fenced, &["newer run"]);
    newest.close(&Default::default()).unwrap();
    assert_eq!(texts(folder.path()), ["10\n11\n", "12\n", "13\n"]);
}

#[test]
fn a_log_that_has_gone_back_or_is_another_is_refused() {
    let (folder, mut log, mut sink) = started();
    let mut backup = log.clone();
    log.write(&mut sink, vec![12]).unwrap();
    assert_fails(restart(&mut backup, &folder), ErrorKind::Mismatch, &["batch 2", "committed 1"]);
    assert_fails(
        restart(&mut Log { id: 8, ..Log::new() }, &folder),
        ErrorKind::Mismatch,
        &["another batch log"],
    );

    // The refusals have not disturbed the run.
    sink.close(&Default::default()).unwrap();
    fs::remove_dir_all(folder.path().join(".out.leister")).unwrap();
    assert_fails(restart(&mut Log::new(), &folder), ErrorKind::Mismatch, &["finds files"]);
    assert_eq!(texts(folder.path()), ["10\n11\n12\n"]);
}

#[test]
fn lost_rows_are_not_passed_over_in_silence() {
    let (folder, mut log, mut sink) = started();
    log.write(&mut sink, vec![12]).unwrap();
    cut_open_file(folder.path(), 3);
    assert_fails(restart(&mut log, &folder), ErrorKind::Corrupt, &["3 bytes", "byte 6"]);
    fs::remove_dir_all(folder.path().join(".out.leister")).unwrap();
    assert_fails(restart(&mut log, &folder), ErrorKind::Mismatch, &["lost its hidden folder"]);
}

#[test]
fn a_folder_that_another_log_never_wrote_to_is_taken() {
    let folder = tempfile::tempdir().unwrap();
    restart(&mut Log { id: 8, epoch: 9, ..Log::new() }, &folder).unwrap();
    let mut log = Log::new();
    let mut sink = restart(&mut log, &folder).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    sink.close(&Default::default()).unwrap();
    assert_eq!(texts(folder.path()), ["1\n"]);
}
