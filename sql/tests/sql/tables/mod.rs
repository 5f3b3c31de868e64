//! What is behind `CREATE TABLE` and `INSERT INTO`.

#[cfg(feature = "parquet")]
mod duckdb;
mod inference;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
mod keys;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "opensearch")]
mod opensearch;
mod options;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod reading;
#[cfg(feature = "s3")]
mod s3;
mod writing;
