//! The `/control` routes, which pause, resume and back up the job.

use hyper::StatusCode;
use serde_json::json;

use super::body::{self, RequestBody};
use super::reply::{self, Reply};
use crate::server::context::Context;
use crate::server::failure::Failure;
use crate::{Client, Error, ErrorKind};

const MAX_PATH_BYTES: usize = 4096;

pub(super) async fn post(context: &Context, action: &str, body: RequestBody) -> Result<Reply, Failure> {
    let Some(client) = &context.controlled else {
        let why = "this server takes no orders; start the job with a token and --allow-control";
        return Err(Failure::refused(StatusCode::FORBIDDEN, why));
    };
    match action {
        "pause" => reply::json(&json!({ "txid": client.pause().await.map_err(refusal)? })),
        "resume" => {
            client.resume();
            reply::json(&json!({}))
        }
        "backup" => {
            let dir = String::from_utf8(body::read(context, body, "path", MAX_PATH_BYTES).await?.0).ok();
            let Some(dir) = dir.and_then(|dir| std::path::absolute(dir).ok()) else {
                return Err(Failure::refused(
                    StatusCode::BAD_REQUEST,
                    "the body must be a folder's path, in UTF-8",
                ));
            };
            back_up(client, &dir).await.map_err(refusal)?;
            reply::json(&json!({ "dir": dir.to_string_lossy() }))
        }
        _ => Err(Failure::refused(StatusCode::NOT_FOUND, "the actions are pause, resume and backup")),
    }
}

#[cfg(feature = "embedded")]
async fn back_up(client: &Client, dir: &std::path::Path) -> Result<(), Error> {
    client.backup(dir).await
}

#[cfg(not(feature = "embedded"))]
async fn back_up(_: &Client, _: &std::path::Path) -> Result<(), Error> {
    Err(Error::new(
        ErrorKind::Config,
        "this job has no embedded store; back a database up with its own tools",
    ))
}

fn refusal(error: Error) -> Failure {
    let status = match error.kind() {
        ErrorKind::Config | ErrorKind::Failed | ErrorKind::Overloaded => StatusCode::CONFLICT,
        ErrorKind::Stopped | ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Failure::refused(status, error)
}
