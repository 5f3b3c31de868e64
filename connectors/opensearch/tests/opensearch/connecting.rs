//! URLs, nodes, logins and TLS.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use leister_core::tls;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::front::front;
use crate::support::*;

#[test]
fn a_login_goes_only_to_a_server_that_the_authority_vouches_for() {
    let files = harness::server::Server::new();
    files.make_certificates();
    let config = ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
    let chain = tls::read_certificates(&files.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(files.path("server.key")).unwrap();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let port = front(Some(config), |mut request| {
        request.path = request.path.strip_prefix("search/").unwrap().to_owned();
        match &*request.authorization {
            "Basic am9iOmh1bnRlcjI=" | "ApiKey aWQ6a2V5" => request.forward(),
            _ => (401, "Unauthorized".to_owned()),
        }
    });
    let trusting =
        |ca| numbers(&format!("https://127.0.0.1:{port}/search/"), "secured").ca_file(files.path(ca));
    let mut log = Log::new();
    let logins = [trusting("ca.pem").basic_auth("job", "hunter2"), trusting("ca.pem").api_key("aWQ6a2V5\n")];
    for (n, mut sink) in (0..).zip(logins) {
        sink.recover(&mut log).unwrap();
        log.write(&mut sink, vec![n]).unwrap();
    }
    assert_eq!(numbers_in(server(), "secured"), [0, 1]);

    let cases = [
        (trusting("ca.pem").api_key("s3cret"), "check the password"),
        (trusting("ca.pem").api_key("s3cret\nx: y"), "header"),
        (trusting("other.pem").api_key("s3cret"), "certificate"),
        (trusting("missing.pem"), "missing.pem"),
        (numbers(&format!("https://job:s3cret@127.0.0.1:{port}"), "secured"), "basic_auth"),
    ];
    for (mut sink, words) in cases {
        let message = assert_fails(sink.recover(&mut log), ErrorKind::Config, &[words]);
        assert!(!format!("{message} {sink:?}").contains("s3cret"), "{message}");
    }
}

#[test]
fn a_server_of_another_kind_is_refused() {
    for (status, words) in [(200, "not that of OpenSearch"), (404, "status 404: <html>")] {
        let port = front(None, move |_| (status, "<html>".to_owned()));
        assert_fails(numbers(&url(port), "other").recover(&mut Log::new()), ErrorKind::Config, &[words]);
    }
}

#[test]
fn a_start_waits_for_a_ledger_that_another_job_is_creating() {
    let is_first = AtomicBool::new(true);
    let starting = json!({ "error": { "type": "no_shard_available_action_exception" } });
    let port = front(None, move |request| match is_first.swap(false, SeqCst) {
        true => (503, starting.to_string()),
        false => request.forward(),
    });
    let (mut sink, mut log) = numbers(&url(port), "waiting").started();
    log.write(&mut sink, vec![1]).unwrap();
    assert_eq!(numbers_in(server(), "waiting"), [1]);
}

#[test]
fn the_next_node_is_asked_when_one_fails() {
    let is_down = Arc::new(AtomicBool::new(false));
    let seen = is_down.clone();
    let first =
        front(None, move |request| if seen.load(SeqCst) { (503, String::new()) } else { request.forward() });
    let second = Proxy::to(server().server.port);
    let urls = format!("{}, {}, {}", url(first), url(second.port), server().url());
    let (mut sink, mut log) = numbers(&urls, "nodes").started();
    is_down.store(true, SeqCst);
    log.write(&mut sink, vec![0]).unwrap();
    // The entry is written, and the next node finds that it has changed.
    second.arm("PUT", Fault::CutAfter);
    log.write(&mut sink, vec![1]).unwrap();
    assert!(second.has_struck());
    assert_eq!(numbers_in(server(), "nodes"), [0, 1]);
}
