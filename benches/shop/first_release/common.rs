//! The events, and what all parts of the job use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use leister::prelude::*;
use leister::state::StateSpec;
use leister::time::Timestamp;
use leister::{Key, Value};
use serde::{Deserialize, Serialize};

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const ZONE: &str = "Europe/Berlin";

#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    pub id: Text,
    pub ts: Timestamp,
    pub visitor: Text,
    pub url: Text,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub url: Text,
    pub qty: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Placed,
    Corrected,
    Refunded,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: Text,
    pub ts: Timestamp,
    pub order: Text,
    pub kind: Kind,
    pub version: u32,
    pub customer: Text,
    pub currency: Text,
    pub cents: i64,
    pub items: Vec<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Payment {
    pub id: Text,
    pub ts: Timestamp,
    pub order: Text,
    pub customer: Text,
    pub ok: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rate {
    pub ts: Timestamp,
    pub currency: Text,
    pub micro_eur: i64,
}

pub type Countries = Arc<HashMap<Text, Text>>;
/// The step that found a tuple late.
pub type Late = Vec<Stream<String>>;

pub fn spec() -> StateSpec {
    Opaque::with_log()
}

pub fn floor(ts: Timestamp, unit: i64) -> Timestamp {
    Timestamp::from_millis(ts.as_millis().div_euclid(unit) * unit)
}

pub fn month(ts: Timestamp) -> Text {
    ts.strftime("%Y-%m", ZONE).unwrap_or_default().into()
}

pub fn mins(n: u64) -> Duration {
    Duration::from_secs(60 * n)
}

pub fn tag<T: Send + 'static>(stream: Stream<T>, step: &'static str) -> Stream<String> {
    stream.map(move |_| step.to_owned())
}

/// Serves a whole state, to be checked.
pub fn dump<K: Key, V: Value>(t: &Topology, name: &str, state: &MapState<K, V>) {
    t.new_drpc_stream(&format!("dump_{name}")).state_query(state, MapScan).map(|(_, k, v)| (k, v)).reply();
}
