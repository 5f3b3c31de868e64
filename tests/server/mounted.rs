//! The routes in a program's own server.

use harness::events::Events;
use hyper_util::rt::TokioIo;
use leister::server::{Routes, ServerConfig};
use serde_json::json;
use tokio::net::TcpListener;

use super::events::{expect, notes, set};
use super::*;

const TOKEN: &str = "Authorization: Bearer t\r\n";

fn check<F: Future<Output = ()>>(
    server: impl FnOnce(TcpListener, Routes) -> F + Send + 'static,
) -> SocketAddr {
    let (topology, pusher) = notes();
    topology.new_drpc_stream("shout").map(|text| text.to_uppercase()).reply();
    let running = topology.start(Config::new().workers(2).query_timeout(PATIENCE)).unwrap();
    let routes =
        Routes::new(running.client(), &ServerConfig::new().token("t").allow_events().allow_control());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind(ANY_PORT)).unwrap();
    let addr = listener.local_addr().unwrap();
    std::thread::spawn(move || runtime.block_on(server(listener, routes.unwrap())));

    let post = |path: &str, body: &str| {
        let head = format!("POST /a/b{path} HTTP/1.0\r\n{TOKEN}Content-Length: {}\r\n\r\n", body.len());
        String::from_utf8(Client::new(addr).send(head).send(body).rest()).unwrap()
    };
    let status = |path| Events::open(addr, path, "").err().unwrap().0;
    assert!(post("/drpc/shout", "tea").ends_with(r#"[["TEA"]]"#));
    assert_eq!(["/a/b/drpc/shout/tea", "/drpc/shout/tea", "/a/bc/healthz"].map(status), [401, 404, 404]);
    let page = Client::new(addr).send("GET /a/b/ HTTP/1.0\r\n\r\n").rest();
    assert!(String::from_utf8(page).unwrap().contains("dashboard/main.js"));

    let txid = set(&pusher, "a", "1");
    let mut events = Events::open(addr, "/a/b/events/notes", TOKEN).unwrap();
    expect(&mut events, "snapshot", txid, json!([{ "key": "a", "value": "1" }]));
    let txid = set(&pusher, "a", "2");
    expect(&mut events, "changes", txid, json!([{ "key": "a", "value": "2" }]));
    assert!(post("/control/pause", "").ends_with(&format!(r#"{{"txid":{txid}}}"#)));

    running.shutdown().unwrap();
    assert_eq!(events.next().unwrap().kind, "end");
    assert!(post("/drpc/shout", "tea").contains("SERVER_SHUTDOWN"));
    addr
}

#[test]
fn axum_nests_them_beside_its_own() {
    let addr = check(|listener, routes| async {
        let app = axum::Router::new().route("/own", axum::routing::get(async || "mine"));
        axum::serve(listener, app.nest_service("/a/b/", routes)).await.unwrap();
    });
    assert!(Client::new(addr).send("GET /own HTTP/1.0\r\n\r\n").rest().ends_with(b"mine"));
}

#[test]
fn hyper_serves_them_under_a_prefix() {
    let addr = check(|listener, routes| async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut builder = hyper::server::conn::http1::Builder::new();
            let routes = routes.clone().prefix("/a/b");
            tokio::spawn(builder.title_case_headers(true).serve_connection(TokioIo::new(stream), routes));
        }
    });
    let reply = get(addr, "/a/b");
    assert_eq!((reply.status, reply.header("Location")), (307, Some("./b/")));
}

#[test]
fn they_need_a_token_or_a_word_that_none_is_wanted() {
    let (topology, _pusher) = notes();
    let running = topology.start(Config::new().workers(1)).unwrap();
    let refusal = |config| Routes::new(running.client(), &config).unwrap_err().to_string();
    assert!(refusal(ServerConfig::new()).contains("allow_unauthenticated"));
    assert!(refusal(ServerConfig::new().allow_unauthenticated().allow_control()).contains("need a token"));
}
