//! The dashboard's files, and what it needs to know beyond the figures.

use serde::Serialize;

use crate::drpc::Service;
use crate::metrics::{Graph, Histogram, Metrics};

/// Only the dashboard's own files run or load, and no script can turn a string into markup.
pub(super) const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// The content type and the text of the file at this path.
pub(super) fn file(path: &str) -> Option<(&'static str, &'static str)> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/dashboard/style.css" => ("text/css; charset=utf-8", include_str!("style.css")),
        "/dashboard/figures.css" => ("text/css; charset=utf-8", include_str!("figures.css")),
        "/dashboard/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/dashboard/api.js" => (SCRIPT, include_str!("api.js")),
        "/dashboard/browse.js" => (SCRIPT, include_str!("browse.js")),
        "/dashboard/charts.js" => (SCRIPT, include_str!("charts.js")),
        "/dashboard/dom.js" => (SCRIPT, include_str!("dom.js")),
        "/dashboard/format.js" => (SCRIPT, include_str!("format.js")),
        "/dashboard/graph.js" => (SCRIPT, include_str!("graph.js")),
        "/dashboard/history.js" => (SCRIPT, include_str!("history.js")),
        "/dashboard/layout.js" => (SCRIPT, include_str!("layout.js")),
        "/dashboard/main.js" => (SCRIPT, include_str!("main.js")),
        "/dashboard/query.js" => (SCRIPT, include_str!("query.js")),
        "/dashboard/requests.js" => (SCRIPT, include_str!("requests.js")),
        "/dashboard/sql.js" => (SCRIPT, include_str!("sql.js")),
        "/dashboard/status.js" => (SCRIPT, include_str!("status.js")),
        "/dashboard/tables.js" => (SCRIPT, include_str!("tables.js")),
        "/dashboard/tiles.js" => (SCRIPT, include_str!("tiles.js")),
        "/dashboard/timeline.js" => (SCRIPT, include_str!("timeline.js")),
        _ => return None,
    })
}

#[derive(Serialize)]
pub(super) struct Figures {
    run: u32,
    #[serde(flatten)]
    metrics: Metrics,
}

/// The page asks with the query `watching`, since it will ask again and should be told how the job ends.
pub(super) fn figures(service: &dyn Service, run: u32, query: Option<&str>) -> Figures {
    if query == Some("watching") {
        service.note_viewer();
    }
    Figures { run, metrics: service.metrics() }
}

#[derive(Serialize)]
pub(super) struct Topology {
    graph: Graph,
    functions: Vec<String>,
    /// `None` if browsing is off.
    browsable: Option<Vec<String>>,
    /// The upper bound of each bucket of a histogram but the last, in seconds.
    bounds: Vec<f64>,
}

impl Topology {
    pub fn of(service: &dyn Service, functions: Vec<String>) -> Self {
        let mut bounds: Vec<_> =
            Histogram::default().buckets().map(|(bound, _)| bound.as_secs_f64()).collect();
        bounds.pop();
        Self { graph: service.graph(), functions, browsable: service.browsable(), bounds }
    }
}
