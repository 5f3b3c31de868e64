//! Storm's `/drpc` routes.

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::HeaderName;
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

use super::reply::{self, Reply};
use crate::Answer;
use crate::server::context::Context;
use crate::server::failure::Failure;

static TXID: HeaderName = HeaderName::from_static("leister-txid");

pub(super) async fn get(context: &Context, function: &str, args: &str) -> Reply {
    let function = percent_decode_str(function).decode_utf8_lossy();
    stamped(context, context.execute(&function, percent_decode_str(args).collect()).await)
}

pub(super) async fn post(context: &Context, function: &str, body: Incoming) -> Reply {
    let function = percent_decode_str(function).decode_utf8_lossy();
    stamped(context, execute_body(context, &function, body).await)
}

async fn execute_body(context: &Context, function: &str, body: Incoming) -> Result<Answer<String>, Failure> {
    let limit = context.limits.argument_bytes;
    let size = body.size_hint().exact().map_or(limit, |size| usize::try_from(size).unwrap_or(usize::MAX));
    if size > limit {
        return Err(Failure::too_large("argument", limit));
    }
    let _room = context.room_for(size)?;
    let args = timeout(context.limits.transfer_timeout, read(body, limit)).await.map_err(|_| {
        let why = format_args!("the body did not arrive within {:?}", context.limits.transfer_timeout);
        Failure::bad_query(StatusCode::REQUEST_TIMEOUT, why)
    })??;
    context.execute(function, args).await
}

/// Copies as it goes: collecting would keep a handle for every chunk, however tiny.
async fn read(body: Incoming, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Limited::new(body, limit);
    let mut args = Vec::new();
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => args.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(Failure::too_large("argument", limit));
            }
            Err(error) => return Err(Failure::bad_query(StatusCode::BAD_REQUEST, error)),
        }
    }
    Ok(args)
}

/// An answer carries the txid that it was read at, and a failure the last one committed.
fn stamped(context: &Context, result: Result<Answer<String>, Failure>) -> Reply {
    let (txid, mut reply) = match result {
        Ok(answer) => (answer.txid, reply::ok(reply::JSON, answer.value)),
        // Reading the txid takes the metrics' lock, which an overloaded engine must not have to wait for.
        Err(failure) if failure.status == StatusCode::SERVICE_UNAVAILABLE => return reply::failure(failure),
        Err(failure) => (context.service.metrics().committed, reply::failure(failure)),
    };
    reply.headers_mut().insert(&TXID, txid.into());
    reply
}
