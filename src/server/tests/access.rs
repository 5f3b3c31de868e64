use super::*;
use crate::server::access::Access;

const GUARDED: [&str; 5] =
    ["/drpc/echo/a", "/metrics", "/topology.mmd", "/dashboard/metrics.json", "/dashboard/topology.json"];

#[test]
fn a_token_guards_all_but_the_probes_and_the_dashboards_files() {
    let serving = serve(ServerConfig::new().token("s3cret"));
    let mut client = Client::new(serving.http);
    for path in GUARDED {
        let reply = client.get(path);
        reply.assert_failed(401, "401 Unauthorized", "Bearer");
        assert_eq!(reply.header("Www-Authenticate"), Some("Bearer"));
        for wrong in ["Bearer s3cre", "Bearer s3cret1", "Bearer S3CRET", "Bearer", "Basic s3cret", "s3cret"] {
            assert_eq!(client.get_with(path, &format!("Authorization: {wrong}")).status, 401, "{wrong}");
        }
        client.get_with(path, "Host: example.org\r\nAuthorization: bearer s3cret").ok();
    }
    for path in ["/healthz", "/", "/dashboard/main.js"] {
        assert!(!client.get(path).ok().contains("scripted"));
    }
    assert_eq!(client.post("/drpc/echo", "a").status, 401);
    assert_eq!(client.get("/dashboard/state.json?state=counts").status, 401);
}

#[test]
fn a_token_file_is_read_as_editors_save_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("token");
    let config = ServerConfig::new().token_file(&path);
    assert_refused(config.clone(), "cannot read the token file");
    for (text, saying) in [("\n", "is empty"), ("a\nb\n", "one word"), (&"a".repeat(5000), "over 4,096")] {
        std::fs::write(&path, text).unwrap();
        assert_refused(config.clone(), saying);
    }
    std::fs::write(&path, "\u{feff}s3cret \r\n").unwrap();
    let serving = serve(config);
    assert_eq!(Client::new(serving.http).get_with("/drpc/echo/a", "Authorization: Bearer s3cret").ok(), "a");
    assert_eq!(get(serving.http, "/drpc/echo/a").status, 401);
}

#[test]
fn without_a_token_foreign_hosts_and_pages_are_refused() {
    let serving = serve(ServerConfig::new().allow_host("Counts.example.org"));
    let ask = |headers: &str| Client::new(serving.http).get_with("/drpc/echo/a", headers);
    for own in ["localhost", "LOCALHOST:3774", "127.0.0.1:1", "[::1]:3774", "counts.example.org:443"] {
        assert_eq!(ask(&format!("Host: {own}")).ok(), "a");
    }
    for foreign in ["example.org", "localhost.example.org", "127.0.0.1.example.org", "192.0.2.1", ""] {
        ask(&format!("Host: {foreign}")).assert_failed(403, "403 Forbidden", "allow the host");
    }
    ask("Host: localhost\r\nSec-Fetch-Site: cross-site").assert_failed(403, "403 Forbidden", "other sites");
    assert_refused(ServerConfig::new().allow_host("http://example.org/"), "give a name");
}

#[test]
fn off_loopback_any_address_is_its_own_but_not_any_name() {
    let access = Access::new(&ServerConfig::new(), false).unwrap();
    let host = |name: &str| [(hyper::header::HOST, name.parse().unwrap())].into_iter().collect();
    assert!(access.check_host(&host("192.0.2.1:3774")).is_ok());
    assert!(access.check_host(&host("example.org:3774")).is_err());
}

#[test]
fn an_unguarded_port_off_loopback_needs_leave() {
    let config = ServerConfig::new;
    assert_refused(config().http("0.0.0.0:0"), "set a token");
    assert_refused(config().http("[::]:0"), "--allow-unauthenticated");
    assert_refused(config().thrift("0.0.0.0:0").token("s3cret"), "Thrift carries no token");
    // Limits are checked after addresses and before binding, so these get past the guard and open no port.
    for allowed in [config().token("s3cret"), config().thrift("0.0.0.0:0").allow_unauthenticated()] {
        assert_refused(allowed.http("0.0.0.0:0").max_connections(0), "max_connections is 0");
    }
}
