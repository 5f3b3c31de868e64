use super::*;

#[test]
fn storms_three_routes_answer_on_one_connection() {
    let serving = serve(ServerConfig::new());
    let mut client = Client::new(serving.http);
    assert_eq!(client.get("/drpc/ech%6F/a%20b%2Fc+%C3%A9?ignored").ok(), "a b/c+é");
    assert_eq!(client.post("/drpc/echo", "a%20b\né").ok(), "a%20b\né");
    let reply = client.get("/drpc/echo");
    assert_eq!((reply.ok(), reply.header("Leister-Txid")), ("", Some("7")));
}

#[test]
fn a_reply_cannot_be_taken_for_a_page() {
    let serving = serve(ServerConfig::new());
    for path in ["/drpc/echo/%3Cscript%3E", "/drpc/%3Cscript%3E"] {
        let reply = get(serving.http, path);
        assert_eq!(reply.header("Content-Type"), Some("application/json"));
        assert_eq!(reply.header("X-Content-Type-Options"), Some("nosniff"));
    }
    let page = get(serving.http, "/");
    assert!(page.header("Content-Security-Policy").unwrap().starts_with("default-src 'none'"));
}

#[test]
fn failures_have_storms_codes_and_bodies() {
    let serving = serve(ServerConfig::new());
    let mut client = Client::new(serving.http);
    for (function, status, error, summary) in [
        ("failed", 400, "FAILED_REQUEST", "Request failed"),
        ("missing", 404, "FAILED_REQUEST", "Request failed"),
        ("corrupt", 500, "INTERNAL_ERROR", "Internal Error"),
        ("overloaded", 503, "SERVER_SHUTDOWN", "Server Overloaded"),
        ("stopped", 503, "SERVER_SHUTDOWN", "Server Shutting Down"),
        ("timeout", 504, "SERVER_TIMEOUT", "Timed Out"),
    ] {
        let reply = client.get(&format!("/drpc/{function}"));
        reply.assert_failed(status, error, &format!("{summary}: {function} said no"));
        let header = if status == 503 { ("Retry-After", "1") } else { ("Leister-Txid", "9") };
        assert_eq!(reply.header(header.0), Some(header.1));
    }
}

#[test]
fn malformed_requests_say_what_is_wrong() {
    let serving = serve(ServerConfig::new());
    let client = || Client::new(serving.http);
    client().get("/drpc/echo/%FF").assert_failed(400, "FAILED_REQUEST", "not UTF-8");
    client().post("/drpc/echo", b"\xff").assert_failed(400, "FAILED_REQUEST", "not UTF-8");
    client().post("/drpc/echo/a", "b").assert_failed(405, "405 Method Not Allowed", "GET");
    client().get("/echo").assert_failed(404, "404 Not Found", "/drpc/FUNCTION");
    assert_eq!(client().send("nonsense\r\n\r\n").reply().status, 400);
}

#[test]
fn the_probes_follow_the_status() {
    let serving = serve(ServerConfig::new());
    for (status, health, readiness) in [
        (Status::Starting, 200, 503),
        (Status::Running, 200, 200),
        (Status::Paused, 200, 200),
        (Status::Finished, 200, 200),
        (Status::Failing, 200, 503),
        (Status::Stopped, 503, 503),
    ] {
        *serving.service.status.lock() = status;
        let healthy = get(serving.http, "/healthz");
        let ready = get(serving.http, "/readyz");
        assert_eq!((healthy.status, ready.status), (health, readiness), "{status:?}");
        assert_eq!(ready.body, serde_json::to_value(status).unwrap());
    }
}
