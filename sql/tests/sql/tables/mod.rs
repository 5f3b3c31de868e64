//! What is behind `CREATE TABLE` and `INSERT INTO`.

#[cfg(feature = "parquet")]
mod duckdb;
mod inference;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "mysql")]
mod mysql;
mod options;
#[cfg(feature = "postgres")]
mod postgres;
mod reading;
#[cfg(feature = "s3")]
mod s3;
mod writing;
