//! Rewrites what only PostgreSQL's own clients write.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinOperator, ObjectName, Query, Select, SelectItem, SetExpr, TableFactor, Value, VisitMut, VisitorMut,
};

use super::tables;
use crate::functions::cast;
use crate::logical::Planner;
use crate::syntax::{self, Kind};

/// The release whose catalog this is a part of. Clients choose their queries by it.
pub(crate) const SERVER_VERSION: &str = "15.0";

/// Returns whether the query names a table of the catalog.
pub(in crate::read) fn translate(query: &mut Query, planner: &Planner) -> bool {
    let mut translate = Translate { planner, uses_catalog: false };
    let _ = query.visit(&mut translate);
    translate.uses_catalog
}

struct Translate<'a> {
    planner: &'a Planner,
    uses_catalog: bool,
}

fn parts(name: &ObjectName) -> Vec<&str> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect()
}

fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

fn no_text() -> Expr {
    cast(Expr::value(Value::Null), Some(DataType::Text))
}

impl Translate<'_> {
    /// The table of `pg_catalog` that a name stands for.
    fn system_table<'a>(&self, name: &'a ObjectName) -> Option<&'a str> {
        match parts(name)[..] {
            ["pg_catalog", table] => Some(table),
            [table] if table.starts_with("pg_") && !self.planner.relations.contains_key(table) => Some(table),
            _ => None,
        }
    }

    /// The first of its `SELECT`s, if each needs a row about something that a job never has, such as a trigger.
    fn without_rows<'a>(&self, body: &'a SetExpr) -> Option<&'a Select> {
        match body {
            SetExpr::Select(select) => {
                let mut needed = select.from.iter().flat_map(|from| {
                    let inner = from.joins.iter().filter(|join| {
                        matches!(join.join_operator, JoinOperator::Join(_) | JoinOperator::Inner(_))
                    });
                    inner.map(|join| &join.relation).chain([&from.relation])
                });
                let is_empty = |table: &TableFactor| match table {
                    TableFactor::Table { name, .. } if name.0.len() == 2 => {
                        self.system_table(name).is_some_and(|table| !tables::has(table))
                    }
                    TableFactor::Derived { subquery, .. } => self.without_rows(&subquery.body).is_some(),
                    _ => false,
                };
                needed.any(is_empty).then_some(select)
            }
            SetExpr::SetOperation { left, right, .. } => {
                self.without_rows(right).and(self.without_rows(left))
            }
            _ => None,
        }
    }

    /// What a call of one of PostgreSQL's functions comes to here.
    fn result_of(&self, call: &Function) -> Option<Expr> {
        let arguments = match &call.args {
            FunctionArguments::List(list) => &list.args[..],
            _ => &[],
        };
        let name = match parts(&call.name)[..] {
            [name] if self.planner.macros.has(name) => return None,
            [name] | ["pg_catalog", name] => name,
            _ => return None,
        };
        Some(match (name, arguments) {
            ("version", []) => {
                text(&format!("PostgreSQL {SERVER_VERSION} (Leister {})", env!("CARGO_PKG_VERSION")))
            }
            ("current_schema", []) => text("public"),
            ("current_schemas", _) => {
                Expr::Array(Array { elem: ["pg_catalog", "public"].map(text).into(), named: true })
            }
            (
                "current_database" | "current_catalog" | "current_user" | "session_user" | "pg_get_userbyid",
                _,
            ) => text("leister"),
            (
                "pg_table_is_visible" | "pg_type_is_visible" | "has_table_privilege" | "has_schema_privilege",
                _,
            ) => Expr::value(Value::Boolean(true)),
            ("pg_get_expr" | "obj_description" | "col_description", _) => no_text(),
            (
                "format_type",
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::CompoundIdentifier(column))), _],
            ) if column.len() == 2 && column[1].value == "atttypid" => {
                Expr::CompoundIdentifier(vec![column[0].clone(), Ident::new("atttypname")])
            }
            _ => return None,
        })
    }
}

fn no_rows(select: &Select) -> Option<Box<Query>> {
    let mut names = std::collections::HashSet::new();
    let columns = select.projection.iter().enumerate().map(|(at, item)| {
        let name = match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(name),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last(),
            _ => None,
        };
        let name = name.map(|name| name.value.clone()).filter(|name| names.insert(name.clone()));
        format!("'' AS {}", Ident::with_quote('"', name.unwrap_or_else(|| format!("column{}", at + 1))))
    });
    let text = format!("SELECT {} WHERE false", Vec::from_iter(columns).join(", "));
    match syntax::parse(&text).ok()?.pop()?.kind {
        Kind::Select(query) => Some(query),
        _ => None,
    }
}

impl VisitorMut for Translate<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let Some(empty) = self.without_rows(&query.body).and_then(no_rows) {
            *query = *empty;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(Expr::Function(call)) = &*item
                && let Some(expr) = self.result_of(call)
                && let Some(name) = parts(&call.name).pop()
            {
                let alias = Ident::new(name);
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        if let Some(table) = self.system_table(name).filter(|table| tables::has(table)).map(Ident::new) {
            *name = ObjectName::from(vec![Ident::new("pg_catalog"), table]);
        }
        self.uses_catalog |= matches!(parts(name)[..], [.., "pg_catalog" | "information_schema", _]);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if matches!(&*expr, Expr::Subquery(query) if self.without_rows(&query.body).is_some()) {
            *expr = no_text();
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let replacement = match expr {
            Expr::Function(call) => self.result_of(call).or_else(|| {
                if matches!(parts(&call.name)[..], ["pg_catalog", _]) {
                    call.name.0.remove(0);
                }
                None
            }),
            Expr::Collate { expr, collation } if matches!(parts(collation).pop(), Some("default" | "c")) => {
                Some(Expr::clone(expr))
            }
            Expr::BinaryOp { op, .. } => {
                if let BinaryOperator::PGCustomBinaryOperator(name) = &*op
                    && name.last().is_some_and(|sign| sign == "~")
                {
                    *op = BinaryOperator::PGRegexMatch;
                }
                None
            }
            // Clients ask only for the numbers of the catalog's own tables, which nothing here refers to.
            Expr::Cast { data_type: DataType::Regclass, expr, .. } if matches!(**expr, Expr::Value(_)) => {
                let is_system = expr.to_string().trim_start_matches('\'').starts_with("pg_");
                is_system.then(|| Expr::value(Value::Number("0".to_owned(), false)))
            }
            Expr::Cast { data_type, .. } => {
                let own = match &*data_type {
                    DataType::Custom(name, _) => match parts(name).pop() {
                        Some("oid") => Some(DataType::BigInt(None)),
                        Some("text" | "name" | "regtype" | "regproc") => Some(DataType::Text),
                        _ => None,
                    },
                    _ => None,
                };
                own.into_iter().for_each(|own| *data_type = own);
                None
            }
            _ => None,
        };
        replacement.into_iter().for_each(|replacement| *expr = replacement);
        ControlFlow::Continue(())
    }
}
