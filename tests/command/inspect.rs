//! `leister inspect`.

use std::collections::BTreeMap;

use leister::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use harness::programs::{Folder, Run};

#[test]
fn it_shows_the_log_the_entries_and_a_key_and_changes_nothing() {
    let folder = Folder::new();
    folder.append("a.txt", "tea 7 tea\n\"tea\"\n");
    folder.leister("wordcount a.txt --data-dir data").ok();
    let stored = || std::fs::read(folder.path("data/leister.db")).unwrap();
    let before = stored();

    let log: serde_json::Value = serde_json::from_str(&folder.leister("inspect data").ok()).unwrap();
    assert_eq!(log["topology"], "wordcount");
    let bytes = log["states"]["counts"]["disk_bytes"].as_u64().filter(|bytes| (12..200).contains(bytes));
    let counts = json!({ "kind": "opaque", "keys": 3, "location": null, "disk_bytes": bytes.unwrap() });
    assert_eq!(log["states"], json!({ "counts": counts }));
    assert!(log["txid"].as_u64() > Some(0) && log["spouts"]["files"].to_string().contains("a.txt"), "{log}");

    let entries =
        [r#"{"key":"7","value":1}"#, r#"{"key":"\"tea\"","value":1}"#, r#"{"key":"tea","value":2}"#];
    assert_eq!(folder.leister("inspect data counts").ok().lines().collect::<Vec<_>>(), entries);
    for (key, value) in [("tea", "2\n"), ("7", "1\n"), ("\"tea\"", "1\n")] {
        assert_eq!(folder.leister(&format!("inspect data counts {key}")).ok(), value);
    }
    folder.leister("inspect data counts cola").refused("no key cola");
    folder.leister("inspect data cuonts").refused("[\"counts\"]");
    folder.leister("inspect absent").refused("absent");
    assert!(stored() == before && !folder.path("absent").exists());
}

#[test]
fn it_shows_keys_and_values_of_any_type() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Account {
        region: String,
        id: u128,
    }

    let folder = Folder::new();
    let topology = Topology::new("bank");
    let account = Account { region: "far \" north".to_owned(), id: 1 << 100 };
    let value = (-(1_i128 << 90) - 1, BTreeMap::from([((1, 2), 0.1_f32)]), f64::NAN, None::<bool>);
    let rows = topology.new_stream("rows", FixedBatchSpout::new(1, [(account, value)])).group_by_key();
    let _ = rows
        .persistent_each::<_, ()>("accounts", Opaque::with_log(), |_, slot, value, _| drop(slot.set(value)));
    topology.start(Config::new().data_dir(folder.path("data"))).unwrap().wait().unwrap();

    let key = r#"{"region":"far \" north","id":1267650600228229401496703205376}"#;
    let value = r#"[-1237940039285380274899124225,{"[1,2]":0.1},"NaN",null]"#;
    assert_eq!(
        folder.leister("inspect data accounts").ok(),
        format!("{{\"key\":{key},\"value\":{value}}}\n")
    );
    assert_eq!(
        folder.leister("inspect data accounts").arg(key.replace(':', ": ")).ok(),
        format!("{value}\n")
    );
}

#[test]
fn it_tells_a_large_unsigned_number_from_a_negative_one() {
    let folder = Folder::new();
    let topology = Topology::new("wide");
    let rows = topology.new_stream("rows", FixedBatchSpout::new(1, [(u128::MAX, -1_i128)]));
    let _ = rows.clone().group_by_key().persistent_aggregate("debts", Opaque::with_log(), Sum);
    let _ =
        rows.map(|(id, debt)| (debt, id)).group_by_key().persistent_aggregate("ids", Opaque::with_log(), Sum);
    topology.start(Config::new().data_dir(folder.path("data"))).unwrap().wait().unwrap();

    let large = u128::MAX;
    assert_eq!(folder.leister("inspect data debts").ok(), format!("{{\"key\":{large},\"value\":-1}}\n"));
    assert_eq!(folder.leister("inspect data ids -1").ok(), format!("{large}\n"));
    assert_eq!(folder.leister(&format!("inspect data debts {large}")).ok(), "-1\n");
}

#[test]
fn it_shows_a_watermark_and_the_partition_that_holds_it() {
    let folder = Folder::new();
    for (name, year) in [("in/old.log", 2020), ("in/new.log", 2026)] {
        folder
            .append(name, format!("192.0.2.1 - - [01/Mar/{year}:09:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n"));
    }
    let mut job = folder.example("daily_sessions", "in --data-dir data --serve --http 127.0.0.1:0").start();
    let address = job.url()["http://".len()..].parse().unwrap();
    harness::eventually("both lines are committed", || {
        harness::http::get(address, "/metrics").ok().contains("spout=\"logs\"} 2\n")
    });
    drop(job);
    let log: serde_json::Value = serde_json::from_str(&folder.leister("inspect data").ok()).unwrap();
    let watermark = &log["states"]["visits"]["watermark"];
    assert_eq!([&watermark["time"], &watermark["latest"]], ["2020-03-01T08:58:00Z", "2026-03-01T09:00:00Z"]);
    assert!(watermark["held_by"].as_str().unwrap().starts_with("logs/old.log"), "{log}");
    assert!(
        log["states"]["visits"]["disk_bytes"].as_u64() > Some(0)
            && log["states"]["days"]["watermark"].is_null()
    );
}
