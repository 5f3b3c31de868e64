//! SIGINT and SIGTERM.

use std::io::Write;

use rustix::process::Signal;

use harness::programs::{Folder, Run, eventually};

#[test]
fn a_server_stops_cleanly() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::new();
        folder.append("a.txt", "tea\n");
        let mut server =
            folder.leister("wordcount a.txt --data-dir data --serve --http 127.0.0.1:0 --thrift off").start();
        let query = format!("query words tea --url {}", server.url());
        eventually("[[1]]\n", || folder.leister(&query).ok());
        folder.leister("inspect data").refused("in use");

        server.signal(signal);
        let outcome = server.finish();
        assert_eq!((outcome.code, &*outcome.stdout), (Some(0), ""), "{outcome:?}");
        assert!(folder.leister("inspect data").ok().contains("\"stopped_cleanly\": true"));
    }
}

#[test]
fn an_interrupted_bounded_run_prints_no_table_and_keeps_what_committed() {
    let folder = Folder::new();
    let mut run = folder.leister("wordcount --data-dir data").start();
    run.child.stdin.as_mut().unwrap().write_all(b"tea tea\n\xff\n").unwrap();
    assert!(run.note().starts_with("stdin:2: "));

    run.signal(Signal::INT);
    let outcome = run.finish();
    assert_eq!((outcome.code, &*outcome.stdout), (Some(130), ""), "{outcome:?}");
    assert_eq!(folder.leister("wordcount --data-dir data").ok(), "tea\t2\n");
}
