//! Storm's `/drpc` routes.

use hyper::StatusCode;
use hyper::header::HeaderName;
use percent_encoding::percent_decode_str;

use super::body::{self, RequestBody};
use super::reply::{self, Reply};
use crate::Answer;
use crate::server::context::Context;
use crate::server::failure::Failure;

static TXID: HeaderName = HeaderName::from_static("leister-txid");

pub(super) async fn get(context: &Context, function: &str, args: &str) -> Reply {
    let function = percent_decode_str(function).decode_utf8_lossy();
    stamped(context, context.execute(&function, percent_decode_str(args).collect()).await)
}

pub(super) async fn post(context: &Context, function: &str, body: RequestBody) -> Reply {
    let function = percent_decode_str(function).decode_utf8_lossy();
    stamped(context, execute_body(context, &function, body).await)
}

async fn execute_body(
    context: &Context,
    function: &str,
    body: RequestBody,
) -> Result<Answer<String>, Failure> {
    let (args, _room) = body::read(context, body, "argument", context.limits.argument_bytes).await?;
    context.execute(function, args).await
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
