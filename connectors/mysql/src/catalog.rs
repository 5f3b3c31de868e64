//! What the server's catalog says about a table.

use leister_core::Error;
use leister_database::{Column, Kind, Table};

use crate::client::{Client, literal};

/// These sort in one way and compare with their own text in another, so no query could go on after such a key.
const UNORDERED: [&str; 4] = ["enum", "set", "float", "double"];

/// The table of this name in the URL's database, or else the one that is called `database.table`. Also its engine.
pub(crate) fn describe(client: &mut Client, name: &str) -> Result<(Table, String), Error> {
    let own = ("DATABASE()".to_owned(), name);
    let other = name.split_once('.').map(|(database, name)| (literal(database), name));
    for (database, name) in [own].into_iter().chain(other) {
        let is_table = format!("TABLE_SCHEMA = {database} AND TABLE_NAME = {}", literal(name));
        let sql = format!(
            "SELECT TABLE_SCHEMA, TABLE_ROWS, ENGINE FROM information_schema.TABLES WHERE {is_table}"
        );
        if let Some([database, rows, engine]) = client.rows(&sql)?.pop() {
            let (name, sql) = (format!("{database}.{name}"), format!("{}.{}", quote(&database), quote(name)));
            let table =
                Table { name, sql, columns: Vec::new(), key: Vec::new(), rows: rows.parse().unwrap_or(0) };
            return Ok((with_columns(client, table, &is_table)?, engine));
        }
    }
    Err(client.refusal(format_args!("there is no table {} that the user may read", quote(name))))
}

fn with_columns(client: &mut Client, mut table: Table, is_table: &str) -> Result<Table, Error> {
    let columns: Vec<[String; 3]> = client.rows(&format!(
        "SELECT COLUMN_NAME, DATA_TYPE, CONCAT_WS(' ', COLUMN_DEFAULT, EXTRA) FROM information_schema.COLUMNS
         WHERE {is_table} ORDER BY ORDINAL_POSITION"
    ))?;
    let key = client.rows(&format!(
        "SELECT COLUMN_NAME FROM information_schema.STATISTICS
         WHERE {is_table} AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX"
    ))?;
    for [name] in key {
        let Some(index) = columns.iter().position(|[column, ..]| *column == name) else {
            return Err(
                client.refusal(format_args!("the user may not read `{name}`, the key of {}", table.name))
            );
        };
        let data_type = columns[index][1].as_str();
        if UNORDERED.contains(&data_type) {
            return Err(client.refusal(format_args!(
                "{} cannot be read in the order of its key, as `{name}` is of the type {data_type}",
                table.name
            )));
        }
        table.key.push(index);
    }
    table.columns = columns.into_iter().map(column).collect();
    Ok(table)
}

fn column([name, data_type, default]: [String; 3]) -> Column {
    let kind = match data_type.as_str() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" | "bit" => Kind::Integer,
        "float" | "double" => Kind::Float,
        "decimal" => Kind::Decimal,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Kind::Bytes,
        "json" => Kind::Json,
        "timestamp" => Kind::Instant,
        "datetime" => Kind::DateTime,
        _ => Kind::Text,
    };
    let sql = if data_type == "bit" { format!("({} + 0)", quote(&name)) } else { quote(&name) };
    let default = default.to_ascii_lowercase();
    let has_default = ["auto_increment", "current_timestamp"].iter().any(|word| default.contains(word));
    Column { name, sql, kind, is_array: false, has_default }
}

fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}
