//! The part of RabbitMQ's stream protocol that a spout and a sink need.

pub(crate) mod chunk;
pub(crate) mod commands;
pub(crate) mod connection;
pub(crate) mod fields;
pub(crate) mod message;
