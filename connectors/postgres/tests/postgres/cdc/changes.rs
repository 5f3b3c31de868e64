//! What the spout gives for each kind of change.

use std::cell::Cell;
use std::collections::BTreeMap;

use import_suite::Session;
use import_suite::job::{Reading, refusal};
use leister::format::{Place, RecordSeed, with_digits};
use leister::testing::check_spout;
use leister::{ErrorKind, Text};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::{Value, json};

use super::*;

#[test]
fn the_copy_and_the_changes_conform() {
    let postgres = with_stock(12);
    postgres.sql("CREATE PUBLICATION stock FOR TABLE stock");
    postgres.sql("SELECT pg_create_logical_replication_slot('first', 'pgoutput')");
    for id in 1..=12 {
        postgres.sql(&format!("UPDATE stock SET units = 0 WHERE id = {id}"));
    }
    // The checks go back to earlier commits, which one slot cannot.
    let slots = Cell::new(0);
    let make = || {
        let slot = format!("copy_{}", slots.replace(slots.get() + 1));
        postgres.sql(&format!("SELECT pg_copy_logical_replication_slot('first', '{slot}')"));
        stock(&postgres).slot(slot).publication("stock").bounded()
    };
    check_spout(make, show, (1..=12).map(|id| format!("insert {id}: 0"))).unwrap();
    check_spout(|| make().without_copy(), show, (1..=12).map(|id| format!("update {id}: ? to 0"))).unwrap();
}

#[test]
fn each_kind_of_change_comes_in_the_order_of_commits() {
    let postgres = with_stock(2);
    let mut reading = Reading::new(stock(&postgres));
    assert_eq!(shown(reading.take(2)), ["insert 1: 1", "insert 2: 2"]);

    let mut slow = Session::new(postgres.psql());
    slow.run(
        "BEGIN; INSERT INTO stock VALUES (3, 3); SAVEPOINT s; DELETE FROM stock WHERE id = 3; ROLLBACK TO s",
    );
    postgres.sql("UPDATE stock SET units = 5 WHERE id = 1; UPDATE stock SET id = 9 WHERE id = 2");
    postgres.sql("BEGIN; DELETE FROM stock; ROLLBACK");
    slow.run("COMMIT");
    assert_eq!(shown(reading.take(4)), ["update 1: ? to 5", "delete 2: ?", "insert 9: 2", "insert 3: 3"]);

    postgres.sql("ALTER TABLE stock REPLICA IDENTITY FULL");
    postgres.sql("UPDATE stock SET units = 6 WHERE id = 1; UPDATE stock SET id = 2 WHERE id = 9");
    postgres.sql("DELETE FROM stock WHERE id = 3; TRUNCATE stock");
    let expected = ["update 1: 5 to 6", "delete 9: 2", "insert 2: 2", "delete 3: 3", "truncate"];
    assert_eq!(shown(reading.take(5)), expected);

    // A row that cannot be read has still replaced the one before.
    postgres
        .sql("INSERT INTO stock VALUES (1, 1); UPDATE stock SET units = NULL; UPDATE stock SET units = 2");
    assert_eq!(shown(reading.take(3)), ["insert 1: 1", "delete 1: 1", "update 1: ? to 2"]);
    assert_eq!(reading.rejected.len(), 1);
    assert!(reading.rejected[0].cause.starts_with("the row (1) of public.stock: column `units`"));
}

#[test]
fn a_transaction_is_never_split_and_has_a_limit() {
    let postgres = with_stock(0);
    postgres.sql("CREATE TABLE sold (id int PRIMARY KEY, units int)");
    let both =
        || PostgresCdcSpout::tables(postgres.store()).table("stock", show).table("sold", show).bounded();
    let mut reading = Reading::new(both());
    assert_eq!(reading.rest().unwrap(), [""; 0]);
    for ids in ["1, 2", "3, 4", "5, 3000", "3001, 3001"] {
        let rows = format!("SELECT n, n FROM generate_series({ids}) n");
        postgres.sql(&format!("INSERT INTO stock {rows}; INSERT INTO sold {rows}"));
    }

    let positions = reading.positions.clone();
    drop(reading);
    let mut limited = Reading::open(both().max_transaction_bytes(100_000), &positions).unwrap();
    let (mut sizes, mut error) = (Vec::new(), None);
    eventually("it meets the limit", || {
        error = limited.batch(6).map(|batch| sizes.push(batch.len())).err();
        error.is_some()
    });
    let error = error.unwrap();
    assert!(
        error.kind() == ErrorKind::Input && error.to_string().contains("max_transaction_bytes"),
        "{error}"
    );

    let mut reading = limited.resume(both()).unwrap();
    eventually("the input has ended", || {
        sizes.push(reading.batch(6).unwrap().len());
        reading.is_done
    });
    sizes.retain(|&size| size > 0);
    assert_eq!(sizes, [4, 4, 5992, 2]);
}

