//! Passwords, privileges and TLS.

use leister::ErrorKind;
use leister::sink::PostgresSink;
use leister::store::{PostgresStore, Store};

use crate::support::*;

#[test]
fn a_wrong_password_is_a_config_error_that_does_not_show_it() {
    let postgres = Postgres::start();
    postgres.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'p@ss'");
    let with = |password: &str| {
        PostgresStore::new(postgres.url().replace("postgres@", &format!("app{password}@"))).unwrap()
    };
    for password in [":hunter2", ""] {
        let store = with(password);
        let error = assert_fails(store.open(&counts()), ErrorKind::Config, "password");
        assert!(!format!("{error:?} {store:?} {}", store.location()).contains("hunter2"));
        assert!(!format!("{:?}", PostgresSink::append(store, "rows")).contains("hunter2"));
    }
    assert_holds(&fenced(&with(":p%40ss"), &counts()), &[]);
}

#[test]
fn a_malformed_url_is_refused_without_showing_the_password() {
    let urls = [
        "host=127.0.0.1 password=x hunter2=",
        "postgres://127.0.0.1/db?password=x&hunter2=y",
        "postgres://u:hunter2@/db",
        "postgres://u:x@hunter2@127.0.0.1",
        "postgres://u:1/hunter2@127.0.0.1",
        "postgres://u:1#hunter2@127.0.0.1",
        "postgres://u:hunter2@127.0.0.1:x",
    ];
    for url in urls {
        let error = PostgresStore::new(url).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("hunter2"), "{error:?}");
    }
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
    let postgres = Postgres::with_tls();
    store_suite::tls::assert_installs_no_provider_and_uses_an_installed_one(|| {
        let store = postgres.store();
        store.ca_file(postgres.server.path("ca.pem")).open(&counts()).unwrap();
    });
}
