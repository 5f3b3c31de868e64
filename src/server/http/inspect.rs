//! The `/inspect` routes, behind `leister inspect --url`.

use std::collections::BTreeMap;

use hyper::body::Bytes;
use hyper::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;

use super::parameter::parameter;
use super::reply::{self, Reply};
use crate::client::NamedState;
use crate::metrics::{Metrics, StateMetrics};
use crate::server::context::Context;
use crate::server::entries;
use crate::server::failure::Failure;
use crate::{Answer, Client, Txid};

pub(super) async fn get(context: &Context, uri: &Uri) -> Result<Reply, Failure> {
    let Some(client) = &context.inspected else {
        let why =
            "this server shows only its declared queries; start the job with --show-data or `allow_inspect`";
        return Err(Failure::refused(StatusCode::FORBIDDEN, why));
    };
    let place = context.inspections.clone().try_acquire_owned();
    let place =
        place.map_err(|_| Failure::overloaded("too many inspections are under way; try again later"))?;
    let Some(state) = uri.path().strip_prefix("/inspect/") else { return overview(client, place).await };
    let state = NamedState::find(client, &percent_decode_str(state).decode_utf8_lossy())?;
    let key = uri.query().and_then(|query| parameter(query, "key"));
    let text = match key {
        Some(key) => {
            let Answer { value: mut rows, txid } = state.get(&key).await?;
            entries::encode(String::new(), txid, move |out| {
                state.json.write_rows(&mut *rows, usize::MAX, out)
            })
            .await?
        }
        None => entries::snapshot(&state, context.limits.snapshot_bytes, |_| String::new()).await?.value,
    };
    Ok(reply::ok(reply::JSON, Bytes::from_owner(Held { text, _place: place })))
}

/// A reply keeps its place until it has been read, which bounds the memory of them all.
struct Held {
    text: Vec<u8>,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

#[derive(Serialize)]
struct Overview<'a> {
    topology: &'a str,
    txid: Txid,
    states: BTreeMap<&'a str, &'a StateMetrics>,
    /// `None` while the log cannot be read. The figures are wanted most then.
    spouts: Option<BTreeMap<&'a str, BTreeMap<&'a str, Option<&'a RawValue>>>>,
    metrics: &'a Metrics,
}

async fn overview(client: &Client, place: OwnedSemaphorePermit) -> Result<Reply, Failure> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
    let shared = client.shared.clone();
    let read = tokio::task::spawn_blocking(move || (shared.log.read(&shared.plan.name), place).0);
    let log = tokio::time::timeout(PATIENCE, read).await.ok().and_then(|read| read.ok()?);
    let spouts = log.as_ref().map(|log| {
        let parse = |(partition, json): (_, Option<_>)| {
            (partition, json.and_then(|json| serde_json::from_str(json).ok()))
        };
        log.spouts.iter().map(|(name, positions)| (&**name, positions.iter().map(parse).collect())).collect()
    });
    let metrics = &client.metrics();
    let overview = Overview {
        topology: &metrics.topology,
        txid: log.as_ref().map_or(metrics.committed, |log| log.txid),
        states: metrics.states.iter().map(|state| (&*state.name, state)).collect(),
        spouts,
        metrics,
    };
    reply::json(&overview)
}
