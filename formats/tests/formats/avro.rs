use std::io::ErrorKind;

use leister_formats::{Format, MessageDecoder, Place, WriteFormat};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Order, assert_divides, order_schema, orders, read, try_read, write};

fn long(number: i64) -> Vec<u8> {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    let mut bytes = Vec::new();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    [bytes, vec![zigzag as u8]].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

/// A file of one block, which is given without its marker.
fn container(schema: &Value, block: &[u8]) -> Vec<u8> {
    let entry = [sized(b"avro.schema"), sized(schema.to_string().as_bytes())].concat();
    [&b"Obj\x01\x02"[..], &entry, &[0], &[7; 16], block, &[7; 16]].concat()
}

#[test]
fn blocks_are_divided_among_parts_and_resumed_at_any_record() {
    let rows = orders(0..550);
    assert_divides(&Format::<Order>::avro(), &write(&WriteFormat::avro(order_schema()), &rows, 60), &rows);
}

#[test]
fn one_type_reads_each_version_of_a_schema() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Class {
        Gold,
        #[serde(other)]
        Other,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct User {
        #[serde(alias = "login")]
        name: String,
        score: f64,
        #[serde(default)]
        visits: u64,
        class: Option<Class>,
    }
    let record = |fields| json!({ "type": "record", "name": "User", "fields": fields });
    let old = record(json!([
        { "name": "gone", "type": { "type": "array", "items": "string" } },
        { "name": "score", "type": "int" },
        { "name": "login", "type": "bytes" },
    ]));
    // The list is in the form that states its size.
    let datum = [long(-1), long(2), sized(b"x"), long(0), long(3), sized(b"ann")].concat();
    let users = read(&Format::<User>::avro(), &container(&old, &[long(1), sized(&datum)].concat()));
    assert_eq!(users, [User { name: "ann".into(), score: 3.0, visits: 0, class: None }]);

    let class = json!({ "type": "enum", "name": "shop.Class", "symbols": ["GOLD", "TIN"] });
    let new = record(json!([
        { "name": "name", "type": "string" },
        { "name": "score", "type": ["double", "long"] },
        { "name": "class", "type": ["null", "shop.Class"] },
    ]));
    let decoder = MessageDecoder::new(&Format::<User>::avro()).unwrap();
    let decoder = decoder.with_schema(&[class.to_string(), new.to_string()]).unwrap();
    let decode = |bytes: &[u8]| decoder.decode(bytes, Place::new(&"users-0".into(), 9));
    for (symbol, class) in [Class::Gold, Class::Other].into_iter().enumerate() {
        let datum = [sized(b"bo"), long(1), long(8), long(1), long(symbol as i64)].concat();
        assert_eq!(decode(&datum), Ok(User { name: "bo".into(), score: 8.0, visits: 0, class: Some(class) }));
        assert!(decode(&datum[..4]).unwrap_err().to_string().starts_with("users-0:9: a record ends"));
        assert!(decode(&[&datum[..], &[0]].concat()).unwrap_err().cause.contains("longer"));
    }
}

#[test]
fn huge_claims_are_refused() {
    let kind = |schema, block: &[u8]| {
        try_read(&Format::<Value>::avro(), &container(&schema, block)).unwrap_err().kind()
    };
    assert_eq!(kind(json!("long"), &[long(1), long(1 << 40)].concat()), ErrorKind::FileTooLarge);
    assert_eq!(kind(json!("null"), &[long(1 << 40), long(0)].concat()), ErrorKind::InvalidData);
    let nulls = json!({ "type": "array", "items": "null" });
    assert_eq!(kind(nulls, &[long(1), sized(&long(1 << 40))].concat()), ErrorKind::FileTooLarge);
    let endless =
        json!({ "type": "record", "name": "R", "fields": [{ "name": "r", "type": ["null", "R"] }] });
    assert_eq!(kind(endless, &[long(1), sized(&[2; 100_000])].concat()), ErrorKind::FileTooLarge);
}

#[test]
fn the_records_of_a_block_share_one_limit_on_values() {
    let file = |records: usize| {
        let bytes = [long(10_000), long(0)].concat().repeat(records);
        container(
            &json!({ "type": "array", "items": "null" }),
            &[long(records as i64), sized(&bytes)].concat(),
        )
    };
    assert_eq!(read(&Format::<Value>::avro(), &file(2)).len(), 2);
    let error = try_read(&Format::<Value>::avro(), &file(20)).map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FileTooLarge);
}
