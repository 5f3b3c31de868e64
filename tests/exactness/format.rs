//! The stored format. A change that fails one of these tests would strand existing data.

use std::ops::ControlFlow;

use leister::Guarantee::{Opaque, Transactional};
use leister::Text;
use leister::store::{BackingMap, Codec, KEY_GROUPS, MapSpec, Scan, Store, key_group, key_hash};
use serde::Serialize;
use serde_json::{Value, json};

use crate::support::{Path, Rig, Source, Step, Verdict};

#[derive(Serialize)]
struct Point {
    x: u8,
    y: i8,
}

#[derive(Serialize)]
enum Shape {
    Dot,
    Circle(u8),
}

fn encoded(key: impl Serialize) -> Vec<u8> {
    Codec::MessagePack.to_vec(&key).unwrap()
}

#[test]
fn keys_keep_their_encoding() {
    assert_eq!([encoded("cat"), encoded(String::from("cat")), encoded(Text::from("cat"))], [b"\xa3cat"; 3]);
    assert_eq!([encoded(300u16), encoded(300u64), encoded(300i64)], [b"\xcd\x01\x2c"; 3]);
    assert_eq!(
        [encoded(7u32), encoded(-1i32), encoded(true), encoded(())],
        [b"\x07", b"\xff", b"\xc3", b"\xc0"]
    );
    assert_eq!([encoded(None::<u8>), encoded(Some(7))], [b"\xc0", b"\x07"]);
    assert_eq!(encoded(("a", 1)), b"\x92\xa1a\x01");
    assert_eq!(encoded(vec![1u8, 200]), b"\x92\x01\xcc\xc8");
    assert_eq!(encoded(Point { x: 1, y: -2 }), b"\x82\xa1x\x01\xa1y\xfe");
    assert_eq!(encoded(Shape::Dot), b"\xa3Dot");
    assert_eq!(encoded(Shape::Circle(5)), b"\x81\xa6Circle\x05");
}

/// The hashes are those of the reference XXH3, at a length for each of its code paths.
#[test]
fn keys_keep_their_hash_and_their_group() {
    assert_eq!(KEY_GROUPS, 4096);
    for (key, hash, group) in [
        (encoded(()), 0x0526_4b39_5baf_644c, 82),
        (encoded("cat"), 0xae35_2296_604e_81e1, 2787),
        (encoded("a".repeat(12)), 0x258b_8488_5771_17c7, 600),
        (encoded("a".repeat(40)), 0x4ed1_2926_1e70_9f07, 1261),
        (encoded("a".repeat(200)), 0xabbb_7d3a_0160_9e92, 2747),
        (encoded("a".repeat(2000)), 0x6426_30de_6880_c802, 1602),
    ] {
        assert_eq!((key_hash(&key), key_group(&key)), (hash, group), "{key:?}");
    }
}

fn entries(map: &dyn BackingMap) -> Vec<(Vec<u8>, u64, Vec<u8>)> {
    let mut entries = Vec::new();
    map.scan(&Scan::all(), &mut |key, record| {
        entries.push((key.to_vec(), record.txid, record.value.to_vec()));
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    entries
}

#[test]
fn the_log_and_a_state_keep_their_layout_in_the_middle_of_a_commit() {
    let rig = Rig::new(Path::General);
    let source = Source::new(Transactional, vec![vec![9; 8]]);
    rig.script(&[(Step::Commit(2), Verdict::DIE_BEFORE)]);
    rig.count(&source, Opaque).run_to_its_death();

    let log = rig.log.open(&MapSpec::log("test")).unwrap();
    let head: Value = serde_json::from_slice(&log.lanes().unwrap()[0].note).unwrap();
    let id = head["id"].as_u64().unwrap();
    let clock = head["prepared"]["clock"].as_i64().unwrap();
    let mut expected = json!({
        "format": 2,
        "id": id,
        "topology": "test",
        "key_hash": "xxh3-64 of MessagePack",
        "key_groups": 4096,
        "committed": {"txid": 1, "epoch": 1},
        "prepared": {
            "txid": 2,
            "clock": clock,
            "end_of_input": true,
            "moves": {"source": {"part0": "8"}},
            "exact_shape": null,
        },
        "lanes": 1,
        "workers": 2,
        "spouts": {"source": "transactional"},
        "states": {"counts": {"kind": "opaque", "keys": 1, "custom": false, "elsewhere": rig.states.location()}},
        "sinks": [],
        "released": null,
    });
    if cfg!(feature = "decimal") {
        expected["states"]["counts"]["normalized"] = true.into();
    }
    assert_eq!(head, expected);
    assert_eq!(entries(&*log), [(b"position/source/part0".to_vec(), 0, b"4".to_vec())]);

    let state = rig.states.open(&MapSpec::state("counts", Opaque)).unwrap();
    // The log's id, the txid, the epoch, and the lane's sequence once it has the whole batch.
    let numbers = [id, 2, 1, 3].map(u64::to_be_bytes).concat();
    // There is an undo record: put key 9 back, as batch 1 left it, at 4.
    let undo = [1, 1, 1, 9, 1, 1, 4];
    assert_eq!(state.lanes().unwrap()[0].note, [&numbers[..], &undo].concat());
    assert_eq!(entries(&*state), [(vec![9], 2, vec![8])]);
}

/// A later version must recognize the job that left a batch half applied.
#[test]
fn the_shape_of_a_job_keeps_its_hash() {
    let rig = Rig::new(Path::General);
    let source = Source::new(Transactional, vec![vec![9; 8]]);
    rig.script(&[(Step::Commit(2), Verdict::DIE_BEFORE)]);
    rig.count(&source, Transactional).run_to_its_death();
    let note = rig.log.open(&MapSpec::log("test")).unwrap().lanes().unwrap().remove(0).note;
    assert_eq!(
        serde_json::from_slice::<Value>(&note).unwrap()["prepared"]["exact_shape"],
        4_668_083_088_615_840_u64
    );
}
