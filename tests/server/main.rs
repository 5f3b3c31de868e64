//! The server in front of real topologies. Its protocols, limits and access rules are tested in `src/server`.

#![allow(clippy::unwrap_used)]

mod answers;
mod events;
mod figures;
mod gate;
mod job;
mod mounted;
mod observing;
mod overload;
mod restoring;

use std::net::SocketAddr;

use leister::Running;
use leister::prelude::*;

use self::gate::Gate;
use self::job::{Cycle, word_count};
use harness::http::{Client, get};
use harness::{PATIENCE, eventually};

const ANY_PORT: &str = "127.0.0.1:0";

struct Serving {
    running: Running,
    addr: SocketAddr,
    _data: tempfile::TempDir,
}

/// Two workers and a deadline that no slow machine misses, unless `adjust` says otherwise.
fn serve(topology: Topology, adjust: impl FnOnce(Config) -> Config) -> Serving {
    let data = tempfile::tempdir().unwrap();
    let config = Config::new().data_dir(data.path()).workers(2).query_timeout(PATIENCE).http(ANY_PORT);
    let running = topology.start(adjust(config)).unwrap();
    Serving { addr: running.http_addr().unwrap(), running, _data: data }
}

fn pets() -> Cycle {
    Cycle::new(vec!["cat dog cat".into()])
}

fn wait_for_cats(addr: SocketAddr, cats: u64) {
    let mut client = Client::new(addr);
    eventually("the cats are counted", || client.get("/drpc/words/cat").ok() == format!("[[{cats}]]"));
}
