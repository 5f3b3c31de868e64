//! Tests.
#![allow(clippy::unwrap_used)]

mod tables;
