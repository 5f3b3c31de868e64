//! Passwords, privileges and TLS.

use leister::ErrorKind;
use leister::store::{RedisStore, Store};

use crate::support::*;

#[test]
fn a_wrong_password_is_a_config_error_that_does_not_show_it() {
    let redis = Redis::with_options("--requirepass p@ss");
    let with =
        |password: &str| RedisStore::new(redis.url().replace("//", &format!("//{password}@"))).unwrap();
    for password in [":hunter2", ""] {
        let store = with(password);
        let error = assert_fails(store.open(&counts()), ErrorKind::Config, "password");
        assert!(!format!("{error:?} {store:?} {}", store.location()).contains("hunter2"));
    }
    assert_holds(&fenced(&with(":p%40ss"), &counts()), &[]);
}

#[test]
fn a_malformed_url_is_refused_without_showing_the_password() {
    let urls = [
        "http://:hunter2@127.0.0.1",
        "redis://u:x@hunter2@127.0.0.1",
        "redis://u:1/hunter2@127.0.0.1",
        "redis://u:1#hunter2@127.0.0.1",
        "redis://u:hunter2@127.0.0.1:x",
    ];
    for url in urls {
        let error = RedisStore::new(url).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("hunter2"), "{error:?}");
    }
}

#[test]
fn a_server_that_quotes_the_password_back_is_not_quoted() {
    let redis = Redis::with_options("--rename-command AUTH HIDDEN");
    let store = RedisStore::new(redis.url().replace("//", "//:hunter2@")).unwrap();
    let error = assert_fails(store.open(&counts()), ErrorKind::Config, "");
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_redis_user_needs_only_the_documented_commands() {
    let redis = Redis::start();
    let rules = "on >pw ~leister:* +@read +@write +@transaction +@connection -@dangerous +info";
    let allow = |rules: &str| {
        redis.cli(&["ACL", "SETUSER", "app"].into_iter().chain(rules.split(' ')).collect::<Vec<_>>())
    };
    allow(rules);
    let store = RedisStore::new(redis.url().replace("//", "//app:pw@")).unwrap();
    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    for command in ["sadd", "multi"] {
        allow(&format!("{rules} -{command}"));
        assert_fails(put(&map, 1, &[("1", "2")]), ErrorKind::Config, command);
        assert_holds(&map, &[("1", "1")]);
    }
}

#[test]
fn redis_over_tls_trusts_only_the_given_authority() {
    let redis = Redis::with_tls();
    let store = || RedisStore::new(redis.url().replace("redis:", "rediss:")).unwrap();
    let map = fenced(&store().ca_file(redis.server.path("ca.pem")), &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    assert_holds(&map, &[("1", "1")]);

    let with = |file| store().ca_file(redis.server.path(file)).open(&counts());
    assert_fails(store().open(&counts()), ErrorKind::Config, "certificate");
    assert_fails(with("other.pem"), ErrorKind::Config, "certificate");
    assert_fails(with("missing.pem"), ErrorKind::Config, "missing.pem");
    assert_fails(
        redis.store().ca_file(redis.server.path("ca.pem")).open(&counts()),
        ErrorKind::Config,
        "rediss://",
    );
}

#[test]
fn tls_installs_no_provider_and_uses_one_that_is_installed() {
    let redis = Redis::with_tls();
    store_suite::tls::assert_installs_no_provider_and_uses_an_installed_one(|| {
        let store = RedisStore::new(redis.url().replace("redis:", "rediss:")).unwrap();
        store.ca_file(redis.server.path("ca.pem")).open(&counts()).unwrap();
    });
}
