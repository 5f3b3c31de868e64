//! A keyspace that an earlier version left must open, whole, and carry on.

use harness::fixtures::{unpacked, written};
use harness::programs::Folder;
use scylla::value::{CqlValue, Row};
use store_suite::journaled::{self, JOURNALED_KEY, NOTE};

use crate::support::*;

/// The statements that make the tables again, in the keyspace `$`.
const DUMP: &str = "dump.cql";

fn select(keyspace: &Keyspace, query: &str) -> Vec<Vec<Option<CqlValue>>> {
    let query = query.replace('$', &keyspace.name);
    let result = keyspace.with_session(async |session| session.query_unpaged(query, ()).await).unwrap();
    result.into_rows_result().unwrap().rows::<Row>().unwrap().map(|row| row.unwrap().columns).collect()
}

fn literal(value: &CqlValue) -> String {
    match value {
        CqlValue::Empty => "blobAsBigint(0x)".to_owned(),
        other => other.to_string(),
    }
}

fn dump_table(keyspace: &Keyspace, table: &str, folder: &Folder) {
    let described = select(keyspace, &format!("DESCRIBE TABLE $.{table}")).remove(0).pop().flatten();
    let create = described.and_then(CqlValue::into_string).unwrap().replace(&keyspace.name, "$");
    folder.append(DUMP, format!("{});\n", create.split_once(") WITH ").unwrap().0));

    let columns = keyspace.cql(&format!(
        "SELECT column_name FROM system_schema.columns WHERE keyspace_name = '$' AND table_name = '{table}'"
    ));
    // Rows and parts are ordered by their stamps. The server times conditional writes itself, by a clock of its own.
    let stamp = match table {
        "leister_maps" => "(bigint) 1",
        "leister_parts" => "WRITETIME(bytes)",
        _ => "WRITETIME(value)",
    };
    for mut row in select(keyspace, &format!("SELECT {}, {stamp} FROM $.{table}", columns.join(", "))) {
        let stamp = row.pop().flatten().unwrap();
        let cells =
            columns.iter().zip(&row).filter_map(|(name, cell)| Some((&**name, literal(cell.as_ref()?))));
        let (names, values): (Vec<_>, Vec<_>) = cells.unzip();
        let (names, values) = (names.join(", "), values.join(", "));
        folder.append(
            DUMP,
            format!("INSERT INTO $.{table} ({names}) VALUES ({values}) USING TIMESTAMP {stamp};\n"),
        );
    }
}

fn carries_on(folder: &Folder) {
    let keyspace = Keyspace::new();
    for statement in std::fs::read_to_string(folder.path(DUMP)).unwrap().split_terminator(";\n") {
        keyspace.cql(statement);
    }
    assert!(
        keyspace.cql("SELECT value FROM $.counts").contains(&"0".to_owned()),
        "the journal has been applied already"
    );
    journaled::carry_on(&folder.path(""), store(&keyspace));
}

#[test]
fn version_2_opens_and_carries_on() {
    carries_on(&unpacked("../../tests/format/v2/cassandra.tar.gz"));
}

#[test]
fn what_is_written_today_opens_and_carries_on() {
    carries_on(&written("cassandra", |folder| {
        let keyspace = Keyspace::new();
        let store_at = |port| CassandraStore::new(url(port, &keyspace.name)).unwrap();
        let words = [NOTE, JOURNALED_KEY.trim_matches('"')];
        journaled::stop_halfway(&folder.path(""), (keyspace.port(), store_at), &words, || {
            let tables =
                keyspace.cql("SELECT table_name FROM system_schema.tables WHERE keyspace_name = '$'");
            tables.iter().for_each(|table| dump_table(&keyspace, table, folder));
        });
    }));
}
