//! The store connects where `psql` does with the same URL, and encrypts where it does.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use leister::ErrorKind;
use leister::store::{PostgresStore, Store};

use crate::support::*;

const MODES: [&str; 4] = ["disable", "allow", "prefer", "require"];

/// Whether the store encrypts, or `None` if it cannot connect.
fn encrypts(postgres: &Postgres, url: &str) -> Option<bool> {
    let name = format!("probe{}", fastrand::u64(..));
    let store = PostgresStore::new(format!("{url}&application_name={name}")).unwrap();
    let _map = store.open(&counts().read_only()).inspect_err(|error| println!("{url}: {error}")).ok()?;
    let sql = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name";
    Some(postgres.sql(&format!("{sql} = '{name}'")) == "t")
}

#[track_caller]
fn like_psql(postgres: &Postgres, url: &str) -> Option<bool> {
    let outcome = postgres.psql_encrypts(url);
    assert_eq!(encrypts(postgres, url), outcome, "{url}");
    outcome
}

/// A URL that calls the server `host`, with no look-up of that name.
fn url(postgres: &Postgres, host: &str, query: &str) -> String {
    let query = query.replace("FOLDER", postgres.server.path("").to_str().unwrap());
    format!("postgres://postgres@{host}:{}/postgres?hostaddr=127.0.0.1&{query}", postgres.server.port)
}

fn verifies(postgres: &Postgres, host: &str, mode: &str, root: &str) -> bool {
    like_psql(postgres, &url(postgres, host, &format!("sslmode={mode}&sslrootcert=FOLDER{root}.crt")))
        .is_some()
}

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";

/// Makes `file.crt` and `file.key`. Without extensions, OpenSSL before 3.2 makes a version 1 certificate.
fn issue(postgres: &Postgres, file: &str, name: &str, issuer: &str, extensions: &str, days: u32) {
    let server = &postgres.server;
    server.openssl(&format!("req -new {NEW_KEY} -subj /CN={name} -keyout {file}.key -out {file}.csr"));
    fs::write(server.path("extensions"), extensions).unwrap();
    let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
    let signer = match issuer {
        _ if issuer == file => format!("-signkey {file}.key"),
        _ => format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial"),
    };
    server.openssl(&format!("x509 -req -in {file}.csr -days {days} {extensions} {signer} -out {file}.crt"));
}

/// Has the server present these certificates, its own first.
fn present(postgres: &mut Postgres, chain: &[&str], options: &str) {
    let read = |file| fs::read_to_string(postgres.server.path(&format!("{file}.crt"))).unwrap();
    fs::write(postgres.server.path("chain.pem"), chain.iter().map(read).collect::<String>()).unwrap();
    let files = format!("-c ssl_cert_file=../chain.pem -c ssl_key_file=../{}.key", chain[0]);
    postgres.restart_with(&format!("-c fsync=off -c ssl=on {files} {options}"));
}

#[test]
fn certificates_made_as_postgresqls_manual_shows_are_accepted() {
    let mut postgres = Postgres::start();
    postgres.server.openssl("req -new -x509 -nodes -text -subj /CN=db.test -out own.crt -keyout own.key");
    issue(&postgres, "root", "root", "root", AUTHORITY, 2);
    issue(&postgres, "impostor", "root", "impostor", AUTHORITY, 2);
    issue(&postgres, "middle", "middle", "root", AUTHORITY, 2);
    issue(&postgres, "direct", "db.test", "root", "", 2);
    issue(&postgres, "indirect", "db.test", "middle", "", 2);

    let setups: [(&[&str], _, _); 4] = [
        (&["own"], "own", ""),
        (&["direct"], "root", ""),
        (&["direct"], "root", "-c ssl_max_protocol_version=TLSv1.2"),
        (&["indirect", "middle"], "root", ""),
    ];
    for (chain, root, options) in setups {
        present(&mut postgres, chain, options);
        let outcomes =
            MODES.map(|mode| like_psql(&postgres, &url(&postgres, "db.test", &format!("sslmode={mode}"))));
        assert_eq!(outcomes, [false, false, true, true].map(Some));
        for mode in ["require", "verify-ca", "verify-full"] {
            assert!(verifies(&postgres, "db.test", mode, root));
            // `psql` checks the name only under `verify-full`.
            let query = format!("sslmode={mode}&sslrootcert=FOLDER{root}.crt");
            assert_eq!(encrypts(&postgres, &url(&postgres, "other.test", &query)), None, "{mode}");
            assert!(!verifies(&postgres, "db.test", mode, "impostor"));
        }
    }
}

