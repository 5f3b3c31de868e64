//! Parquet, Avro, LZO and Snappy, and records that are typed at run time.
#![allow(clippy::unwrap_used)]
#![cfg(all(feature = "avro", feature = "parquet"))]

mod avro;
mod damage;
mod lzo;
mod parquet;
mod peers;
mod seeds;
mod support;
mod writing;
