//! A throw-away Redis server for tests and benchmarks.
#![cfg(unix)]

use harness::server::{Server, output};

pub struct Redis {
    pub server: Server,
    args: Vec<String>,
}

impl Redis {
    pub fn start() -> Self {
        Self::with(Server::new(), "--appendonly yes --appendfsync always")
    }

    pub fn with_options(options: &str) -> Self {
        Self::with(Server::new(), options)
    }

    pub fn with_tls() -> Self {
        Self::with_tls_and("--tls-auth-clients no")
    }

    pub fn with_tls_and(options: &str) -> Self {
        let server = Server::new();
        server.make_certificates();
        let files = "--tls-cert-file server.pem --tls-key-file server.key";
        let options = format!("--port 0 --tls-port {} {files} {options}", server.port);
        Self::with(server, &options)
    }

    fn with(server: Server, options: &str) -> Self {
        let args = format!("--bind 127.0.0.1 --port {} {options}", server.port);
        let args = args.split_whitespace().chain(["--save", ""]).map(String::from).collect();
        let mut redis = Self { server, args };
        redis.resume();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.server.port)
    }

    pub fn crash(&mut self) {
        self.server.kill();
    }

    pub fn resume(&mut self) {
        self.server.launch("redis-server", &self.args, "Ready to accept connections");
    }

    /// What `redis-cli` prints.
    pub fn cli(&self, args: &[&str]) -> String {
        output(
            self.server.command("redis-cli").args(["-p", &self.server.port.to_string(), "--raw"]).args(args),
        )
    }
}
