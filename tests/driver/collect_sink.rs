use harness::sinks::{Log, assert_fails};
use leister::ErrorKind;
use leister::sink::CollectSink;

#[test]
fn recovery_shows_the_committed_rows_once_and_drops_the_rest() {
    let mut log = Log::new();
    let mut sink = CollectSink::new();
    log.recover(&mut sink).unwrap();
    log.commit(&mut sink, vec![1, 2]).unwrap();
    assert!(sink.rows().is_empty());
    log.recover(&mut sink).unwrap();
    log.stage(&mut sink, vec![99]).unwrap();
    log.recover(&mut sink).unwrap();
    log.write(&mut sink, vec![]).unwrap();
    log.write(&mut sink, vec![3]).unwrap();
    assert_eq!(sink.rows(), [1, 2, 3]);
}

#[test]
fn older_runs_and_other_logs_are_refused() {
    let mut old = Log::new();
    let mut sink = CollectSink::new();
    old.recover(&mut sink).unwrap();
    old.write(&mut sink, vec![1]).unwrap();
    old.clone().recover(&mut sink.clone()).unwrap();
    assert_fails(old.write(&mut sink, vec![2]), ErrorKind::Fenced, &["newer run"]);
    assert_fails(Log { id: 8, ..old }.recover(&mut sink), ErrorKind::Mismatch, &["use a new one"]);
    assert_eq!(sink.rows(), [1]);
}
