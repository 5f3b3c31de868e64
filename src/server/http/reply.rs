use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{
    CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{Response, StatusCode};
use serde::Serialize;

use crate::server::failure::Failure;

pub(super) type Reply = Response<Full<Bytes>>;

pub(super) const JSON: &str = "application/json";
pub(super) const TEXT: &str = "text/plain; charset=utf-8";

/// Every reply declares its type and forbids guessing, so a browser never takes users' text for a page.
pub(super) fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    let headers = reply.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}

pub(super) fn json(value: &impl Serialize) -> Result<Reply, Failure> {
    let body = serde_json::to_vec(value)
        .map_err(|error| Failure::refused(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(ok(JSON, body))
}

/// Storm's error body.
pub(super) fn failure(failure: Failure) -> Reply {
    let error = failure.storm_type.map_or_else(|| failure.status.to_string(), |kind| kind.name().to_owned());
    let mut reply =
        ok(JSON, serde_json::json!({ "error": error, "errorMessage": failure.message }).to_string());
    *reply.status_mut() = failure.status;
    let (name, value) = match failure.status {
        StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
        StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
        _ => return reply,
    };
    reply.headers_mut().insert(name, HeaderValue::from_static(value));
    reply
}
