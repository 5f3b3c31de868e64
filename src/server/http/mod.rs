//! HTTP/1.1.

mod body;
mod browse;
mod control;
mod inspect;
mod parameter;
mod query;
mod reply;
mod respond;
mod routes;
mod write_deadline;

use std::convert::Infallible;
use std::io;
use std::pin::pin;

use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

pub(super) use self::body::RequestBody;
pub(super) use self::respond::{AnyBody, refuse, respond};
use self::write_deadline::WriteDeadline;
use super::connection::Connection;

/// The request line and the headers together, and so the longest argument in a URL.
const MAX_HEAD_BYTES: usize = 64 << 10;

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: &mut Connection,
) -> io::Result<()> {
    let context = &*connection.context;
    let admitted = connection.admitted;
    let service = service_fn(|request: Request<Incoming>| async move {
        // A server that is only busy must not be restarted for it, and its metrics are wanted most then.
        let reply = if admitted || matches!(request.uri().path(), "/healthz" | "/metrics") {
            respond(context, request.map(|body| body.map_err(Into::into).boxed_unsync())).await
        } else {
            refuse(context.too_many_connections())
        };
        Ok::<_, Infallible>(reply)
    });
    let stream = TokioIo::new(WriteDeadline::new(stream, context.limits.transfer_timeout));
    let mut served = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            // This clock starts when the last reply ends, so it covers idle clients and trickling ones.
            .header_read_timeout(context.limits.idle_timeout)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(MAX_HEAD_BYTES)
            .keep_alive(admitted)
            .half_close(true)
            .title_case_headers(true)
            .serve_connection(stream, service)
    );
    tokio::select! {
        biased;
        result = &mut served => return result.map_err(io::Error::other),
        () = connection.stopping.wait() => {}
    }
    served.as_mut().graceful_shutdown();
    served.await.map_err(io::Error::other)
}
