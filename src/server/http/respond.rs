//! Any request's response: a stream of events, or a reply of one piece.

use http_body_util::{Either, Full};
use hyper::body::Bytes;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::body::RequestBody;
use super::parameter::parameter;
use super::{reply, routes};
use crate::server::context::Context;
use crate::server::events::EventStream;
use crate::server::failure::Failure;

pub(in crate::server) type AnyBody = Either<Full<Bytes>, EventStream>;

pub(in crate::server) async fn respond(
    context: &Context,
    request: Request<RequestBody>,
) -> Response<AnyBody> {
    let response = if request.method() == Method::GET && request.uri().path().starts_with("/events/") {
        follow(context, &request.into_parts().0).await
    } else {
        routes::route(context, request).await.map(|reply| reply.map(Either::Left))
    };
    response.unwrap_or_else(refuse)
}

pub(in crate::server) fn refuse(failure: Failure) -> Response<AnyBody> {
    reply::failure(failure).map(Either::Left)
}

async fn follow(context: &Context, head: &Parts) -> Result<Response<AnyBody>, Failure> {
    context.access.check_host(&head.headers)?;
    context.access.check_caller(&head.headers)?;
    let Some(events) = &context.events else {
        let why = "this server streams no events; start the job with --show-data or `allow_events`";
        return Err(Failure::refused(StatusCode::FORBIDDEN, why));
    };
    let state = percent_decode_str(&head.uri.path()["/events/".len()..]).decode_utf8_lossy();
    // A browser that reconnects sends the header to the same URL, so the header wins.
    let in_header = head.headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()));
    let after = in_header.filter(|id| !id.is_empty()).or_else(|| parameter(head.uri.query()?, "after"));
    let stream = events.follow(&state, after.as_deref()).await?;
    let mut response = reply::ok("text/event-stream", "").map(|_| Either::Right(stream));
    // nginx would otherwise hold events back until its buffer is full.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}
