use std::net::TcpListener;
use std::sync::Arc;

use leister::prelude::*;
use leister::store::{BackingMap, Capabilities, MapSpec, MemoryStore, Store};

use crate::support::{sorted, table};

/// The members of this cluster are threads, so memory can stand in for their database.
struct Shared(MemoryStore);

impl Store for Shared {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.capabilities();
        capabilities.shared = true;
        capabilities.transactions = false;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        self.0.open(map)
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.0.delete(map)
    }
}

/// Runs a cluster until it has taken the writes, and gives the best three keys with their ranks and their digit's count.
fn run(store: &MemoryStore, members: usize, writes: Vec<(u32, Option<u32>)>) -> Vec<(u32, (usize, u64))> {
    let ports: Vec<_> = (0..members).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    let addresses: Vec<_> = ports.into_iter().map(|port| port.local_addr().unwrap().to_string()).collect();
    let start = |index| {
        let topology = Topology::new("scores");
        let (spout, pusher) = PushSpout::<Vec<_>>::bounded(1);
        let scores = table("scores", topology.new_stream("writes", spout).flat_map(|writes| writes)).view();
        let digits = scores.clone().regroup(|key: u32, _| (key % 10, ())).count();
        let leaders =
            scores.top(3, |_, score: &u32| *score).regroup(|key, ranked| (key % 10, (key, ranked.rank)));
        let leaders = leaders.join(digits).regroup(|_, ((key, rank), count)| (key, (rank, count)));
        let leaders = leaders.reduce(|_, rows| *rows[0]).materialize("leaders");
        let config = Config::new().workers(2).store(Shared(store.clone()));
        let config = config.cluster(&addresses, index).cluster_secret("a secret that only this test knows");
        (topology.start(config).unwrap(), pusher, leaders)
    };
    let mut members: Vec<_> = std::thread::scope(|scope| {
        let starting: Vec<_> = (0..members).map(|index| scope.spawn(move || start(index))).collect();
        starting.into_iter().map(|member| member.join().unwrap()).collect()
    });
    let (running, pusher, leaders) = members.remove(0);
    pusher.send(writes).wait().unwrap();
    let rows = running.client().scan(&leaders).wait().unwrap().value;
    running.shutdown().unwrap();
    sorted(rows)
}

#[test]
fn a_view_spans_a_cluster_and_is_rebuilt_by_a_larger_one() {
    let store = MemoryStore::new();
    let first = run(&store, 2, (0..200).map(|key| (key, Some(key))).collect());
    assert_eq!(first, [(197, (3, 20)), (198, (2, 20)), (199, (1, 20))]);
    let second = run(&store, 3, vec![(199, None), (9, Some(500))]);
    assert_eq!(second, [(9, (1, 19)), (197, (3, 20)), (198, (2, 20))]);
}
