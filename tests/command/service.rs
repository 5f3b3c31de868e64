//! The `service` example.

use std::io::Write;
use std::net::TcpStream;

use harness::programs::{Folder, Run, eventually};

fn send(url: &str, method: &str, key: &str) -> TcpStream {
    let mut connection = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    write!(connection, "{method} /visits/home HTTP/1.0\r\nIdempotency-Key: {key}\r\n\r\n").unwrap();
    connection
}

/// The reply's status and body.
fn ask(url: &str, method: &str, key: &str) -> String {
    let reply = std::io::read_to_string(send(url, method, key)).unwrap();
    format!("{} {}", &reply[9..12], reply.lines().last().unwrap())
}

#[test]
fn a_post_reads_its_own_write() {
    let folder = Folder::new();
    let mut service = folder.example("service", "").start();
    let url = service.url();
    assert_eq!(ask(&url, "GET", ""), "200 0");
    for visit in 1..=20 {
        assert_eq!(ask(&url, "POST", &format!("key-{visit}")), format!("200 {visit}"));
    }
    assert!(ask(&url, "POST", "").starts_with("400 send an Idempotency-Key"));
}

#[test]
fn a_request_that_committed_unacknowledged_counts_once_when_it_is_sent_again() {
    let folder = Folder::new();
    let mut service = folder.example("service", "--data-dir data").start();
    let url = service.url();
    let never_read = send(&url, "POST", "first");
    eventually("200 1", || ask(&url, "GET", ""));
    drop((service, never_read));

    let mut service = folder.example("service", "--data-dir data").start();
    let url = service.url();
    assert_eq!(ask(&url, "GET", ""), "200 1");
    assert_eq!(ask(&url, "POST", "first"), "200 1");
    assert_eq!(ask(&url, "POST", "second"), "200 2");
}
