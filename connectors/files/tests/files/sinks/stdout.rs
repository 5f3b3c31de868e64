use std::io::{BufRead, BufReader};
use std::process::Stdio;

use harness::sinks::{Log, assert_fails, child, child_argument};
use leister::ErrorKind;
use leister::sink::StdoutSink;

#[test]
fn prints_committed_rows_and_repeats_them_only_after_a_crash() {
    if child_argument().is_some() {
        let mut log = Log::new();
        let mut sink = StdoutSink::lines();
        log.recover(&mut sink).unwrap();
        log.stage(&mut sink, vec!["never"]).unwrap();
        log.recover(&mut sink).unwrap();
        log.write(&mut sink, vec!["row one", "row two"]).unwrap();
        log.recover(&mut sink).unwrap();
        log.commit(&mut sink, vec!["row three"]).unwrap();

        let mut restarted = StdoutSink::json_lines();
        log.recover(&mut restarted).unwrap();
        return log.write(&mut restarted, vec![("row\nfour", 4)]).unwrap();
    }
    let printed = String::from_utf8(child("").output().unwrap().stdout).unwrap();
    assert!(printed.contains("row one\nrow two\nrow three\n[\"row\\nfour\",4]\n"), "{printed}");
    assert_eq!((printed.matches("row one").count(), printed.contains("never")), (1, false));
}

#[test]
fn a_closed_pipe_is_an_error_and_not_a_panic() {
    if child_argument().is_some() {
        let mut log = Log::new();
        let mut sink = StdoutSink::lines();
        log.recover(&mut sink).unwrap();
        let printing = (0..).try_for_each(|_| log.write(&mut sink, vec!["a row"]));
        assert_fails(printing, ErrorKind::Stopped, &["closed"]);
        std::process::exit(42);
    }
    let mut printer = child("").stdout(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(printer.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "a row"));
    assert_eq!(printer.wait().unwrap().code(), Some(42));
}
