//! Adds statements to a script.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::script::{Script, Target};
use super::{insert, select, tables};
use crate::logical::{Planner, Relation, analyze};
use crate::mistake::{Mistake, Result};
use crate::syntax::{self, FunctionDefinition, Kind, Name, Spellings, Statement};

impl Script {
    pub(crate) fn new(planner: Planner) -> Result<Self> {
        let mut script = Self {
            planner,
            spellings: Spellings::default(),
            tables: Vec::new(),
            outputs: Vec::new(),
            selects: Vec::new(),
            edits: Vec::new(),
            drops: Vec::new(),
            given: None,
        };
        script.add(tables::DEAD_LETTERS)?;
        Ok(script)
    }

    /// Needs a [large stack](syntax::limits::with_large_stack).
    pub(crate) fn add(&mut self, text: &str) -> Result<()> {
        syntax::parse(text)?
            .iter()
            .try_for_each(|it| self.statement(it).map_err(|mistake| it.locate(mistake)))
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        self.spellings.declare_aliases(statement);
        let span = statement.span();
        match &statement.kind {
            Kind::Table(definition) => {
                definition.columns.iter().for_each(|column| self.spellings.declare(&column.name.spelled));
                let (table, plan) = tables::define(definition, self.given.take(), &self.planner)?;
                for column in &table.columns {
                    self.spellings.declare(&column.name.spelled);
                    syntax::types::renamed(&column.data_type, &mut |field| {
                        self.spellings.declare(field);
                        String::new()
                    });
                }
                self.tables.push(table);
                self.define(&definition.name, plan)
            }
            Kind::View { name, columns, materialized, query } => {
                columns.iter().for_each(|column| self.spellings.declare(&column.spelled));
                let plan = named(self.planner.query(query.clone())?, columns)?;
                let plan = if *materialized {
                    self.materialize(&name.name, span, Target::View, self.over_streams(plan)?)?
                } else {
                    // A mistake shows here, and not where the view is used.
                    analyze(plan.clone(), &self.planner.options).map(|_| plan)?
                };
                self.define(name, plan)
            }
            Kind::Function(function) => self.function(function),
            Kind::Insert { table, columns, query } => {
                insert::add(self, span, (table, columns), self.planner.query(query.clone())?)
            }
            Kind::Select(query) => select::add(self, span, self.planner.query(query.clone())?),
            Kind::Alter { name, version, edit } => {
                self.edits.push((name.clone(), *version, *edit));
                Ok(())
            }
            Kind::Drop(name) => {
                self.drops.push(name.clone());
                Ok(())
            }
        }
    }

    fn define(&mut self, name: &Name, plan: LogicalPlan) -> Result<()> {
        match self.planner.relations.insert(name.name.clone(), Arc::new(Relation(plan))) {
            Some(_) => Err(Mistake::new(format_args!("there is a table or view '{}' already", name.spelled))
                .at(name.span)),
            None => Ok(()),
        }
    }

    fn function(&mut self, function: &FunctionDefinition) -> Result<()> {
        match function.body.clone() {
            Some(body) => self.planner.macros.define(function, body),
            None if self.planner.functions.scalar.contains_key(&function.name.name) => Ok(()),
            None => Err(Mistake::new("a function cannot be a Java class").at(function.name.span).help(format_args!(
                "write CREATE FUNCTION {}(a VARCHAR) RETURNS BIGINT RETURN an expression, or register it from Rust",
                function.name.spelled
            ))),
        }
    }
}

/// Gives a view's columns their names, which must differ.
fn named(plan: LogicalPlan, names: &[Name]) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    if let Some(first) = names.first().filter(|_| names.len() != columns.len()) {
        return Err(Mistake::new(format_args!(
            "the view names {} columns, and its query has {}",
            names.len(),
            columns.len()
        ))
        .at(first.span));
    }
    let names = Vec::from_iter(
        columns.iter().enumerate().map(|(at, column)| names.get(at).map_or(column.name(), |it| &it.name)),
    );
    if let Some(twice) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
        return Err(Mistake::new(format_args!("the view has two columns '{}'", names[twice]))
            .help("give one another name with AS"));
    }
    let columns = columns.iter().zip(names).map(|(column, name)| Expr::Column(column.clone()).alias(name));
    Ok(LogicalPlanBuilder::from(plan).project(columns)?.build()?)
}
