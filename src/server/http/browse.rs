//! The dashboard's reads of a state: `?state=NAME`, with a `key` or a `cursor` or both.

use hyper::StatusCode;

use super::parameter::parameter;
use super::reply::{self, Reply};
use crate::server::context::Context;
use crate::server::failure::Failure;
use crate::state::ScanCursor;

pub(super) async fn get(context: &Context, query: &str) -> Result<Reply, Failure> {
    let parameter = |name: &str| parameter(query, name).map(String::from);
    let Some(states) = context.service.browsable() else {
        let why = "this server shows only its declared queries; `Config::browse_states` lets it show more";
        return Err(Failure::refused(StatusCode::FORBIDDEN, why));
    };
    let state = parameter("state").unwrap_or_default();
    let cursor: ScanCursor = parameter("cursor").unwrap_or_default().parse()?;
    let Some(pending) = context.service.browse(&state, parameter("key"), cursor) else {
        let why = format_args!("there is no state `{state:.64}` to browse; there are: {}", states.join(", "));
        return Err(Failure::refused(StatusCode::NOT_FOUND, why));
    };
    let answer = pending.await?;
    reply::json(
        &serde_json::json!({ "txid": answer.txid, "entries": answer.value.entries, "next": answer.value.next }),
    )
}
