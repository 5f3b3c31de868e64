//! Streaming SQL on Leister.
#![allow(dead_code, unused_imports)]

mod build;
pub mod command;
mod functions;
mod logical;
mod mistake;
mod operators;
mod plan;
mod postgres;
mod read;
mod row;
mod script;
mod stream;
mod syntax;
mod table;
