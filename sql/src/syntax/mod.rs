//! From text to statements.

mod dialect;
pub(crate) mod limits;
mod parser;
mod statement;
pub(crate) mod types;

pub(crate) use parser::{parse, parse_expression};
pub(crate) use statement::{
    Column, Definition, Edit, FunctionDefinition, Kind, Name, Spellings, Statement, TableDefinition,
    TableOption,
};
