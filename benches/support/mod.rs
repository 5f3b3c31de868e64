//! What the end-to-end benchmarks share. Each uses a part of it.
#![allow(dead_code)]

pub mod corpus;
pub mod measure;
pub mod plain_loop;
