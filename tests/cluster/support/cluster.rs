use std::sync::Arc;
use std::time::Duration;

use harness::free_address;
use leister::Running;
use leister::prelude::*;
use leister::store::Store;

pub const SECRET: &str = "known to the whole cluster";

/// What the processes of a cluster have in common.
#[derive(Clone)]
pub struct Cluster {
    pub addresses: Vec<String>,
    pub workers: usize,
    store: Arc<dyn Store>,
}

impl Cluster {
    pub fn new(processes: usize, workers: usize, store: impl Store) -> Self {
        Self { addresses: (0..processes).map(|_| free_address()).collect(), workers, store: Arc::new(store) }
    }

    pub fn config(&self, process: usize) -> Config {
        let config = Config::new().store(self.store.clone()).workers(self.workers);
        config
            .cluster(&self.addresses, process)
            .cluster_secret(SECRET)
            .retry_backoff(Duration::from_millis(5))
    }

    /// Starts every process. Gives them, and what `build` gave for process 0.
    pub fn start<T>(&self, build: impl Fn(&Topology, usize) -> T) -> (Vec<Running>, T) {
        self.start_with(|config| config, build)
    }

    pub fn start_with<T>(
        &self,
        adjust: impl Fn(Config) -> Config,
        build: impl Fn(&Topology, usize) -> T,
    ) -> (Vec<Running>, T) {
        let start = |process| {
            let topology = Topology::new("job");
            let built = build(&topology, process);
            (topology.start(adjust(self.config(process))).unwrap(), built)
        };
        let (processes, mut built): (Vec<_>, Vec<_>) = (0..self.addresses.len()).map(start).unzip();
        (processes, built.swap_remove(0))
    }
}
