use std::net::TcpListener;

use super::*;

#[test]
fn a_bad_address_or_a_port_in_use_is_a_clear_error() {
    let taken = TcpListener::bind(ANY_PORT).unwrap();
    let addr = taken.local_addr().unwrap().to_string();
    assert_refused(ServerConfig::new().http(&addr), &format!("HTTP on \"{addr}\": the port is in use"));
    assert_refused(ServerConfig::new().thrift(&addr), "Thrift on");
    for nonsense in ["", "3774", "127.0.0.1", "127.0.0.1:99999"] {
        assert_refused(ServerConfig::new().http(nonsense), "give HOST:PORT");
    }
}

#[test]
fn with_no_address_nothing_runs() {
    let listeners = Listeners::bind(&ServerConfig::new()).unwrap();
    assert_eq!((listeners.http_addr(), listeners.thrift_addr()), (None, None));
    let service = Arc::new(Scripted::default());
    let _server = listeners.serve(service.clone(), None).unwrap();
    assert_eq!(Arc::strong_count(&service), 1);
}

#[test]
fn stopping_closes_idle_connections_and_finishes_replies_under_way() {
    let Serving { http, thrift, service, server } = serve(ServerConfig::new());
    let mut idle = Client::new(http);
    let mut waiting = Client::new(http);
    let mut calling = Client::new(thrift);
    idle.get("/healthz").ok();
    waiting.begin_get("/drpc/hold");
    calling.send(thrift::call("hold", ""));
    eventually("both are held", || service.held.lock().len() == 2);
    let stopping = std::thread::spawn(move || drop(server));
    assert_eq!(idle.rest(), b"");
    for promise in service.held.lock().drain(..) {
        promise.keep(Ok(Answer { value: "done".into(), txid: 1 }));
    }
    assert_eq!(waiting.reply().ok(), "done");
    assert!(calling.rest().ends_with(b"done\0"));
    stopping.join().unwrap();
    assert_eq!(Arc::strong_count(&service), 1);
}

#[test]
fn a_reply_that_never_comes_does_not_hold_up_a_stop() {
    let Serving { http, service, server, .. } = serve(ServerConfig::new());
    let mut waiting = Client::new(http);
    waiting.begin_get("/drpc/hold");
    eventually("it is held", || service.held.lock().len() == 1);
    drop(server);
    assert_eq!(waiting.rest(), b"");
}

#[tokio::test]
async fn it_starts_and_stops_inside_another_runtime() {
    let serving = serve(ServerConfig::new());
    assert_eq!(get(serving.http, "/drpc/echo/a").ok(), "a");
}
