use std::fs;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::{FileSink, Sink};

use super::{files, texts};

#[test]
fn many_commits_share_a_file_that_shows_when_it_is_full() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = Log::new();
    let mut sink = FileSink::json_lines(folder.path()).roll_at_bytes(9);
    log.recover(&mut sink).unwrap();
    for row in 10..14 {
        log.write(&mut sink, vec![row]).unwrap();
        log.write(&mut sink, vec![]).unwrap();
    }
    assert_eq!(texts(folder.path()), ["10\n11\n12\n"]);
    sink.close(&Default::default()).unwrap();
    let names: Vec<_> = files(folder.path()).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["out-00000000000000000001.jsonl", "out-00000000000000000007.jsonl"]);
}

#[test]
fn a_quiet_sink_shows_its_file_in_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = Log::new();
    let mut sink = FileSink::json_lines(folder.path()).roll_after(Duration::from_millis(200));
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec!["a"]).unwrap();
    assert!(sink.wants_ticks());
    eventually("the file shows", || {
        sink.tick(&Default::default()).unwrap();
        texts(folder.path()) == ["\"a\"\n"]
    });
}

#[test]
fn empty_commits_touch_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = Log::new();
    let mut sink = FileSink::<u8>::json_lines(folder.path().join("out"));
    log.recover(&mut sink).unwrap();
    fs::remove_dir_all(folder.path().join("out")).unwrap();
    log.write(&mut sink, vec![]).unwrap();
    assert!(log.outbox.is_empty() && files(folder.path()).is_empty());
    assert_fails(log.write(&mut sink, vec![1]), ErrorKind::Mismatch, &["moved or changed"]);
}

#[test]
fn sinks_share_a_folder_and_no_name_leaves_it() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "a-1", "../a"] {
        let mut log = Log { name, ..Log::new() };
        let mut sink = FileSink::json_lines(folder.path());
        log.recover(&mut sink).unwrap();
        log.write(&mut sink, vec![name]).unwrap();
        sink.close(&Default::default()).unwrap();
    }
    assert_eq!(texts(folder.path()), ["\"../a\"\n", "\"a\"\n", "\"a-1\"\n"]);
}

#[test]
fn a_path_that_is_not_a_folder_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let result = Log::new().recover(&mut FileSink::<u8>::json_lines(file.path()));
    assert_fails(result, ErrorKind::Config, &[file.path().to_str().unwrap()]);
}
