//! A file sink behind a log that has been restored.

use std::fs;

use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::{CommitId, FileSink, Sink};

use super::{files, texts};

fn restored(backup: &Log, epoch: u64) -> Log {
    Log { epoch, restored: true, ..backup.clone() }
}

#[test]
fn a_later_commit_that_was_torn_at_any_byte_shows_only_whole_rows() {
    const LATER: &str = "\"b\nb\"\nc\n";
    for len in 0..=LATER.len() {
        let folder = tempfile::tempdir().unwrap();
        let (mut log, mut sink) = (Log::new(), FileSink::csv(folder.path()));
        log.recover(&mut sink).unwrap();
        log.write(&mut sink, vec!["a"]).unwrap();
        let mut backup = restored(&log, 100);
        log.write(&mut sink, vec!["b\nb", "c"]).unwrap();
        let open = folder.path().join(".out.leister/0000000000000007-1/out-00000000000000000001.csv.open");
        fs::File::options().write(true).open(open).unwrap().set_len(2 + len as u64).unwrap();

        let mut successor = FileSink::csv(folder.path());
        backup.recover(&mut successor).unwrap();
        backup.recover(&mut successor).unwrap();
        backup.write(&mut successor, vec!["b\nb", "c"]).unwrap();
        successor.close(&Default::default()).unwrap();
        let whole = [8, 6, 0].into_iter().find(|&end| end <= len).unwrap();
        assert_eq!(texts(folder.path()), [format!("a\n{}", &LATER[..whole]), LATER.into()], "cut at {len}");
        assert_fails(log.write(&mut sink, vec!["d"]), ErrorKind::Fenced, &[]);
    }
}

#[test]
fn numbers_rise_through_restarts_and_restores_even_if_the_files_are_taken_away() {
    let folder = tempfile::tempdir().unwrap();
    let run = |log: &mut Log| {
        let mut sink = FileSink::json_lines(folder.path());
        log.recover(&mut sink).unwrap();
        log.write(&mut sink, vec![0]).unwrap();
        sink.close(&Default::default()).unwrap();
        let (name, _) = files(folder.path()).remove(0);
        fs::remove_file(folder.path().join(&name)).unwrap();
        name[4..24].parse::<u64>().unwrap()
    };
    let mut log = Log::new();
    assert_eq!(run(&mut log), 1);
    let [mut once, mut twice] = [100, 200].map(|epoch| restored(&log, epoch));
    assert_eq!(
        [run(&mut log), run(&mut log), run(&mut once), run(&mut once), run(&mut twice)],
        [2, 3, 4, 5, 6]
    );
}

#[test]
fn a_lost_folder_is_started_anew_and_another_logs_is_refused() {
    let [lost, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (mut log, mut sink) = (Log::new(), FileSink::json_lines(lost.path()));
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    let mut foreign = Log { id: 8, ..restored(&log, 100) };
    assert_fails(foreign.recover(&mut sink), ErrorKind::Mismatch, &["another batch log"]);

    let (mut log, mut sink) = (restored(&log, 100), FileSink::json_lines(new.path()));
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![2]).unwrap();
    sink.close(&Default::default()).unwrap();
    assert_eq!(texts(new.path()), ["2\n"]);
}

#[test]
fn a_stored_shift_goes_on_being_added() {
    let folder = tempfile::tempdir().unwrap();
    let staging = |epoch| folder.path().join(format!(".out.leister/0000000000000007-{epoch}"));
    fs::create_dir_all(staging(1)).unwrap();
    fs::write(staging(1).join("published-57+9"), "").unwrap();
    let mut log = Log { epoch: 1, committed: CommitId::new(57, 1), ..Log::new() };
    let mut sink = FileSink::json_lines(folder.path());
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![1]).unwrap();
    assert!(staging(2).join("published-58+9").exists());
    sink.close(&Default::default()).unwrap();
    assert_eq!(files(folder.path()), [("out-00000000000000000067.jsonl".to_owned(), "1\n".to_owned())]);
}
