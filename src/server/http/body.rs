//! Reading a request's body, within limits.

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Bytes};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use crate::server::context::Context;
use crate::server::failure::Failure;

/// The body of a request, whichever server received it.
pub(in crate::server) type RequestBody = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// The body, which errors call `what`, and the leave to hold it.
pub(super) async fn read<'a>(
    context: &'a Context,
    body: RequestBody,
    what: &str,
    limit: usize,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'a>>), Failure> {
    let size = body.size_hint().exact().map_or(limit, |size| usize::try_from(size).unwrap_or(usize::MAX));
    if size > limit {
        return Err(Failure::too_large(what, limit));
    }
    let room = context.room_for(size)?;
    let bytes =
        timeout(context.limits.transfer_timeout, gather(body, what, limit)).await.map_err(|_| {
            let why = format_args!("the body did not arrive within {:?}", context.limits.transfer_timeout);
            Failure::bad_query(StatusCode::REQUEST_TIMEOUT, why)
        })??;
    Ok((bytes, room))
}

/// Copies as it goes: collecting would keep a handle for every chunk, however tiny.
async fn gather(body: RequestBody, what: &str, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Limited::new(body, limit);
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => return Err(Failure::too_large(what, limit)),
            Err(error) => return Err(Failure::bad_query(StatusCode::BAD_REQUEST, error)),
        }
    }
    Ok(bytes)
}
