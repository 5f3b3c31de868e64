//! The RabbitMQ spouts and sink, against a real broker. `connectors/rabbitmq/install` installs it.
#![allow(clippy::unwrap_used)]

mod connecting;
mod in_a_topology;
mod losses;
mod outages;
mod queues;
mod reading;
mod sink;
mod support;
