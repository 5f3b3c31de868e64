//! The Kafka spout and sink, against real brokers. `connectors/kafka/install` installs them.
#![allow(clippy::unwrap_used)]

mod acl;
mod alerts;
mod broker;
mod changes;
mod cluster;
mod command;
mod connecting;
mod feeder;
mod formats;
mod in_a_topology;
#[cfg(feature = "sasl")]
mod logins;
mod losses;
mod node;
mod outage;
mod reading;
mod refusals;
mod replay;
mod restore;
mod sink;
mod starting;
mod three_brokers;
#[cfg(feature = "sasl")]
mod tokens;