#[test]
fn a_certificate_that_psql_refuses_is_refused() {
    let mut postgres = Postgres::start();
    issue(&postgres, "root", "root", "root", &format!("{AUTHORITY},pathlen:1"), 2);
    issue(&postgres, "expired", "db.test", "root", "", 0);
    issue(&postgres, "upper", "upper", "root", AUTHORITY, 2);
    let signers = [
        ("root", "", 2),
        ("root", "basicConstraints=CA:FALSE", 2),
        ("root", &format!("{AUTHORITY}\nkeyUsage=digitalSignature"), 2),
        ("root", &format!("{AUTHORITY}\nnameConstraints=permitted;DNS:other.test"), 2),
        ("root", AUTHORITY, 0),
        ("upper", AUTHORITY, 2),
    ];
    for (issuer, extensions, days) in signers {
        issue(&postgres, "signer", "signer", issuer, extensions, days);
        issue(&postgres, "leaf", "db.test", "signer", "", 2);
        present(&mut postgres, &["leaf", "signer", "upper"], "");
        assert!(!verifies(&postgres, "db.test", "verify-full", "root"), "{issuer} {extensions} {days}");
    }
    for extensions in ["extendedKeyUsage=clientAuth", "1.2.3.4=critical,ASN1:NULL"] {
        issue(&postgres, "leaf", "db.test", "root", extensions, 2);
        present(&mut postgres, &["leaf"], "");
        assert!(!verifies(&postgres, "db.test", "verify-ca", "root"), "{extensions}");
    }
    present(&mut postgres, &["expired"], "");
    assert!(!verifies(&postgres, "db.test", "verify-ca", "root"));
}

