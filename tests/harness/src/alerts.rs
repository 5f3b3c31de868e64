//! The manual's alerts, evaluated by a real Prometheus that scrapes a job.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::http::Client;
use crate::server::Server;
use crate::{PATIENCE, eventually};

const MANUAL: &str = include_str!("../../../docs/operations.md");

/// The name and the expression of each.
pub fn documented() -> Vec<(&'static str, &'static str)> {
    let table = MANUAL.lines().skip_while(|line| !line.starts_with("| Alert on |")).skip(2);
    let rows = table.take_while(|line| line.starts_with('|'));
    rows.map(|row| (row.split('|').nth(1).unwrap().trim(), row.split('`').nth(1).unwrap())).collect()
}

pub struct Prometheus(Server);

impl Prometheus {
    /// Returns once it has scraped the job at this URL.
    pub fn scraping(url: &str) -> Self {
        let mut server = Server::new();
        let target = url.strip_prefix("http://").unwrap();
        let job =
            format!("{{job_name: job, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}");
        std::fs::write(server.path("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
        let listen = format!("--web.listen-address=127.0.0.1:{}", server.port);
        let args = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", &listen];
        server.launch("prometheus", &args, "Server is ready");
        let prometheus = Self(server);
        eventually("the job is scraped", || prometheus.holds("leister_committed_txid"));
        prometheus
    }

    /// Whether an expression gives any sample.
    pub fn holds(&self, expression: &str) -> bool {
        std::thread::sleep(Duration::from_millis(20));
        let query: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        // HTTP/1.0, so that the reply is not in chunks.
        let mut client = Client::new(SocketAddr::from(([127, 0, 0, 1], self.0.port)));
        let reply = client.send(format!("GET /api/v1/query?query={query} HTTP/1.0\r\n\r\n")).rest();
        let reply = String::from_utf8(reply).unwrap();
        assert!(reply.contains(r#""status":"success""#), "{expression}: {reply}");
        !reply.contains(r#""result":[]"#)
    }

    /// Waits until just these alerts fire. Five seconds stand in for a range of five minutes.
    #[track_caller]
    pub fn expect(&self, alerts: &[&str]) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let firing =
                documented().into_iter().filter(|(_, rule)| self.holds(&rule.replace("[5m]", "[5s]")));
            let firing: Vec<_> = firing.map(|(name, _)| name).collect();
            if firing == alerts {
                return;
            }
            assert!(Instant::now() < deadline, "{firing:?} fire, and not {alerts:?}");
        }
    }
}
