//! Leister's import of tables from MySQL and MariaDB.
//!
//! A job depends on `leister` with its `mysql` feature, which re-exports all of this.

mod catalog;
mod client;
mod database;
mod import;
mod settings;

pub use database::MySql;
