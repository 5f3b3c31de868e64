//! Whole jobs stay exact while their server and connections fail.

use std::time::Duration;

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;

use crate::support::job::*;
use crate::support::*;

#[test]
fn a_frozen_run_with_an_open_transaction_neither_blocks_nor_disturbs_the_next() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    for general in [false, true] {
        let input = Input::default();
        let patient = proxy.store().timeout(Duration::from_secs(3600));
        let old = input.counting(Opaque::with_log()).start(config(patient).general_path(general)).unwrap();
        proxy.arm_after(&[PUT_COUNTS, "COMMIT\0"], Fault::Freeze);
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