#[test]
fn large_values_and_an_added_column_are_whole() {
    #[derive(Deserialize)]
    struct Noted {
        note: String,
        color: Option<String>,
    }
    let postgres = with_stock(1);
    postgres
        .sql("UPDATE stock SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 9000) n)");
    let notes = || PostgresCdcSpout::new::<Noted>(postgres.store(), "stock");
    let error = refusal(notes()).to_string();
    assert!(
        error.contains("large `note`") && error.contains("ALTER TABLE stock REPLICA IDENTITY FULL"),
        "{error}"
    );

    postgres.sql("ALTER TABLE stock REPLICA IDENTITY FULL");
    let mut reading = Reading::new(notes());
    let mut changes = reading.take(1);
    postgres.sql("UPDATE stock SET id = 2; ALTER TABLE stock DROP units, ADD color text; UPDATE stock SET color = 'red'");
    changes.extend(reading.take(3));
    let rows: Vec<_> =
        changes.iter().filter_map(RowChange::row).map(|it| (it.note.len(), it.color.as_deref())).collect();
    assert_eq!(rows, [(288_000, None), (288_000, None), (288_000, Some("red"))]);

    postgres.sql("ALTER TABLE stock REPLICA IDENTITY DEFAULT; UPDATE stock SET color = 'blue'");
    let error = reading.rest().err().unwrap();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains("unchanged `note`"), "{error}");
}

/// Keys move across the end of the copy, in an order that is neither the index's nor that of their text.
#[test]
fn a_copy_resumes_while_the_tables_change() {
    let postgres = with_stock(0);
    postgres.sql(
        "CREATE TABLE parts (word text COLLATE \"en-x-icu\", id int, units int, PRIMARY KEY (word, id))
         PARTITION BY HASH (id);
         CREATE TABLE even PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE odd PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO parts SELECT word, n, 0 FROM generate_series(-12, 12) n, unnest('{a,B,é,\"z,''\\\\\"}'::text[]) word;
         INSERT INTO stock SELECT n, 0 FROM generate_series(1, 30) n",
    );
    let parts = || PostgresCdcSpout::tables(postgres.store()).table("parts", |change| (0, change));
    let both = || parts().table("stock", |change| (1, change));
    let mut tables: [BTreeMap<Text, Stock>; 2] = Default::default();
    let mut apply = |changes: Vec<(usize, RowChange<Stock>)>| {
        for (table, change) in changes {
            let is_sound = match change.clone() {
                RowChange::Insert { key, row } => tables[table].insert(key, row).is_none(),
                RowChange::Update { key, row, .. } => {
                    tables[table].insert(key, row.clone()).is_some_and(|old| old.units + 1 == row.units)
                }
                RowChange::Delete { key, .. } => tables[table].remove(&key).is_some(),
                RowChange::Truncate => false,
            };
            assert!(is_sound, "{change:?}");
        }
    };
    let mut reading = Reading::new(parts());
    apply(reading.take(9));
    for round in 1..=9 {
        postgres.sql(&format!(
            "UPDATE parts SET units = units + 1 WHERE id % 4 = {round} % 4;
             UPDATE parts SET word = 'A{round}', id = id + 1 WHERE word = 'é' AND id = {round};
             UPDATE parts SET word = 'y{round}' WHERE word = 'B' AND id = -{round};
             DELETE FROM parts WHERE id = {round} + 3; INSERT INTO parts VALUES ('a', {round}00, 0);
             UPDATE stock SET units = units + 1 WHERE id % 5 = {round} % 5"
        ));
        reading = reading.resume(both()).unwrap();
        // The changes so far, and then a little more of the copy.
        let before = reading.positions.clone();
        let copied = |positions: &leister::spout::Positions| {
            positions.get::<Value>("changes").unwrap().unwrap()["tables"]["parts"]["copied"].clone()
        };
        eventually("the copy has gone on", || {
            apply(reading.batch(9).unwrap());
            copied(&reading.positions) != copied(&before) || copied(&before) == "all"
        });
    }
    apply(reading.resume(both().bounded()).unwrap().rest().unwrap());
    for (rows, name) in tables.iter().zip(["parts", "stock"]) {
        let sums = (rows.len(), rows.values().map(|row| row.id * (row.units + 1)).sum::<i64>());
        let expected = postgres.sql(&format!("SELECT count(*), sum(id * (units + 1)) FROM {name}"));
        assert_eq!(format!("{}|{}", sums.0, sums.1), expected);
    }
    assert!(tables[0].contains_key(r"z\,'\\,0"), "{:?}", tables[0].keys());
}

/// Reads these columns as digits.
#[derive(Clone, Copy)]
struct Digits(&'static [&'static str]);

impl RecordSeed for Digits {
    type Record = Value;

    fn deserialize<'de, D: Deserializer<'de>>(&self, from: D, _: Place<'_>) -> Result<Value, D::Error> {
        from.deserialize_struct("row", self.0, *self)
    }
}

impl<'de> Visitor<'de> for Digits {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| map.next_entry_seed(std::marker::PhantomData::<String>, self).transpose())
            .collect()
    }
}

impl<'de> DeserializeSeed<'de> for Digits {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<String, D::Error> {
        with_digits(from, str::parse)
    }
}

#[test]
fn a_seed_gets_its_columns_with_exact_digits() {
    let postgres = with_stock(1);
    postgres.sql("ALTER TABLE stock REPLICA IDENTITY FULL, ADD price numeric DEFAULT 0.10000000000000000001");
    let seeded = |fields| PostgresCdcSpout::with_seed(postgres.store(), "public.stock", Digits(fields));
    assert!(refusal(seeded(&["prize"])).to_string().contains("no column `prize`"));
    let mut reading = Reading::new(seeded(&["PRICE", "units"]));
    let mut changes = reading.take(1);
    postgres.sql("UPDATE stock SET units = 2");
    changes.extend(reading.take(1));
    let rows: Vec<_> = changes.iter().filter_map(RowChange::row).cloned().collect();
    assert_eq!(rows, ["1", "2"].map(|units| json!({ "PRICE": "0.10000000000000000001", "units": units })));
}
