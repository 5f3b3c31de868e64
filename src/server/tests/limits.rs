use super::*;

const BRIEF: Duration = Duration::from_millis(50);

fn open_connections(serving: &Serving) -> usize {
    let page = get(serving.http, "/metrics").body;
    let sample = page.lines().find(|line| line.starts_with("leister_connections{")).unwrap();
    sample.rsplit(' ').next().unwrap().parse::<usize>().unwrap() - 1
}

#[test]
fn a_body_over_a_mebibyte_gets_413_even_while_it_is_being_sent() {
    let serving = serve(ServerConfig::new());
    let post = |bytes| Client::new(serving.http).post("/drpc/length", vec![b'a'; bytes]);
    assert_eq!(post(1 << 20).ok(), "1048576");
    for bytes in [(1 << 20) + 1, 16 << 20] {
        post(bytes).assert_failed(413, "FAILED_REQUEST", "1048576 bytes");
    }
    assert_eq!(Client::new(serving.http).begin_post("/drpc/length", 1 << 30).reply().status, 413);
}

#[test]
fn the_argument_limit_covers_urls_and_chunks() {
    let serving = serve(ServerConfig::new().max_argument_bytes(4));
    let chunked = |chunks: &str| {
        let head = "POST /drpc/echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
        Client::new(serving.http).send(head).send(chunks).reply()
    };
    assert_eq!(chunked("2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n").ok(), "abcd");
    assert_eq!(chunked("2\r\nab\r\n3\r\ncde\r\n").status, 413);
    assert_eq!(get(serving.http, "/drpc/echo/%61%62%63%64").ok(), "abcd");
    assert_eq!(get(serving.http, "/drpc/echo/abcde").status, 413);
    assert_eq!(get(serving.http, &format!("/drpc/echo/{}", "a".repeat(70_000))).status, 431);
}

#[test]
fn a_connection_past_the_limit_gets_503_until_another_closes() {
    let serving = serve(ServerConfig::new().max_connections(1));
    let mut first = Client::new(serving.http);
    first.get("/healthz").ok();
    let mut second = Client::new(serving.http);
    second.get("/drpc/echo").assert_failed(503, "SERVER_SHUTDOWN", "1 connections");
    assert_eq!(second.rest(), b"");
    assert!(first.get("/metrics").ok().contains("refused_total{topology=\"scripted\"} 1\n"));
    assert_eq!(
        ["/healthz", "/metrics", "/readyz"].map(|path| get(serving.http, path).status),
        [200, 200, 503]
    );
    drop(first);
    eventually("there is room", || get(serving.http, "/drpc/echo").status == 200);
}

#[test]
fn large_requests_are_held_to_a_number_and_small_ones_still_pass() {
    let serving = serve(ServerConfig::new());
    let large = vec![b'a'; 100_000];
    let mut held: Vec<_> = (0..64).map(|_| Client::new(serving.http)).collect();
    for client in &mut held {
        client.begin_post("/drpc/hold", large.len()).send(&large);
    }
    eventually("all are held", || serving.service.held.lock().len() == 64);
    let post = |body: &[u8]| Client::new(serving.http).post("/drpc/length", body);
    post(&large).assert_failed(503, "SERVER_SHUTDOWN", "large requests");
    assert_eq!(post(b"a").ok(), "1");
    serving.service.held.lock().pop();
    eventually("there is room", || post(&large).status == 200);
    serving.service.held.lock().clear();
}

#[test]
fn idle_and_trickling_clients_are_closed() {
    let serving = serve(ServerConfig::new().idle_timeout(BRIEF));
    assert_eq!(Client::new(serving.http).rest(), b"");
    assert_eq!(Client::new(serving.thrift).rest(), b"");
    assert_eq!(Client::new(serving.http).send("GET /healthz HTT").rest(), b"");
}

#[test]
fn a_slow_sender_is_cut_off_but_a_slow_query_is_not() {
    let serving = serve(ServerConfig::new().transfer_timeout(BRIEF));
    let mut waiting = Client::new(serving.http);
    waiting.begin_get("/drpc/hold");
    eventually("it is held", || serving.service.held.lock().len() == 1);
    let reply = Client::new(serving.http).begin_post("/drpc/echo", 10).send("abc").reply();
    reply.assert_failed(408, "FAILED_REQUEST", "50ms");
    assert_eq!(Client::new(serving.thrift).send(b"\0\0\0\x20\x80").rest(), b"");
    serving.service.held.lock().remove(0).keep(Ok(Answer { value: "late".into(), txid: 1 }));
    assert_eq!(waiting.reply().ok(), "late");
}

#[test]
fn a_client_that_does_not_read_is_dropped() {
    let serving = serve(ServerConfig::new().transfer_timeout(BRIEF).idle_timeout(Duration::MAX));
    let bytes = 32 << 20;
    let mut clients = [Client::new(serving.http), Client::new(serving.thrift)];
    clients[0].begin_get(&format!("/drpc/pad/{bytes}"));
    clients[1].send(thrift::call("pad", &bytes.to_string()));
    for client in &clients {
        client.0.get_ref().peek(&mut [0]).unwrap();
    }
    eventually("both are dropped", || open_connections(&serving) == 0);
    for client in &mut clients {
        assert!(client.rest().len() < bytes);
    }
}
