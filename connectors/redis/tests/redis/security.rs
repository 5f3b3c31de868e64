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
        "redis://127.0.0.1?sentinel_password=hunter2",
        "rediss://:hunter2@127.0.0.1?key_file=a",
        "redis://:hunter2@127.0.0.1?wait_for_replicas=all",
        "redis+sentinel://:hunter2@127.0.0.1",
        "redis+sentinel://:hunter2@127.0.0.1,/main",
        "redis+sentinel://:hunter2@127.0.0.1/main/x",
        "redis+sentinel://127.0.0.1/main?sentinel_password=a&hunter2",
        "redis+sentinel://127.0.0.1/main?sentinel_password=a#hunter2",
        "redis+sentinel://127.0.0.1/main?sentinel_password=a@hunter2",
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

#[test]
fn a_client_certificate_is_shown_by_builder_and_by_url() {
    let redis = Redis::with_tls_and("--tls-ca-cert-file ca.pem --tls-auth-clients yes --requirepass pw");
    // Of version 1, like the one that Redis's own script makes.
    redis.server.openssl("req -new -key other.key -subj /CN=app -out app.csr");
    redis.server.openssl("x509 -req -in app.csr -CA ca.pem -CAkey ca.key -days 2 -out app.pem");
    let file = |name| redis.server.path(name);
    let read = |name| std::fs::read(file(name)).unwrap();
    std::fs::write(file("both.pem"), [read("server.key"), read("server.pem")].concat()).unwrap();
    let store = |query: &str| {
        let url = format!("rediss://:pw@127.0.0.1:{}?ca_file=DIRca.pem{query}", redis.server.port);
        RedisStore::new(url.replace("DIR", file("").to_str().unwrap())).unwrap()
    };
    let with = |certificate, key| store("").client_certificate(file(certificate), file(key));

    put(&fenced(&with("app.pem", "other.key"), &counts()), 0, &[("1", "1")]).unwrap();
    for query in ["&cert_file=DIRapp.pem&key_file=DIRother.key", "&cert_file=DIRboth.pem"] {
        assert_holds(&store(query).open(&counts()).unwrap(), &[("1", "1")]);
    }
    // The server's refusal races with the client's first write.
    for _ in 0..20 {
        assert_fails(store("").open(&counts()), ErrorKind::Config, "client certificate");
        assert_fails(with("other.pem", "other.key").open(&counts()), ErrorKind::Config, "client certificate");
    }
    assert_fails(with("server.pem", "other.key").open(&counts()), ErrorKind::Config, "does not belong");
    assert_fails(with("server.pem", "ca.pem").open(&counts()), ErrorKind::Config, "private key");
    assert_fails(with("missing.pem", "other.key").open(&counts()), ErrorKind::Config, "missing.pem");
    let plain = redis.store().client_certificate(file("app.pem"), file("other.key"));
    assert_fails(plain.open(&counts()), ErrorKind::Config, "rediss://");
}
