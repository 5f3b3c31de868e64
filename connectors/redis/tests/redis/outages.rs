//! A server that stops, freezes or hangs up.

use std::net::TcpListener;
use std::time::Duration;

use leister::ErrorKind;
use leister::store::{Cursor, Fence, RedisStore, Scan, Store};

use crate::support::*;

#[test]
fn a_tls_handshake_that_is_never_answered_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = RedisStore::new(format!("rediss://{}", silent.local_addr().unwrap())).unwrap();
    let store = store.timeout(Duration::from_millis(100));
    assert_fails(store.open(&counts()), ErrorKind::Unavailable, "did not answer");
}

#[test]
fn a_redis_write_cut_at_exec_is_whole_or_absent_and_never_applies_twice() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.server.port);
    let map = fenced(&proxy.store(), &counts());
    proxy.arm("EXEC", Fault::CutBefore);
    assert_fails(put(&map, 0, &[("1", "1")]), ErrorKind::Unavailable, "");
    assert_holds(&map, &[]);

    proxy.arm("EXEC", Fault::CutAfter);
    assert_fails(put(&map, 0, &[("1", "1")]), ErrorKind::Unavailable, "");
    assert_holds(&map, &[("1", "1")]);
    assert_fails(put(&map, 0, &[("1", "2")]), ErrorKind::Failed, "is at write 1");
}

#[test]
fn a_redis_write_that_wakes_after_a_new_fence_changes_nothing() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.server.port);
    let old = fenced(&proxy.store(), &counts());
    let new = redis.store().open(&counts()).unwrap();
    proxy.arm("EXEC", Fault::Freeze);
    let frozen = std::thread::spawn(move || put(&old, 0, &[("1", "1")]));
    proxy.wait_until_struck();
    new.raise_fence(Fence::new(2, 2)).unwrap();
    proxy.thaw();
    assert_fails(frozen.join().unwrap(), ErrorKind::Fenced, "taken over");
    assert_holds(&new, &[]);
}

#[test]
fn a_redis_that_restarts_empty_takes_no_write_of_the_running_job() {
    let mut redis = Redis::with_options("--appendonly no");
    let map = fenced(&redis.store(), &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    redis.crash();
    redis.resume();
    assert_fails(put(&map, 1, &[("1", "2")]), ErrorKind::Failed, "is at write 0 of epoch 0");
    assert_eq!(redis.cli(&["DBSIZE"]), "0");
}

#[test]
fn a_redis_that_restarts_between_two_pages_fails_the_scan() {
    let mut redis = Redis::start();
    let map = fenced(&redis.store(), &counts());
    let keys: Vec<_> = (0..2000).map(|key| key.to_string()).collect();
    put(&map, 0, &keys.iter().map(|key| (key.as_str(), "1")).collect::<Vec<_>>()).unwrap();
    let page = |cursor: &mut Cursor| map.scan_page(&Scan::all(), cursor, 10, &mut |_, _| Ok(()));
    let mut cursor = Cursor::default();
    page(&mut cursor).unwrap();
    redis.crash();
    redis.resume();
    assert_fails(page(&mut Cursor::at(cursor.position.clone())), ErrorKind::Failed, "restarted");
    assert_fails(page(&mut cursor), ErrorKind::Unavailable, "restarted");
}

#[test]
fn a_redis_that_refuses_only_at_exec_is_an_outage() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.server.port);
    let map = fenced(&proxy.store(), &counts());
    let conditions = [("maxmemory", "1", "OOM"), ("min-replicas-to-write", "1", "NOREPLICAS")];
    for (setting, value, words) in conditions {
        proxy.arm("*1\r\n$4\r\nEXEC", Fault::FreezeAtWord);
        std::thread::scope(|scope| {
            let write = scope.spawn(|| put(&map, 0, &[("1", "1")]));
            proxy.wait_until_struck();
            eventually("the changes are queued", || redis.cli(&["CLIENT", "LIST"]).contains(" multi=4 "));
            redis.cli(&["CONFIG", "SET", setting, value]);
            proxy.thaw();
            let error = assert_fails(write.join().unwrap(), ErrorKind::Unavailable, words);
            assert!(error.to_string().contains("Transaction discarded"), "{error}");
        });
        redis.cli(&["CONFIG", "SET", setting, "0"]);
    }
    put(&map, 0, &[("1", "1")]).unwrap();
}

#[test]
fn a_busy_redis_is_an_outage_on_any_database() {
    let redis = Redis::with_options("--lua-time-limit 1");
    let store = |database| RedisStore::new(format!("{}/{database}", redis.url())).unwrap();
    let mut script = std::net::TcpStream::connect(("127.0.0.1", redis.server.port)).unwrap();
    std::io::Write::write_all(&mut script, b"EVAL \"while true do end\" 0\r\n").unwrap();
    eventually("the server is busy", || redis.cli(&["PING"]).contains("BUSY"));
    for database in [0, 2] {
        assert_fails(store(database).open(&counts()), ErrorKind::Unavailable, "busy");
    }
    redis.cli(&["SCRIPT", "KILL"]);
    eventually("the script has ended", || redis.cli(&["PING"]) == "PONG");
    fenced(&store(2), &counts());
    assert_eq!(redis.cli(&["-n", "2", "DBSIZE"]), "1");
    assert_fails(store(99).open(&counts()), ErrorKind::Config, "out of range");
}
