//! URLs, TLS and logins.

use crate::support::*;

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (url, words) in [
        ("mongodb://app:hunter2@127.0.0.1", "names no database"),
        ("mongodb://app:hunter2/x@127.0.0.1/shop", "%2F"),
        ("mongodb://app:hunter2?x@127.0.0.1/shop", "%3F"),
        ("mongodb://app:hunter2:x@127.0.0.1/shop", "password"),
        ("mongodb://app:hunter2@127.0.0.1/shop?tls=maybe", "tls"),
        ("mongodb://127.0.0.1/shop?authMechanismProperties=hunter2", "options"),
    ] {
        let error = assert_fails(MongoStore::new(url), ErrorKind::Config, words);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    let store = MongoStore::new("mongodb://app:hunter2@127.0.0.1:2,127.0.0.1:1/shop?appName=a@b").unwrap();
    assert_eq!(
        format!("{store:?}"),
        r#"MongoStore { location: "mongodb://127.0.0.1:1,127.0.0.1:2/shop", .. }"#
    );
}

#[test]
fn a_server_outside_a_replica_set_is_refused_with_the_remedy() {
    let mongo = Mongo::with_options("--wiredTigerCacheSizeGB 0.25");
    assert_fails(store(&mongo).open(&counts()), ErrorKind::Config, "--replSet");
}

#[test]
fn tls_and_a_user_who_may_only_read_and_write_are_enough() {
    let mongo = Mongo::secured();
    let roles = [doc! { "role": "readWrite", "db": "test" }];
    mongo.admin(doc! { "createUser": "app", "pwd": "hunter2@", "roles": roles.to_vec() });
    let url = mongo.url().replace("://", "://app:hunter2%40@") + "&authSource=admin&socketTimeoutMS=1000";
    let open = |url: String| MongoStore::new(url).unwrap().open(&counts());

    let store = MongoStore::new(&url).unwrap();
    let map = fenced(&store, &counts());
    put(&map, 0, &[("1", "1")]).unwrap();
    assert_holds(&map, &[("1", "1")]);
    store.delete(&counts()).unwrap();

    for (url, words) in [
        (url.replace("%40", ""), "check the user"),
        (mongo.url(), "requires authentication"),
        (url.replace("ca.pem", "missing.pem"), "tlsCAFile"),
        (url.replace("ca.pem", "other.pem") + "&serverSelectionTimeoutMS=10000", "certificate verify failed"),
    ] {
        let error = assert_fails(open(url), ErrorKind::Config, words);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}
