//! Servers that stop, freeze or hang up.

use std::net::TcpListener;
use std::time::Duration;

use leister::ErrorKind;
use leister::store::{Fence, MapSpec, PostgresStore, RedisStore, Store, Write};

use crate::support::*;

#[test]
fn a_stopped_server_is_an_outage_and_the_same_map_works_once_it_is_back() {
    let mut redis = Redis::start();
    let mut postgres = Postgres::start();
    let maps = [fenced(&redis.store(), &counts()), fenced(&postgres.store(), &counts())];
    maps.iter().for_each(|map| put(map, 0, &[("1", "1")]).unwrap());
    redis.crash();
    postgres.crash();
    for map in &maps {
        assert_fails(put(map, 1, &[("2", "2")]), ErrorKind::Unavailable, "refused");
        assert_fails(get(map, "1"), ErrorKind::Unavailable, "127.0.0.1");
    }
    redis.resume();
    postgres.resume();
    for map in &maps {
        put(map, 1, &[("2", "2")]).unwrap();
        assert_holds(map, &[("1", "1"), ("2", "2")]);
    }
}

#[test]
fn a_connection_that_died_while_idle_costs_no_error() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    let maps = [fenced(&redis.store(), &counts()), fenced(&postgres.store(), &counts())];
    assert_eq!(redis.cli(&["CLIENT", "KILL", "TYPE", "normal"]), "1");
    let sql =
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'leister'";
    assert_eq!(postgres.sql(sql), "t");
    for map in &maps {
        put(map, 0, &[("1", "1")]).unwrap();
    }
}

#[test]
fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    let timeout = Duration::from_millis(100);
    let redis = |scheme| RedisStore::new(format!("{scheme}://127.0.0.1:{port}")).unwrap().timeout(timeout);
    let postgres = PostgresStore::new(postgres_url(port)).unwrap().timeout(timeout);
    for store in [&redis("redis") as &dyn Store, &redis("rediss"), &postgres] {
        assert_fails(store.open(&counts()), ErrorKind::Unavailable, "did not answer");
    }
}

#[test]
fn a_server_that_freezes_in_mid_write_times_out() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    fenced(&redis.store(), &counts());
    fenced(&postgres.store(), &counts());
    let to_redis = Proxy::to(redis.server.port);
    let to_postgres = Proxy::to(postgres.server.port);
    let timeout = Duration::from_millis(500);
    let stores = [&to_redis.redis().timeout(timeout) as &dyn Store, &to_postgres.postgres().timeout(timeout)];
    for (store, proxy) in stores.into_iter().zip([&to_redis, &to_postgres]) {
        proxy.arm("a frozen key", Fault::Freeze);
        // On a slow machine an earlier step can time out first.
        eventually("the write has frozen", || {
            let write = store.open(&counts()).and_then(|map| put(&map, 0, &[("\"a frozen key\"", "1")]));
            assert_fails(write, ErrorKind::Unavailable, "");
            proxy.has_struck()
        });
    }
}

#[test]
fn a_transaction_cut_at_commit_is_whole_or_absent_and_never_applies_twice() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    let store = proxy.postgres();
    let specs = [MapSpec::log("job"), counts()];
    let maps = [fenced(&store, &specs[0]), fenced(&store, &specs[1])];
    let changes = puts(&[("1", "1")]);
    let commit = || store.transact(&specs.each_ref().map(|spec| (spec, Write::new(1, 0, 0, &changes))));

    proxy.arm("COMMIT\0", Fault::CutBefore);
    assert_fails(commit(), ErrorKind::Unavailable, "");
    maps.iter().for_each(|map| assert_holds(map, &[]));

    proxy.arm("COMMIT\0", Fault::CutAfter);
    assert_fails(commit(), ErrorKind::Unavailable, "");
    maps.iter().for_each(|map| assert_holds(map, &[("1", "1")]));
    assert_fails(commit(), ErrorKind::Failed, "is at write 1");
}

#[test]
fn a_redis_write_cut_at_exec_is_whole_or_absent_and_never_applies_twice() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.server.port);
    let map = fenced(&proxy.redis(), &counts());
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
    let old = fenced(&proxy.redis(), &counts());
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
fn synchronous_commit_is_raised_from_off_and_never_lowered() {
    let postgres = Postgres::start();
    fenced(&postgres.store(), &counts());
    postgres.sql("ALTER TABLE counts ADD setting text DEFAULT current_setting('synchronous_commit')");
    for (sequence, setting) in (0..).zip(["off", "remote_apply"]) {
        postgres.sql(&format!("ALTER DATABASE postgres SET synchronous_commit = {setting}"));
        put(&postgres.store().open(&counts()).unwrap(), sequence, &[(&sequence.to_string(), "1")]).unwrap();
    }
    assert_eq!(postgres.sql("SELECT setting FROM counts ORDER BY key"), "on\nremote_apply");
}

#[test]
fn a_redis_that_refuses_only_at_exec_is_an_outage() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.server.port);
    let map = fenced(&proxy.redis(), &counts());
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

#[test]
fn a_fatal_error_is_known_in_any_language() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    // A server translates the field `S`, and not the field `V`.
    proxy.replace("SFATAL\0", "SFEJL!\0");
    let map = fenced(&proxy.postgres(), &counts());
    proxy.arm("unnest", Fault::Freeze);
    let read = std::thread::spawn(move || get(&map, "1"));
    proxy.wait_until_struck();
    postgres.sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'leister'",
    );
    proxy.thaw();
    assert_eq!(read.join().unwrap().unwrap(), None);
}
