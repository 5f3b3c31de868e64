//! URLs, TLS and logins.

use crate::support::*;

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (url, words) in [
        ("cassandra://app:hunter2@127.0.0.1", "needs a keyspace"),
        ("cassandra://app:hunter2@127.0.0.1/a\"b", "needs a keyspace"),
        ("cassandra://app:hunter2/x@127.0.0.1/shop", "%2F"),
        ("cassandra://app:hunter2/shop", "port"),
        ("cassandra://hunter2@127.0.0.1/shop", "no password"),
        ("cassandra://::1/shop", "brackets"),
        ("cassandra://127.0.0.1/shop?password=hunter2", "an option other than"),
        ("cassandra://127.0.0.1/shop?tls=false&ca_file=a", "tls=false"),
    ] {
        let error = assert_fails(CassandraStore::new(url), ErrorKind::Config, words);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    let store = CassandraStore::new("cassandra://app:hunter2@[::1],127.0.0.1:1/shop").unwrap();
    assert_eq!(
        format!("{store:?}"),
        r#"CassandraStore { location: "cassandra://127.0.0.1:1,[::1]:9042/shop", .. }"#
    );
}

#[test]
fn tls_and_logins_work_and_their_failures_name_the_cause() {
    let keyspace = Keyspace::new();
    let plain = keyspace.url();
    let file = |name| keyspace.path(name).display().to_string();
    let by_address = format!("{plain}?ca_file={}", file("ca.pem"));
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let identity = format!("&cert_file={}&key_file={}", file("server.pem"), file("server.key"));
    let url = format!("{by_name}{identity}&datacenter=datacenter1").replace(":cassandra@", ":c%61ssandra@");
    let map = fenced(&CassandraStore::new(url).unwrap(), &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    assert_holds(&map, &[("1", "1")]);

    for (url, words) in [
        (by_address, "not valid for name"),
        (by_name.replace("ca.pem", "other.pem"), "check the host name and ca_file"),
        (format!("{plain}?tls=true"), "check the host name and ca_file"),
        (format!("{by_name}&cert_file={}", file("server.pem")), "private key"),
        (plain.replace(":cassandra@", ":hunter2@"), "incorrect"),
        (plain.replace("cassandra:cassandra@", ""), "wants a user"),
        (format!("{plain}?datacenter=moon"), "datacenter1"),
        (format!("{plain}_missing"), "CREATE KEYSPACE"),
    ] {
        let error = assert_fails(CassandraStore::new(url).unwrap().open(&counts()), ErrorKind::Config, words);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}
