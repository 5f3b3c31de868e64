//! A primary with replicas and sentinels.

use std::fs;

use harness::server::Server;
use leister::store::RedisStore;

use crate::support::*;

pub struct Sentinel(pub Server);

impl Sentinel {
    /// Watches the primary at a port under the name `main`, with these further lines of configuration.
    pub fn start(primary: u16, quorum: usize, more: &str) -> Self {
        let server = Server::new();
        let port = server.port;
        let text = format!(
            "bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {primary} {quorum}\n\
             sentinel failover-timeout main 10000\n{}\n",
            more.replace("PORT", &port.to_string())
        );
        fs::write(server.path("given.conf"), text).unwrap();
        // The sentinel rewrites its file, so that must be its user's.
        harness::server::output(server.command("cp").args(["given.conf", "sentinel.conf"]));
        let mut sentinel = Self(server);
        sentinel.resume();
        sentinel
    }

    pub fn resume(&mut self) {
        self.0.launch("redis-server", &["sentinel.conf", "--sentinel"], "+monitor");
    }

    pub fn ask(&self, command: &str) -> String {
        let mut cli = self.0.command("redis-cli");
        cli.args(["-p", &self.0.port.to_string(), "--raw", "SENTINEL"]).args(command.split(' '));
        harness::server::output(&mut cli)
    }

    /// Makes it watch this server, as after a failover in which the old primary was out of its reach.
    pub fn switch_to(&mut self, redis: &Redis, epoch: u64) {
        self.0.kill();
        let (own, port) = (self.0.port, redis.server.port);
        let text = format!(
            "bind 127.0.0.1\nport {own}\nsentinel monitor main 127.0.0.1 {port} 1\n\
             sentinel config-epoch main {epoch}\n{PATIENT}\n"
        );
        fs::write(self.0.path("sentinel.conf"), text).unwrap();
        self.resume();
    }
}

/// Such a sentinel starts no failover by itself, however slow the machine is.
pub const PATIENT: &str = "sentinel down-after-milliseconds main 600000";

pub fn url_of(sentinels: &[Sentinel]) -> String {
    let hosts: Vec<_> = sentinels.iter().map(|it| format!("127.0.0.1:{}", it.0.port)).collect();
    format!("redis+sentinel://{}/main", hosts.join(","))
}

pub struct Watched {
    /// The first begins as the primary.
    pub servers: Vec<Redis>,
    pub sentinels: Vec<Sentinel>,
}

impl Watched {
    pub fn start(replicas: usize, sentinels: usize, more: &str) -> Self {
        let options = "--repl-diskless-sync-delay 0";
        let mut servers = vec![Redis::with_options(options)];
        let port = servers[0].server.port;
        let replica = || Redis::with_options(&format!("{options} --replicaof 127.0.0.1 {port}"));
        servers.extend(std::iter::repeat_with(replica).take(replicas));
        for replica in &servers[1..] {
            eventually("the replica has a copy", || replica.cli(&["INFO"]).contains("master_link_status:up"));
        }
        let all: Vec<_> = (0..sentinels).map(|_| Sentinel::start(port, sentinels / 2 + 1, more)).collect();
        for sentinel in &all {
            eventually("the sentinel knows the replicas", || {
                sentinel.ask("REPLICAS main").matches("master-link-status\nok").count() == replicas
            });
        }
        Self { servers, sentinels: all }
    }

    pub fn store(&self) -> RedisStore {
        RedisStore::new(url_of(&self.sentinels)).unwrap()
    }

    /// Has the first replica stop following, and take writes.
    pub fn promote(&self) {
        assert_eq!(self.servers[1].cli(&["REPLICAOF", "NO", "ONE"]), "OK");
    }

    /// Has the sentinels name the first replica, and never speak to the old primary again.
    pub fn switch(&mut self) {
        self.sentinels.iter_mut().for_each(|sentinel| sentinel.switch_to(&self.servers[1], 1));
    }
}
