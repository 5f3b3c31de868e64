//! Whole jobs stay exact while their servers and connections fail.

use std::sync::Arc;
use std::time::Duration;

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::state::StateSpec;
use leister::store::{MapSpec, Store};

use crate::support::job::*;
use crate::support::*;

/// What a write of counts holds, and a write to the log does not.
const POSTGRES_PUT: &str = "excluded.previous";
const REDIS_PUT: &str = "counts:filled\r\n$1\r\n1";

fn clear(store: &dyn Store) {
    store.delete(&counts()).unwrap();
    store.delete(&MapSpec::log("job")).unwrap();
}

#[test]
fn every_kind_of_state_counts_in_either_store_on_either_path() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    let redis: Arc<dyn Store> = Arc::new(redis.store());
    let postgres: Arc<dyn Store> = Arc::new(postgres.store());
    let placements = [
        (&redis, &redis, true),
        (&postgres, &postgres, false),
        (&postgres, &postgres, true),
        (&postgres, &redis, true),
    ];
    for (log, states, general) in placements {
        let kinds: [fn(Arc<dyn Store>) -> StateSpec; 3] =
            [Opaque::in_store, Transactional::in_store, NonTransactional::in_store];
        for kind in kinds {
            let topology = Input::of(TOTAL).counting(kind(states.clone()));
            topology.accept_inexact();
            topology.start(config(log.clone()).general_path(general)).unwrap().wait().unwrap();
            assert_exact(states);
            clear(log);
            clear(states);
        }
    }
}

#[test]
fn a_job_outlasts_a_restart_of_redis() {
    let mut redis = Redis::start();
    let input = Input::of(200);
    let running = input.counting(Opaque::with_log()).start(config(redis.store())).unwrap();
    wait_until_counted(&redis.store(), 200);
    input.grow_to(600);
    redis.crash();
    input.grow_to(TOTAL);
    redis.resume();
    running.wait().unwrap();
    assert_exact(&redis.store());
}

#[test]
fn a_job_outlasts_a_restart_of_postgres_on_either_path() {
    let mut postgres = Postgres::start();
    for general in [false, true] {
        let input = Input::of(200);
        let config = config(postgres.store()).general_path(general);
        let running = input.counting(Opaque::with_log()).start(config).unwrap();
        wait_until_counted(&postgres.store(), 200);
        input.grow_to(600);
        postgres.crash();
        input.grow_to(TOTAL);
        postgres.resume();
        running.wait().unwrap();
        assert_exact(&postgres.store());
        clear(&postgres.store());
    }
}

fn run_with_cuts(
    store: impl Store + Clone,
    proxy: &Proxy,
    words: &[&'static str],
    state: StateSpec,
    general: bool,
) {
    let input = Input::default();
    let running = input.counting(state).start(config(store.clone()).general_path(general)).unwrap();
    for (numbers, fault) in [(200, Fault::CutBefore), (400, Fault::CutAfter)] {
        proxy.arm_after(words, fault);
        input.grow_to(numbers);
        proxy.wait_until_struck();
        wait_until_counted(&store, numbers);
    }
    input.grow_to(TOTAL);
    running.wait().unwrap();
    assert_exact(&store);
    clear(&store);
}

#[test]
fn a_commit_that_is_cut_before_or_after_the_server_sees_it_counts_once() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    let to_redis = Proxy::to(redis.server.port);
    let to_postgres = Proxy::to(postgres.server.port);
    let commit = [POSTGRES_PUT, "COMMIT\0"];
    run_with_cuts(to_postgres.postgres(), &to_postgres, &commit, NonTransactional::with_log(), false);
    for state in [Opaque::with_log(), Transactional::with_log()] {
        run_with_cuts(to_postgres.postgres(), &to_postgres, &commit, state.clone(), true);
        run_with_cuts(to_redis.redis(), &to_redis, &[REDIS_PUT], state, true);
    }
}

