use std::path::Path;

use harness::sinks::Log;
use leister::Change::{Insert, Retract};
use leister::sink::{FileSink, Sink};
use serde::Serialize;

use super::texts;

#[derive(Serialize)]
struct Total {
    word: &'static str,
    count: u8,
}

/// Commits each row alone.
fn written<T: Serialize + 'static>(sink: impl Fn(&Path) -> FileSink<T>, rows: Vec<T>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut log = Log::new();
    let mut sink = sink(folder.path());
    log.recover(&mut sink).unwrap();
    rows.into_iter().for_each(|row| log.write(&mut sink, vec![row]).unwrap());
    sink.close(&Default::default()).unwrap();
    texts(folder.path()).concat()
}

#[test]
fn rows_carry_their_txid_and_operation() {
    let changes = || vec![Insert(Total { word: "a", count: 1 }), Retract(Total { word: "a", count: 1 })];
    assert_eq!(
        written(|it| FileSink::csv(it).with_txid().with_operation(), changes()),
        "_txid,_op,word,count\n1,insert,a,1\n2,retract,a,1\n"
    );
    assert_eq!(
        written(|it| FileSink::json_lines(it).with_operation(), changes()),
        "{\"_op\":\"insert\",\"word\":\"a\",\"count\":1}\n{\"_op\":\"retract\",\"word\":\"a\",\"count\":1}\n"
    );
    assert_eq!(written(|it| FileSink::csv(it).with_txid(), vec![("a", [1])]), "1,a,[1]\n");
    assert_eq!(written(|it| FileSink::json_lines(it).with_txid(), vec!["[a]"]), "[1,\"[a]\"]\n");
    assert_eq!(written(|it| FileSink::json_lines(it).with_txid(), vec![[0; 0]]), "[1]\n");
}
