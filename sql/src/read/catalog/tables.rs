//! The catalog's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlanBuilder;

use super::types::{TYPES, name_of, postgres_type};
use crate::logical::{Planner, Relation};
use crate::mistake::Result;
use crate::read::results::Column;
use crate::row::Cell::{Int, Text};
use crate::row::Row;
use crate::row::arrays::to_batch;
use crate::script::reads_only_views;
use crate::stream::View;
use crate::syntax::types::sql_name;
use crate::syntax::{self, Kind, Spellings};

const VIEWS: &str = include_str!("catalog.sql");
/// PostgreSQL's first for a user's object.
const FIRST_OID: i64 = 16_384;

/// Whether the catalog has this table of `pg_catalog`.
pub(super) fn has(table: &str) -> bool {
    table.starts_with("leister_") || VIEWS.contains(&format!("\"pg_catalog.{table}\""))
}

pub(in crate::read) fn add_to(
    job: &Planner,
    stored: &BTreeMap<String, View>,
    spellings: &Spellings,
) -> Result<Planner> {
    let (mut views, mut columns, mut types) = (Vec::new(), Vec::new(), Vec::new());
    let readable = job.relations.iter().filter(|(_, relation)| reads_only_views(&relation.0));
    for (oid, (name, relation)) in (FIRST_OID..).zip(readable) {
        let all = Column::all(relation.0.schema(), spellings);
        let key = stored
            .get(name)
            .iter()
            .flat_map(|view| &view.key)
            .map(|&at| &*all[at].name)
            .collect::<Vec<_>>()
            .join(", ");
        let kind = if stored.contains_key(name) { "materialized view" } else { "view" };
        views.push(Row::of([Int(oid), Text(name), Text(kind), Text(&key)]));
        for (number, Column { name, data_type }) in (1..).zip(&all) {
            let ((own, modifier), (base, suffix)) = (postgres_type(data_type), name_of(data_type));
            let numbers = [oid, number, own.oid().into(), modifier.into()].map(Int);
            let sql = sql_name(data_type);
            columns.push(Row::of(
                numbers.into_iter().chain([name.as_str(), sql.as_str(), base, suffix.as_str()].map(Text)),
            ));
        }
    }
    for (plain, array, size, _) in TYPES {
        let [plain_oid, array_oid] = [&plain, &array].map(|it| i64::from(it.oid()));
        types.push(Row::of([Int(plain_oid), Int(size), Int(0), Int(array_oid), Text(plain.name())]));
        types.push(Row::of([Int(array_oid), Int(-1), Int(plain_oid), Int(0), Text(array.name())]));
    }
    let mut planner = job.clone();
    add(&mut planner, "leister_views", ["oid", "name kind key"], &views)?;
    add(
        &mut planner,
        "leister_columns",
        ["view number type_oid modifier", "name type base suffix"],
        &columns,
    )?;
    add(&mut planner, "leister_types", ["oid size item array_oid", "name"], &types)?;
    for statement in syntax::parse(VIEWS)? {
        if let Kind::View { name, query, .. } = statement.kind {
            let plan = planner.query(query)?;
            planner.relations.insert(name.name, Arc::new(Relation(plan)));
        }
    }
    Ok(planner)
}

/// Its columns are numbers, and then texts.
fn add(planner: &mut Planner, name: &str, columns: [&str; 2], rows: &[Row]) -> Result<(), DataFusionError> {
    let fields = columns.into_iter().zip([DataType::Int64, DataType::Utf8]).flat_map(|(names, data_type)| {
        names.split(' ').map(move |name| Field::new(name, data_type.clone(), true))
    });
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let table = MemTable::try_new(schema.clone(), vec![vec![to_batch(rows, schema)?]])?;
    let plan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?.build()?;
    planner.relations.insert(format!("pg_catalog.{name}"), Arc::new(Relation(plan)));
    Ok(())
}
