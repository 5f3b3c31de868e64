//! A log in one kind of database, with its states in another.

use leister::prelude::*;
use leister::store::{PostgresStore, RedisStore};
use test_postgres::Postgres;
use test_redis::Redis;

#[test]
fn a_log_in_postgres_resumes_counts_in_redis() {
    let postgres = Postgres::start();
    let redis = Redis::start();
    for (numbers, even) in [(100_u64, "50"), (300, "150")] {
        let topology = Topology::new("job");
        let state = NonTransactional::in_store(RedisStore::new(redis.url()).unwrap());
        topology
            .new_stream("numbers", FixedBatchSpout::new(10, 0..numbers))
            .group_by(|number| number % 2)
            .persistent_aggregate("counts", state, Count);
        topology.accept_inexact();
        let config = Config::new().store(PostgresStore::new(postgres.url()).unwrap());
        topology.start(config).unwrap().wait().unwrap();
        assert_eq!(redis.cli(&["HVALS", "leister:counts"]), format!("{even}\n{even}"));
    }
}
