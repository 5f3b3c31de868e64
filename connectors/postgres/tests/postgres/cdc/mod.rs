//! Logical replication.

mod changes;
mod jobs;
mod refusals;
mod slot;

use leister::RowChange;
use leister::spout::PostgresCdcSpout;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
struct Stock {
    id: i64,
    units: i64,
}

/// A server whose table `stock` has the ids from 1 to `rows`, with as many units.
fn with_stock(rows: u64) -> Postgres {
    let postgres = Postgres::logical();
    postgres.sql(&format!(
        "CREATE TABLE stock (id int PRIMARY KEY, units int, note text);
         INSERT INTO stock SELECT n, n FROM generate_series(1, {rows}) n"
    ));
    postgres
}

fn stock(postgres: &Postgres) -> PostgresCdcSpout<RowChange<Stock>> {
    PostgresCdcSpout::new(postgres.store(), "stock").slot("stock")
}

/// Such as `update 1: 5 to 6`.
fn show(change: RowChange<Stock>) -> String {
    let units = |old: Option<Stock>| old.map_or("?".into(), |old| old.units.to_string());
    match change {
        RowChange::Insert { key, row } => format!("insert {key}: {}", row.units),
        RowChange::Update { key, old, row } => format!("update {key}: {} to {}", units(old), row.units),
        RowChange::Delete { key, old } => format!("delete {key}: {}", units(old)),
        RowChange::Truncate => "truncate".into(),
    }
}

fn shown(changes: Vec<RowChange<Stock>>) -> Vec<String> {
    changes.into_iter().map(show).collect()
}