#[test]
fn a_redis_that_lost_its_data_stops_the_job_and_is_refused_afterwards() {
    let mut redis = Redis::with_options("--appendonly no");
    let postgres = Postgres::start();
    let input = Input::of(200);
    let state = Opaque::in_store(redis.store());
    let start = || input.counting(state.clone()).start(config(postgres.store()));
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
fn a_frozen_run_with_an_open_transaction_neither_blocks_nor_disturbs_the_next() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    for general in [false, true] {
        let input = Input::default();
        let patient = proxy.postgres().timeout(Duration::from_secs(3600));
        let old = input.counting(Opaque::with_log()).start(config(patient).general_path(general)).unwrap();
        proxy.arm_after(&[POSTGRES_PUT, "COMMIT\0"], Fault::Freeze);
        input.grow_to(TOTAL);
        proxy.wait_until_struck();

        let new = input.counting(Opaque::with_log()).start(config(postgres.store()).general_path(general));
        let outcome = new.and_then(|new| new.wait());
        proxy.thaw();
        outcome.unwrap();
        assert_fails(old.wait(), ErrorKind::Fenced, "taken over");
        assert_exact(&postgres.store());
        clear(&postgres.store());
    }
}

fn stand_by(direct: impl Store + Clone, proxied: impl Store, proxy: &Proxy, put: &'static str) {
    let input = Input::of(200);
    let old = input.counting(Opaque::with_log()).start(config(proxied)).unwrap();
    let log = direct.open(&MapSpec::log("job").read_only()).unwrap();
    let fence = log.fence().unwrap();
    let writes = || log.lanes().unwrap()[0].sequence;
    let standby = config(direct.clone()).standby(Duration::from_secs(5));
    let standby = input.counting(Opaque::with_log()).start(standby).unwrap();
    wait_until_counted(&direct, 200);
    let before = writes();
    eventually("the writer has shown that it is alive", || writes() > before + 2);
    assert_eq!(log.fence().unwrap(), fence);

    proxy.arm(put, Fault::Freeze);
    input.grow_to(TOTAL);
    let outcome = standby.wait();
    proxy.thaw();
    outcome.unwrap();
    assert_fails(old.wait(), ErrorKind::Fenced, "taken over");
    assert_exact(&direct);
}

#[test]
fn a_standby_in_redis_takes_over_only_when_the_writer_goes_silent() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.server.port);
    stand_by(redis.store(), proxy.redis(), &proxy, REDIS_PUT);
}

#[test]
fn a_standby_in_postgres_takes_over_only_when_the_writer_goes_silent() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    stand_by(postgres.store(), proxy.postgres(), &proxy, POSTGRES_PUT);
}

#[test]
fn a_value_or_a_changed_key_that_json_would_lose_is_refused() {
    fn run<K: leister::Key>(
        postgres: &Postgres,
        key: fn(u8) -> K,
        amounts: &[f64],
    ) -> Result<(), leister::Error> {
        let topology = Topology::new("json");
        let amounts = topology.new_stream("amounts", FixedBatchSpout::new(1, amounts.to_vec()));
        let last = fold((0.0,), |last, amount| *last = (amount,));
        amounts.group_by(move |_| key(1)).persistent_aggregate("last", Opaque::with_log(), last);
        topology.start(Config::new().store(postgres.store()))?.wait()
    }
    #[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
    struct Grown(u8, #[serde(default)] u8);

    let postgres = Postgres::start();
    let error = run(&postgres, |id| (id,), &[1.0, f64::INFINITY]).unwrap_err();
    assert!(error.kind() == leister::ErrorKind::Input && error.to_string().contains("infinity"), "{error}");
    assert_eq!(postgres.sql("SELECT value FROM last"), "[1.0]");
    let error = run(&postgres, |id| Grown(id, 0), &[1.0]).unwrap_err();
    assert_eq!(error.kind(), leister::ErrorKind::Mismatch, "{error}");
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

#[test]
fn a_nul_that_an_index_cannot_take_is_rejected_even_if_the_index_is_new() {
    let postgres = Postgres::start();
    let input = Input::of(200);
    let rejected = CollectSink::new();
    let topology = Topology::new("job");
    let key = |number: &u64| if *number == 500 { "\0".to_owned() } else { (number % 2).to_string() };
    let state =
        input.stream(&topology).group_by(key).persistent_aggregate("counts", Opaque::with_log(), Count);
    state.rejected_stream().sink("rejected", rejected.clone());
    let running = topology.start(config(postgres.store())).unwrap();
    wait_until_counted(&postgres.store(), 200);
    postgres.sql("CREATE INDEX ON counts ((key::jsonb ->> 0))");
    input.grow_to(TOTAL);
    running.wait().unwrap();
    assert_eq!(postgres.sql("SELECT key, value FROM counts ORDER BY 1"), "\"0\"|499\n\"1\"|500");
    assert_eq!(rejected.rows().len(), 1);
}
