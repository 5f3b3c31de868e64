//! Finding the primary, and staying with it.

use std::net::TcpListener;
use std::time::Duration;

use leister::ErrorKind;
use leister::store::{Fence, RedisStore, Store};
use leister::testing::check_store;

use crate::support::*;
use crate::watched::{PATIENT, Sentinel, Watched, url_of};

#[test]
fn the_location_has_no_secret_and_ignores_the_order_of_the_sentinels() {
    let url = "rediss+sentinel://app:hunter2@b,[::1],a:5000/my%20main/3?sentinel_password=hunter2";
    let location = "redis+sentinel://::1:26379,a:5000,b:26379/my main/3 (prefix \"leister:\")";
    assert_eq!(RedisStore::new(url).unwrap().location(), location);
    let many = format!("redis+sentinel://{}/main", ["a"; 33].join(","));
    assert_fails(RedisStore::new(many), ErrorKind::Config, "1 to 32");
}

#[test]
fn a_store_behind_sentinels_conforms() {
    let watched = Watched::start(1, 1, PATIENT);
    check_store(|| anyhow::Ok(watched.store())).unwrap();
}

#[test]
fn sentinels_and_data_have_their_own_logins_over_tls() {
    let redis = Redis::with_tls_and(
        "--tls-ca-cert-file ca.pem --requirepass root \
         --user app on >data ~leister:* +@read +@write +@transaction +@connection -@dangerous +info",
    );
    let folder = redis.server.path("");
    let folder = folder.to_str().unwrap();
    let more = format!(
        "port 0\ntls-port PORT\ntls-replication yes\ntls-cert-file {folder}server.pem\n\
         tls-key-file {folder}server.key\ntls-ca-cert-file {folder}ca.pem\nsentinel auth-pass main root\n\
         user default off\nuser finder on >a+b&c +sentinel|master +sentinel|replicas\n{PATIENT}"
    );
    let sentinel = Sentinel::start(redis.server.port, 1, &more);
    let open = |login: &str, query: &str| {
        let files =
            format!("ca_file={folder}ca.pem&cert_file={folder}server.pem&key_file={folder}server.key");
        let url = format!("rediss+sentinel://{login}@127.0.0.1:{}/main/2?{files}{query}", sentinel.0.port);
        RedisStore::new(url).unwrap().open(&counts())
    };
    let finder = "&sentinel_user=finder&sentinel_password=a+b%26c";
    let map = open("app:data", finder).unwrap();
    map.raise_fence(Fence::new(1, 1)).unwrap();
    put(&map, 0, &[("1", "1")]).unwrap();
    assert_holds(&map, &[("1", "1")]);

    for (login, query, words) in [
        ("app:data", "", "sentinel_password"),
        ("app:data", "&sentinel_user=finder&sentinel_password=hunter2", "sentinel_password"),
        ("app:hunter2", finder, "user and password in the URL"),
    ] {
        let error = assert_fails(open(login, query), ErrorKind::Config, words);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn a_wrong_name_and_a_server_that_is_no_sentinel_are_named() {
    let watched = Watched::start(0, 1, PATIENT);
    let open = |url: String| RedisStore::new(url).unwrap().open(&counts());
    let misnamed = url_of(&watched.sentinels).replace("main", "other");
    assert_fails(open(misnamed), ErrorKind::Config, "no primary named \"other\"");
    let data = watched.servers[0].url().replace("redis:", "redis+sentinel:") + "/main";
    assert_fails(open(data), ErrorKind::Config, "not a sentinel");
}

#[test]
fn one_sentinel_is_enough_to_start_and_none_is_needed_to_go_on() {
    let mut watched = Watched::start(0, 2, PATIENT);
    watched.sentinels[0].0.kill();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = url_of(&watched.sentinels).replace("//", &format!("//{},", silent.local_addr().unwrap()));
    // Were the silent one waited for, this would take an hour.
    let map = fenced(&RedisStore::new(url).unwrap().timeout(Duration::from_secs(3600)), &counts());

    watched.sentinels[1].0.kill();
    put(&map, 0, &[("1", "1")]).unwrap();
    let store = watched.store();
    assert_fails(store.open(&counts()), ErrorKind::Unavailable, "no sentinel names the primary");
    watched.sentinels[0].resume();
    assert_holds(&store.open(&counts()).unwrap(), &[("1", "1")]);
}

#[test]
fn a_sentinel_that_missed_a_failover_is_overruled() {
    let (old, new) = (Redis::start(), Redis::start());
    put(&fenced(&new.store(), &counts()), 0, &[("1", "1")]).unwrap();
    let watch = |redis: &Redis, epoch| {
        Sentinel::start(redis.server.port, 1, &format!("sentinel config-epoch main {epoch}\n{PATIENT}"))
    };
    let sentinels = [watch(&old, 0), watch(&new, 1), watch(&old, 0)];
    let url = url_of(&sentinels);
    let finds_the_new =
        || get(&RedisStore::new(&url).unwrap().open(&counts()).unwrap(), "1").unwrap().is_some();
    // On a slow machine, an answer can come too late to count.
    eventually("the new primary is found many times in a row", || (0..20).all(|_| finds_the_new()));
}

#[test]
fn a_demoted_primary_that_keeps_its_clients_answers_no_writer_and_readers_move_on() {
    let mut watched = Watched::start(1, 1, PATIENT);
    let store = watched.store();
    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    let reader = store.open(&counts().read_only()).unwrap();
    watched.promote();
    watched.sentinels[0].0.kill();
    let port = watched.servers[1].server.port.to_string();
    watched.servers[0].cli(&["REPLICAOF", "127.0.0.1", &port]);
    assert_fails(get(&map, "1"), ErrorKind::Unavailable, "");

    watched.switch();
    let reopened = store.open(&counts()).unwrap();
    put(&reopened, 1, &[("1", "2")]).unwrap();
    assert_holds(&reader, &[("1", "2")]);
    // Its epoch and sequence are right, and may be another run's by now.
    assert_fails(put(&map, 2, &[("1", "3")]), ErrorKind::Unavailable, "no longer the primary");
    assert_fails(get(&map, "1"), ErrorKind::Unavailable, "no longer the primary");
}

#[test]
fn a_primary_that_restarts_from_an_older_snapshot_answers_no_open_map() {
    let mut watched = Watched::start(0, 1, PATIENT);
    let store = watched.store();
    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    watched.servers[0].cli(&["SAVE"]);
    put(&map, 1, &[("1", "2")]).unwrap();
    watched.servers[0].crash();
    watched.servers[0].resume();
    assert_fails(get(&map, "1"), ErrorKind::Unavailable, "no longer the primary");
    assert_holds(&store.open(&counts()).unwrap(), &[("1", "1")]);
}

#[test]
fn a_write_that_a_promoted_replica_lacks_is_not_acknowledged() {
    let watched = Watched::start(1, 1, PATIENT);
    let timeout = Duration::from_secs(4);
    let stores = [watched.store(), watched.servers[0].store().prefix("direct:").wait_for_replicas(1)];
    let maps = stores.map(|store| {
        let store = store.timeout(timeout);
        let mut epoch = 0;
        let mut map = None;
        eventually("the replica confirms a write in time", || {
            epoch += 1;
            map = store.open(&counts()).ok().filter(|map| map.raise_fence(Fence::new(epoch, 1)).is_ok());
            map.is_some()
        });
        map.unwrap()
    });
    watched.promote();
    for map in maps {
        assert_fails(map.raise_fence(Fence::new(1000, 1)), ErrorKind::Unavailable, "");
    }
}
