//! Any `SELECT` over a job's materialized views, as of one committed batch. DataFusion runs it.

mod execute;
mod reader;
mod results;
mod text;

pub(crate) use reader::Reader;
pub(crate) use results::{Heading, Texts};
pub(crate) use text::{Kind, write_json};
