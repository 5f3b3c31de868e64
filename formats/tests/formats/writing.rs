//! What holds for both Parquet and Avro.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leister::time::{TimeFormat, Timestamp};
use leister_formats::decompress::Decoder;
use leister_formats::{BlockPosition, DataType, Field, Schema, WriteFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{Kind, Order, Watched, both, order_schema, orders, read, take, try_read, write};

#[test]
fn rows_of_every_type_come_back_with_their_schema() {
    let rows = orders(0..300);
    for Kind { write: kind, format } in both::<Order>() {
        let file = write(&kind(order_schema()), &rows, 70);
        assert_eq!(read(&format, &file), rows);
        assert_eq!(Schema::read(Arc::new(file)).unwrap(), order_schema());
        assert_eq!(read(&format, &write::<Order>(&kind(order_schema()), &[], 1)), []);
    }
}

#[test]
fn tuples_enums_and_parsed_types_are_traced_and_come_back() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum State {
        New,
        Paid { cents: u32 },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Key {
        #[serde(alias = "address")]
        from: IpAddr,
        at: Option<Timestamp>,
    }
    type Row = (Key, State, BTreeMap<u8, f32>, i128);

    let schema = Schema::of::<Row>().unwrap();
    let key = [Field::new("from", DataType::Text), Field::new("at", DataType::Timestamp).nullable()];
    assert_eq!(schema.fields[0], Field::new("_1", DataType::Struct(key.into())));
    let key = Key { from: [10, 0, 0, 1].into(), at: None };
    let rows: [Row; 2] = [
        (key.clone(), State::New, [(7, f32::INFINITY)].into(), -(10_i128.pow(37))),
        (key, State::Paid { cents: 5 }, [].into(), 128),
    ];
    for Kind { write: kind, format } in both::<Row>() {
        assert_eq!(read(&format, &write(&kind(schema.clone()), &rows, 9)), rows);
    }
}

#[test]
fn a_type_that_contains_itself_has_no_schema() {
    #[derive(Serialize, Deserialize)]
    struct Tree {
        children: Vec<Tree>,
    }
    assert!(Schema::of::<Tree>().unwrap_err().to_string().contains("contains itself"));
}

#[test]
fn a_row_that_does_not_fit_its_schema_is_not_written() {
    let money = DataType::Decimal { precision: 4, scale: 2 };
    let schema = Schema::new([Field::new("n", DataType::Long), Field::new("price", money).nullable()]);
    for (row, cause) in [
        (json!({}), "column `n`: it has no value"),
        (json!({ "n": u64::MAX }), "column `n`: `18446744073709551615` does not fit"),
        (json!({ "n": 1, "price": "1.234" }), "column `price`: `1.234` does not fit"),
        (json!({ "n": 1, "price": "100" }), "column `price`: `100` does not fit"),
        (json!({ "n": 1, "other": 1 }), "column `other`: the schema does not have it"),
    ] {
        let error = WriteFormat::parquet(schema.clone()).encoder().encode(&[row]).err().unwrap();
        assert!(error.to_string().starts_with(cause), "{error}");
    }
}

#[test]
fn columns_are_matched_by_name_and_converted_without_loss() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Sale {
        item_name: String,
        qty: u8,
        price: f64,
        sold: Timestamp,
        day: Timestamp,
        added: Option<i32>,
    }
    let schema = Schema::new([
        Field::new("Qty", DataType::Double).nullable(),
        Field::new("ItemName", DataType::Text),
        Field::new("price", DataType::Decimal { precision: 6, scale: 2 }),
        Field::new("sold", DataType::Long),
        Field::new("day", DataType::Date),
        Field::new("unused", DataType::Boolean),
    ]);
    let rows =
        [Some(4.0), Some(4.5), None, Some(300.0)].map(|qty| (qty, "tea", "0.1", 60, "1970-01-02", true));
    for Kind { write: kind, format } in both::<Sale>() {
        let format = format.time_format("sold", TimeFormat::epoch_seconds());
        let (sales, rejected) = try_read(&format, &write(&kind(schema.clone()), &rows, 2)).unwrap();
        let [sold, day] = [60_000, 86_400_000].map(Timestamp::from_millis);
        assert_eq!(sales, [Sale { item_name: "tea".into(), qty: 4, price: 0.1, sold, day, added: None }]);
        assert_eq!(rejected.len(), 3);
        for (row, line) in rejected.iter().zip(2..) {
            assert!(row.to_string().starts_with(&format!("file:{line}: column `qty`: ")), "{row}");
            assert!(row.tuple.contains(r#""tea""#), "{}", row.tuple);
        }
    }
}

#[test]
fn a_file_of_another_table_is_refused_once() {
    let schema = Schema::new([Field::new("colour", DataType::Text)]);
    for Kind { write: kind, format } in both::<Order>() {
        let error = try_read(&format, &write(&kind(schema.clone()), &[("red",)], 1)).unwrap_err();
        assert!(error.to_string().starts_with("none of its columns (colour) is among the fields (id, "));
    }
}

#[test]
fn times_keep_their_microseconds_and_any_row_is_json() {
    let schema = Schema::new([Field::new("at", DataType::Timestamp), Field::new("clock", DataType::Time)]);
    let row = json!({ "at": "1969-12-31T23:59:59.123456Z", "clock": "23:00:01.5" });
    for Kind { write: kind, format } in both::<Value>() {
        assert_eq!(read(&format, &write(&kind(schema.clone()), &[&row], 1)), std::slice::from_ref(&row));
    }
}

#[test]
fn an_outage_comes_back_as_it_is_and_loses_no_row() {
    let rows = orders(0..3000);
    for Kind { write: kind, format } in both::<Order>() {
        let calls = AtomicUsize::new(0);
        let fails_at_times = move |_: &_| match calls.fetch_add(1, Relaxed) {
            1 | 4 => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(()),
        };
        let file = Watched(write(&kind(order_schema()), &rows, 100), fails_at_times);
        let mut reader =
            format.blocks(Arc::new(file), "f".into(), 0..u64::MAX, BlockPosition::default()).unwrap();
        let (mut found, mut outages) = (Vec::new(), 0);
        while found.len() < rows.len() {
            match take(&mut reader, 1) {
                Ok((row, _)) => found.push(row[0].clone()),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => outages += 1,
                Err(error) => panic!("{error}"),
            }
        }
        assert!(outages > 0 && found == rows);
    }
}

#[test]
fn compressed_text_can_be_appended_to() {
    let mut encoder = WriteFormat::csv().gzip().encoder();
    let [first, second] = [1, 2].map(|n| encoder.encode(&[json!({ "n": n })]).unwrap());
    let mut text = String::new();
    Decoder::new(&[first.header, first.rows, second.rows].concat()[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text, "n\n1\n2\n");
}
