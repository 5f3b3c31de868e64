//! What other programs see, and what they can break.

use crate::support::*;

#[test]
fn values_are_bson_that_can_be_queried_or_else_their_json() {
    let mongo = Mongo::start();
    let map = fenced(&store(&mongo), &counts());
    let deep = format!("{}{}", "[".repeat(126), "]".repeat(126));
    let entries = [
        (r#""cat""#, "5078"),
        (r#""$dog""#, r#"{"legs":4,"toys":["$ball"],"weight":7.5}"#),
        (r#"["a",1]"#, "18446744073709551615"),
        ("1", r#"{"$numberLong":"5"}"#),
        ("1.0", r#"{"a\u0000":1,"b.c":2}"#),
        ("2", &deep),
    ];
    put(&map, 0, &entries).unwrap();
    assert_holds(&map, &entries);
    let find = |filter| mongo.find("counts", filter);
    assert_eq!(
        find(doc! { "value": { "$gt": 5000 } }),
        [doc! { "_id": "cat", "value": 5078, "txid": 7_i64 }]
    );
    assert_eq!(find(doc! { "value.legs": 4 })[0].get_str("_id").unwrap(), "$dog");
    let wide = doc! { "_id": r#"json:["a",1]"#, "valueJson": "18446744073709551615", "txid": 7_i64 };
    assert_eq!(find(doc! { "_id": r#"json:["a",1]"# }), [wide]);
    assert!(map.disk_bytes().unwrap().is_some_and(|bytes| bytes > 0));
}

#[test]
fn a_collection_that_is_lost_foreign_or_unfit_is_refused() {
    let mongo = Mongo::start();
    let store = store(&mongo);
    mongo.run(doc! { "insert": "counts", "documents": [{ "theirs": true }] });
    assert_fails(store.open(&counts()), ErrorKind::Mismatch, "does not know of");
    store.delete(&counts()).unwrap();
    assert_eq!(mongo.count("counts", doc! {}), 1);

    mongo.run(doc! { "drop": "counts" });
    mongo.run(doc! { "create": "counts", "collation": { "locale": "en", "strength": 1 } });
    assert_fails(store.open(&counts()), ErrorKind::Config, "collation");

    mongo.run(doc! { "drop": "counts" });
    let map = fenced(&store, &counts());
    mongo.run(doc! { "createIndexes": "counts", "indexes": [{ "key": { "value": 1 }, "name": "one", "unique": true }] });
    assert_fails(put(&map, 0, &[("1", "1"), ("2", "1")]), ErrorKind::Input, "drop it");
    assert_holds(&map, &[]);
    put(&map, 0, &[("1", "1")]).unwrap();
    mongo.run(doc! { "drop": "counts" });
    assert_fails(store.open(&counts()), ErrorKind::Mismatch, "dropped or emptied");
}
