//! Passwords, privileges and TLS.

use leister::ErrorKind;
use leister::sink::PostgresSink;
use leister::store::{PostgresStore, RedisStore, Store};

use crate::support::*;

#[test]
fn a_wrong_password_is_a_config_error_that_does_not_show_it() {
    let redis = Redis::with_options("--requirepass p@ss");
    let postgres = Postgres::start();
    postgres.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'p@ss'");
    let stores = |password: &str| {
        let redis = RedisStore::new(redis.url().replace("//", &format!("//{password}@"))).unwrap();
        (redis, PostgresStore::new(postgres.url().replace("postgres@", &format!("app{password}@"))).unwrap())
    };
    for password in [":hunter2", ""] {
        let (redis, postgres) = stores(password);
        for store in [&redis as &dyn Store, &postgres] {
            let error = assert_fails(store.open(&counts()), ErrorKind::Config, "password");
            assert!(!format!("{error:?} {}", store.location()).contains("hunter2"));
        }
        let sink = PostgresSink::append(postgres.clone(), "rows");
        assert!(!format!("{redis:?} {postgres:?} {sink:?}").contains("hunter2"));
    }
    let (redis, postgres) = stores(":p%40ss");
    assert_holds(&fenced(&redis, &counts()), &[]);
    assert_holds(&fenced(&postgres, &counts()), &[]);
}

#[test]
fn a_server_that_quotes_the_password_back_is_not_quoted() {
    let redis = Redis::with_options("--rename-command AUTH HIDDEN");
    let store = RedisStore::new(redis.url().replace("//", "//:hunter2@")).unwrap();
    let error = assert_fails(store.open(&counts()), ErrorKind::Config, "");
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_malformed_url_is_refused_without_showing_the_password() {
    let tails =
        ["u:x@hunter2@127.0.0.1", "u:1/hunter2@127.0.0.1", "u:1#hunter2@127.0.0.1", "u:hunter2@127.0.0.1:x"];
    let mut errors = vec![
        PostgresStore::new("host=127.0.0.1 password=x hunter2=").unwrap_err(),
        PostgresStore::new("postgres://127.0.0.1/db?password=x&hunter2=y").unwrap_err(),
        PostgresStore::new("postgres://u:hunter2@/db").unwrap_err(),
        RedisStore::new("http://:hunter2@127.0.0.1").unwrap_err(),
    ];
    errors.extend(tails.map(|tail| RedisStore::new(format!("redis://{tail}")).unwrap_err()));
    errors.extend(tails.map(|tail| PostgresStore::new(format!("postgres://{tail}")).unwrap_err()));
    for error in errors {
        assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("hunter2"), "{error:?}");
    }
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
fn postgres_over_tls_follows_sslmode() {
    let postgres = Postgres::with_tls();
    let store = |query: &str| PostgresStore::new(format!("{}?{query}", postgres.url())).unwrap();
    let ca = postgres.server.path("ca.pem");
    let other = postgres.server.path("other.pem");
    let by_url = store(&format!("application_name=url&sslmode=verify-full&sslrootcert={}", ca.display()));
    let by_builder = store("application_name=builder&sslmode=disable").ca_file(&ca);
    let stores = [
        by_url,
        by_builder,
        store("application_name=default"),
        store("application_name=off&sslmode=disable"),
    ];
    stores.iter().for_each(|store| assert_holds(&store.open(&counts()).unwrap(), &[]));
    let sql = "SELECT DISTINCT application_name, ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
               WHERE application_name <> 'psql' ORDER BY 1";
    assert_eq!(postgres.sql(sql), "builder|t\ndefault|t\noff|f\nurl|t");

    assert_fails(store("sslmode=verify-full").open(&counts()), ErrorKind::Config, "certificate");
    assert_fails(store("").ca_file(other).open(&counts()), ErrorKind::Config, "certificate");
    assert_fails(
        store("").ca_file(postgres.server.path("ca.key")).open(&counts()),
        ErrorKind::Config,
        "ca.key",
    );

    let plain = Postgres::start();
    assert_fails(plain.store().ca_file(ca).open(&counts()), ErrorKind::Config, "does not support TLS");
}

#[test]
fn tls_installs_no_provider_and_uses_one_that_is_installed() {
    use rustls::crypto::{CryptoProvider, GetRandomFailed, SecureRandom};

    thread_local!(static USED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    #[derive(Debug)]
    struct Noting;
    impl SecureRandom for Noting {
        fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
            USED.set(true);
            getrandom::fill(bytes).map_err(|_| GetRandomFailed)
        }
    }

    let redis = Redis::with_tls();
    let postgres = Postgres::with_tls();
    let connect = || {
        let store = RedisStore::new(redis.url().replace("redis:", "rediss:")).unwrap();
        store.ca_file(redis.server.path("ca.pem")).open(&counts()).unwrap();
        postgres.store().ca_file(postgres.server.path("ca.pem")).open(&counts()).unwrap();
    };
    connect();
    // Asking rustls for its default installs one, or panics if two are linked. So nothing has asked.
    assert!(CryptoProvider::get_default().is_none());

    #[allow(deprecated)]
    let provider = CryptoProvider { secure_random: &Noting, ..rustls::crypto::ring::default_provider() };
    provider.install_default().unwrap();
    connect();
    assert!(USED.get());
}
