//! A row's primary key: as text, and in the order of the copy.
//!
//! The server sorts the copy, and the spout must tell on which side of a key a change falls. So the order is one that
//! both know, whatever the collation: whole numbers by value, and all else by the bytes of its text.

use std::cmp::Ordering;

use leister_core::Text;
use leister_database::{Column, Kind};
use tokio_postgres::types::Type;

use crate::catalog::Described;
use crate::schema::literal;

fn is_number(column: &Column) -> bool {
    column.kind == Kind::Integer && !column.is_array
}

/// The condition for the rows above a key, and their order.
pub(super) fn rows_above(described: &Described, key: Option<&[String]>) -> String {
    let columns = || described.table.key.iter().map(|&index| (&described.table.columns[index], index));
    // A UUID sorts as its text does, so its index serves.
    let sorted = |(column, index): (&Column, usize), value: &str| {
        if is_number(column) || described.details[index].type_oid == Type::UUID.oid() {
            return value.to_owned();
        }
        format!("convert_to(format('%s', {value}), 'UTF8')")
    };
    let order = columns().map(|column| sorted(column, &column.0.sql)).collect::<Vec<_>>().join(", ");
    let Some(key) = key else { return format!("ORDER BY {order}") };
    let values: Vec<_> = columns().zip(key).map(|(column, text)| sorted(column, &literal(text))).collect();
    format!("WHERE ({order}) > ({}) ORDER BY {order}", values.join(", "))
}

/// Whether a key is at or below another.
pub(super) fn is_through(described: &Described, key: &[&[u8]], last: &[String]) -> bool {
    let number = |text: &[u8]| str::from_utf8(text).ok()?.parse::<i64>().ok();
    let compare = |((&index, own), last): ((&usize, &&[u8]), &String)| {
        if is_number(&described.table.columns[index]) {
            return number(own).cmp(&number(last.as_bytes()));
        }
        (*own).cmp(last.as_bytes())
    };
    let mut orderings = described.table.key.iter().zip(key).zip(last).map(compare);
    orderings.find(|ordering| ordering.is_ne()) != Some(Ordering::Greater)
}

pub(super) fn to_text(key: &[&[u8]]) -> Text {
    if let [only] = key {
        return Text::from(&*String::from_utf8_lossy(only));
    }
    let escaped = |text: &&[u8]| String::from_utf8_lossy(text).replace('\\', "\\\\").replace(',', "\\,");
    key.iter().map(escaped).collect::<Vec<_>>().join(",").into()
}