#[test]
fn a_server_must_hold_the_key_of_its_version_1_certificate() {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
    use rustls::sign::{CertifiedKey, SingleCertAndKey};
    use std::io::{Read, Write};

    let postgres = Postgres::start();
    issue(&postgres, "root", "root", "root", AUTHORITY, 2);
    issue(&postgres, "leaf", "127.0.0.1", "root", "", 2);
    #[allow(deprecated)]
    let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    for version in rustls::ALL_VERSIONS {
        let leaf = CertificateDer::from_pem_file(postgres.server.path("leaf.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(postgres.server.path("root.key")).unwrap();
        let wrong = CertifiedKey::new(vec![leaf], provider.key_provider.load_private_key(key).unwrap());
        let config = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(std::sync::Arc::new(SingleCertAndKey::from(wrong)));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = PostgresStore::new(postgres_url(listener.local_addr().unwrap().port())).unwrap();
        let server = std::thread::spawn(move || {
            let mut socket = listener.accept().unwrap().0;
            socket.read_exact(&mut [0; 8]).unwrap();
            socket.write_all(b"S").unwrap();
            rustls::ServerConnection::new(config.into()).unwrap().complete_io(&mut socket)
        });
        let opened = store.ca_file(postgres.server.path("root.crt")).open(&counts());
        assert_fails(opened, ErrorKind::Config, "BadSignature");
        server.join().unwrap().unwrap_err();
    }
}

#[test]
fn the_common_name_counts_only_without_an_alternative_name() {
    let mut postgres = Postgres::start();
    issue(&postgres, "root", "root", "root", AUTHORITY, 2);
    let hosts = ["db.test", "A.db.test", "a.b.db.test", "127.0.0.1"];
    let cases = [
        ("*.db.test", "", [false, true, false, false]),
        ("127.0.0.1", "", [false, false, false, true]),
        ("db.test", "subjectAltName=DNS:a.db.test", [false, true, false, false]),
        ("db.test", "subjectAltName=IP:127.0.0.1", [true, false, false, true]),
    ];
    for (name, extensions, expected) in cases {
        issue(&postgres, "leaf", name, "root", extensions, 2);
        present(&mut postgres, &["leaf"], "");
        assert_eq!(hosts.map(|host| verifies(&postgres, host, "verify-full", "root")), expected, "{name}");
    }
}

#[test]
fn allow_and_prefer_try_the_other_way_when_the_server_insists() {
    let mut postgres = Postgres::with_tls();
    let rules = [
        ("hostnossl", [Some(false), Some(false), Some(false), None]),
        ("hostssl", [None, Some(true), Some(true), Some(true)]),
    ];
    for (kind, expected) in rules {
        fs::write(postgres.server.path("data/pg_hba.conf"), format!("{kind} all all 127.0.0.1/32 trust"))
            .unwrap();
        postgres.crash();
        postgres.resume();
        let outcomes = MODES.map(|mode| like_psql(&postgres, &format!("{}?sslmode={mode}", postgres.url())));
        assert_eq!(outcomes, expected, "{kind}");
    }
}

#[test]
fn a_reader_cannot_delete() {
    let postgres = Postgres::start();
    let store = PostgresStore::new(postgres_url(postgres.server.port)).unwrap();
    assert_fails(store.delete(&counts().read_only()), ErrorKind::Config, "read-only");
}

#[test]
fn a_ca_file_never_falls_back_to_plain_text() {
    let postgres = Postgres::with_tls();
    for mode in ["", "sslmode=disable&", "sslmode=allow&", "sslmode=prefer&"] {
        let with = |host, file| url(&postgres, host, &format!("{mode}sslrootcert=FOLDER{file}"));
        assert_eq!(encrypts(&postgres, &with("127.0.0.1", "ca.pem")), Some(true));
        assert_eq!(encrypts(&postgres, &with("127.0.0.1", "other.pem")), None);
        assert_eq!(encrypts(&postgres, &with("db.test", "ca.pem")), None);
    }
}

#[test]
fn a_client_certificate_logs_in() {
    let mut postgres = Postgres::start();
    postgres.sql("CREATE ROLE app LOGIN");
    let rules = "host all postgres 127.0.0.1/32 trust\nhostssl all app 127.0.0.1/32 cert\n";
    fs::write(postgres.server.path("data/pg_hba.conf"), rules).unwrap();
    issue(&postgres, "root", "root", "root", AUTHORITY, 2);
    issue(&postgres, "app", "app", "root", "", 2);
    present(&mut postgres, &["root"], "-c ssl_ca_file=../root.crt");
    let with = |query| like_psql(&postgres, &url(&postgres, "db.test", query));
    assert_eq!(with("user=app&sslcert=FOLDERapp.crt&sslkey=FOLDERapp.key"), Some(true));
    assert_eq!(with("user=app"), None);
}

#[test]
fn every_way_of_naming_the_server_works() {
    let mut postgres = Postgres::with_tls();
    let port = postgres.server.port;
    let closed = harness::free_port();
    let folder = postgres.server.path("").display().to_string();
    let rules = "local all all trust\nhost all all 127.0.0.1/32 trust\n";
    fs::write(postgres.server.path("data/pg_hba.conf"), rules).unwrap();
    let tls = "-c ssl=on -c ssl_cert_file=../server.pem -c ssl_key_file=../server.key";
    postgres.restart_with(&format!("{tls} -c unix_socket_directories={folder}"));
    let tails = [
        (format!("/postgres?hostaddr=127.0.0.1&port={port}"), true),
        (format!("127.0.0.1/postgres?port={port}"), true),
        (format!("/postgres?host=127.0.0.1,127.0.0.1&port={closed},{port}"), true),
        (format!("127.0.0.1:{port}/postgres?ssl=true&gssencmode=disable&client_encoding=UTF8"), true),
        (format!("127.0.0.1:{port}/postgres?target_session_attrs=primary&keepalives_count=3"), true),
        (format!("/postgres?host={folder}&port={port}&sslmode=require"), false),
    ];
    for (tail, encrypted) in tails {
        assert_eq!(like_psql(&postgres, &format!("postgres://postgres@{tail}")), Some(encrypted), "{tail}");
    }
}

#[test]
fn a_silent_host_is_passed_over() {
    let postgres = Postgres::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("127.0.0.1:{}", silent.local_addr().unwrap().port());
    let url = postgres.url().replace('@', &format!("@{silent},"));
    assert_eq!(like_psql(&postgres, &format!("{url}?connect_timeout=2")), Some(false));

    let store = PostgresStore::new(&url).unwrap().timeout(Duration::from_secs(2));
    store.open(&counts().read_only()).unwrap();

    // The silent host may come back, so the other's refusal is not the last word.
    let store = PostgresStore::new(format!("{url}?connect_timeout=2&dbname=missing")).unwrap();
    let error = assert_fails(store.open(&counts()), ErrorKind::Unavailable, "\"missing\" does not exist");
    assert!(error.to_string().contains(&format!("{silent}: the server did not answer")), "{error}");
}
