use hyper::header::{ALLOW, CONTENT_SECURITY_POLICY, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::body::RequestBody;
use super::reply::{self, Reply};
use super::{control, inspect, query};
use crate::metrics::Status;
use crate::server::context::Context;
use crate::server::dashboard;
use crate::server::failure::Failure;

const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) async fn route(context: &Context, request: Request<RequestBody>) -> Result<Reply, Failure> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let reads = matches!(head.method, Method::GET | Method::HEAD);
    context.access.check_host(&head.headers)?;

    if let Some(call) = path.strip_prefix("/drpc/") {
        context.access.check_caller(&head.headers)?;
        let (function, args) = call.split_once('/').unwrap_or((call, ""));
        return Ok(match head.method {
            _ if reads => query::get(context, function, args).await,
            Method::POST if args.is_empty() => query::post(context, function, body).await,
            _ => wrong_method(if args.is_empty() { "GET, HEAD, POST" } else { "GET, HEAD" }),
        });
    }
    if let Some(action) = path.strip_prefix("/control/") {
        context.access.check_caller(&head.headers)?;
        return match head.method {
            Method::POST => control::post(context, action, body).await,
            _ => Ok(wrong_method("POST")),
        };
    }
    if !reads {
        return Ok(wrong_method("GET, HEAD"));
    }
    if let Some(reply) = open_to_all(context, path) {
        return Ok(reply);
    }
    context.access.check_caller(&head.headers)?;
    match path {
        _ if path == "/inspect" || path.starts_with("/inspect/") => inspect::get(context, &head.uri).await,
        "/metrics" => Ok(reply::ok(PROMETHEUS, context.to_prometheus())),
        "/topology.mmd" => Ok(reply::ok(reply::TEXT, context.service.graph().to_mermaid())),
        "/dashboard/topology.json" => {
            reply::json(&dashboard::Topology::of(&*context.service, context.functions()))
        }
        "/dashboard/metrics.json" => {
            reply::json(&dashboard::figures(&*context.service, context.run, head.uri.query()))
        }
        "/dashboard/state.json" => super::browse::get(context, head.uri.query().unwrap_or_default()).await,
        _ => Err(Failure::refused(StatusCode::NOT_FOUND, "no such page; queries go to /drpc/FUNCTION/ARGS")),
    }
}

fn open_to_all(context: &Context, path: &str) -> Option<Reply> {
    match path {
        "/healthz" => Some(probe(context, |status| status != Status::Stopped)),
        "/readyz" => Some(probe(context, |status| {
            matches!(status, Status::Running | Status::Paused | Status::Finished)
        })),
        _ => {
            let (content_type, text) = dashboard::file(path)?;
            let mut reply = reply::ok(content_type, text);
            reply.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(dashboard::POLICY));
            Some(reply)
        }
    }
}

fn probe(context: &Context, passes: fn(Status) -> bool) -> Reply {
    let status = context.service.status();
    let mut reply = reply::ok(reply::TEXT, status.as_str());
    if !passes(status) {
        *reply.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    reply
}

fn wrong_method(allowed: &'static str) -> Reply {
    let why = format_args!("this path takes {allowed}");
    let mut reply = reply::failure(Failure::refused(StatusCode::METHOD_NOT_ALLOWED, why));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}
