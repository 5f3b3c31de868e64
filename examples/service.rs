//! A web service that counts visits exactly once. A POST is acknowledged after its commit, with a count that
//! includes it. A client that gets no answer sends the request again, with the same key.
//!
//! ```text
//! curl -X POST -H 'Idempotency-Key: 7f3a' http://ADDR/visits/home
//! curl http://ADDR/visits/home
//! ```
//!
//! On loopback, the same port has the dashboard and the other routes under `/leister/`.

use std::path::PathBuf;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use clap::Parser;
use leister::Client;
use leister::prelude::*;
use leister::server::{Routes, ServerConfig};
use leister::spout::Pusher;

const RESEND_WITHIN: Duration = Duration::from_secs(24 * 3600);
const MAX_NAME_BYTES: usize = 255;

#[derive(Parser)]
struct Flags {
    /// Keep the counts in this folder
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    http: String,
}

#[derive(Clone)]
struct App {
    /// A page, and the request's key.
    visits: Pusher<(String, String)>,
    counts: MapState<String, u64>,
    client: Client,
}

type Reply = Result<String, (StatusCode, String)>;

async fn visit(State(app): State<App>, Path(page): Path<String>, headers: HeaderMap) -> Reply {
    let key = headers.get("Idempotency-Key").and_then(|key| key.to_str().ok()).unwrap_or_default();
    if key.is_empty() || key.len().max(page.len()) > MAX_NAME_BYTES {
        let rule =
            format!("send an Idempotency-Key header; it and the page take up to {MAX_NAME_BYTES} bytes\n");
        return Err((StatusCode::BAD_REQUEST, rule));
    }
    let receipt = app.visits.send_async((page.clone(), key.to_owned())).await;
    receipt.await.map_err(unavailable)?;
    count(State(app), Path(page)).await
}

async fn count(State(app): State<App>, Path(page): Path<String>) -> Reply {
    let answer = app.client.get(&app.counts, page).await.map_err(unavailable)?;
    Ok(format!("{}\n", answer.value.unwrap_or(0)))
}

fn unavailable(error: leister::Error) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let listener = tokio::net::TcpListener::bind(&flags.http).await?;

    let topology = Topology::new("service");
    let (spout, visits) = PushSpout::<(String, String)>::bounded(10_000);
    let counts = topology
        .new_stream("visits", spout)
        .dedup("requests", Opaque::with_log(), RESEND_WITHIN, Clone::clone)
        .group_by_key()
        .persistent_aggregate("counts", Opaque::with_log(), Count);
    let running = topology.start_async(flags.data_dir.iter().fold(Config::new(), Config::data_dir)).await?;

    let client = running.client();
    let stopper = running.client();
    ctrlc::set_handler(move || drop(stopper.stop()))?;
    let stopped = client.stopped();
    let mut routes = axum::Router::new().route("/visits/{page}", get(count).post(visit));
    if listener.local_addr()?.ip().is_loopback() {
        let access = ServerConfig::new().allow_unauthenticated().allow_events().allow_inspect();
        routes = routes.nest_service("/leister/", Routes::new(running.client(), &access)?);
    }
    eprintln!("serving http://{}", listener.local_addr()?);
    let server = axum::serve(listener, routes.with_state(App { visits, counts, client }));
    server.with_graceful_shutdown(async { drop(stopped.await) }).await?;
    Ok(running.client().stopped().await?)
}
