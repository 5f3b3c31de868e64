//! Any `SELECT` over a job's materialized views, as of one committed batch. DataFusion runs it.

mod catalog;
mod execute;
mod failure;
mod fetch;
mod guards;
mod keys;
mod limits;
mod parameters;
mod reader;
mod request;
mod results;
mod service;
mod sums;
mod text;

pub(crate) use catalog::{SERVER_VERSION, postgres_type, type_of_parameter};
pub(crate) use failure::{Cause, Failure};
pub(crate) use limits::Limits;
pub(crate) use parameters::Parameter;
pub(crate) use reader::{Prepared, Reader};
pub(crate) use request::words;
pub(crate) use results::{Column, Heading, Table, Texts};
pub(crate) use service::{Service, TABLE_FUNCTION};
pub(crate) use text::{Kind, json, text, write_json};
