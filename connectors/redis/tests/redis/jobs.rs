//! Whole jobs stay exact while their server and connections fail.

use std::time::Duration;

use leister::ErrorKind;
use leister::prelude::*;

use crate::support::job::*;
use crate::support::*;

#[test]
fn a_redis_that_lost_its_data_stops_the_job_and_is_refused_afterwards() {
    let mut redis = Redis::with_options("--appendonly no");
    let log = Redis::start();
    let input = Input::of(200);
    let state = Opaque::in_store(redis.store());
    let start = || input.counting(state.clone()).start(config(log.store()));
    let running = start().unwrap();
    wait_until_counted(&redis.store(), 200);
    redis.crash();
    redis.resume();
    input.grow_to(TOTAL);
    assert_fails(running.wait(), ErrorKind::Mismatch, "lost");
    assert_fails(start(), ErrorKind::Mismatch, "lost");
    assert_eq!(redis.cli(&["DBSIZE"]), "0");
}

#[test]
fn a_batch_of_large_values_fits_the_memory_that_redis_allows_a_client() {
    struct Page;
    impl leister::aggregate::Combiner<u64> for Page {
        type Value = String;

        fn zero(&self) -> String {
            String::new()
        }

        fn init(&self, _: &u64) -> String {
            "x".repeat(1 << 20)
        }

        fn combine(&self, total: &mut String, part: String) {
            total.push_str(&part);
        }
    }

    // Like the query buffer's limit in newer servers, this one counts what a transaction has queued.
    let redis = Redis::with_options("--maxmemory-clients 40mb");
    let topology = Topology::new("job");
    Input::of(TOTAL)
        .stream(&topology)
        .filter(|number| *number == 0)
        .flat_map(|_| 0..64_u64)
        .group_by(|number| *number)
        .persistent_aggregate("pages", Opaque::with_log(), Page);
    let config = config(redis.store()).max_outage(Duration::from_secs(1));
    topology.start(config).unwrap().wait().unwrap();
    assert_eq!(redis.cli(&["HLEN", "leister:pages"]), "64");
}
