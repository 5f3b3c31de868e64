//! From text to statements.

mod dialect;
pub(crate) mod limits;
mod parser;
mod statement;
pub(crate) mod types;

pub(crate) use parser::{parse, parse_expression, parse_statement, split};
pub(crate) use statement::{
    Definition, Edit, FunctionDefinition, Kind, Name, Spellings, Statement, TableDefinition,
};
