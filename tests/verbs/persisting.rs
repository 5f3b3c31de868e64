use leister::prelude::*;
use leister::state::StateSpec;
use leister::store::MemoryStore;
use leister::{Emitter, ErrorKind};

use crate::support::*;

const SALES: &[&[(char, u32)]] = &[&[('a', 1), ('b', 2), ('a', 3)], &[], &[('a', 4)]];
const KINDS: [fn() -> StateSpec; 3] = [Opaque::memory, Transactional::memory, NonTransactional::memory];

#[test]
fn a_grouped_state_emits_the_new_value_of_each_key_that_a_batch_touches() {
    for kind in KINDS {
        check_batches(
            SALES,
            |all| all.group_by_key().persistent_aggregate("sums", kind(), Sum).new_values_stream(),
            &[&[('a', 4), ('b', 2)], &[], &[('a', 8)]],
        );
        check_batches(
            SALES,
            |all| all.group_by_key().persistent_aggregate("digits", kind(), digits()).new_values_stream(),
            &[&[('a', 13), ('b', 2)], &[], &[('a', 134)]],
        );
    }
}

#[test]
fn a_global_combiner_emits_for_an_empty_batch_and_a_reducer_does_not() {
    let numbers: &[&[u32]] = &[&[], &[1, 2, 3], &[], &[4]];
    check_batches(
        numbers,
        |all| all.persistent_aggregate("sum", Opaque::memory(), Sum).new_values_stream(),
        &[&[((), 0)], &[((), 6)], &[((), 6)], &[((), 10)]],
    );
    check_batches(
        numbers,
        |all| all.persistent_aggregate("digits", Opaque::memory(), digits()).new_values_stream(),
        &[&[], &[((), 123)], &[], &[((), 1234)]],
    );
    check_batches(
        numbers,
        |all| all.persistent_aggregate("last", Opaque::memory(), Latest).new_values_stream(),
        &[&[((), None)], &[((), Some(3))], &[((), Some(3))], &[((), Some(4))]],
    );
}

#[test]
fn a_chain_persists_under_one_key() {
    check_batches(
        SALES,
        |all| {
            let chain =
                all.group_by_key().chained_agg().aggregate(Count).named("count").aggregate(Max).named("max");
            chain.persistent_aggregate("sales", Opaque::memory()).new_values_stream()
        },
        &[&[('a', (2, Some(3))), ('b', (1, Some(2)))], &[], &[('a', (3, Some(4)))]],
    );
    check_batches(
        SALES,
        |all| {
            let chain = all
                .chained_agg()
                .aggregate(Count)
                .named("count")
                .aggregate_of(|sale| sale.1, Sum)
                .named("sum");
            chain
                .persistent_aggregate("sales", Opaque::memory())
                .new_values_stream()
                .map(|((), totals)| totals)
        },
        &[&[(3, 6)], &[(3, 6)], &[(4, 10)]],
    );
}

#[test]
fn a_state_machine_gets_each_keys_tuples_in_the_order_read() {
    for (_, config) in configs() {
        let topology = Topology::new("order");
        let numbers = topology.new_stream("numbers", FixedBatchSpout::new(7000, 0..20_000_u32));
        let step =
            |_: &u32, last: &mut leister::state::Slot<'_, u32, u32>, n: u32, out: &mut Emitter<'_, u32>| {
                out.emit(last.set(n).map_or(5, |last| n.wrapping_sub(last)));
            };
        let (_, gaps) = numbers.group_by(|n| n % 5).persistent_each("last", Opaque::memory(), step);
        let gaps = gaps.group_by(|&gap| gap).persistent_aggregate("gaps", Opaque::memory(), Count);
        let running = drain(topology, config).unwrap();
        assert_eq!(running.client().scan(&gaps).wait().unwrap().value, [(5, 20_000)]);
    }
}

/// Zero closes an account, and emits its balance.
fn accounts(all: Stream<(char, u32)>) -> (MapState<char, u32>, Stream<(char, u32)>) {
    all.group_by_key().persistent_each("accounts", Opaque::with_log(), |&key, balance, amount, out| {
        match amount {
            0 => out.emit_all(balance.remove().map(|balance| (key, balance))),
            _ => *balance.get_or_default() += amount,
        }
    })
}

const PAYMENTS: &[&[(char, u32)]] =
    &[&[('a', 1), ('b', 2), ('c', 3)], &[], &[('a', 0), ('b', 0), ('b', 5), ('z', 0)], &[('a', 7), ('c', 0)]];

#[test]
fn a_removed_key_starts_afresh() {
    check_batches(PAYMENTS, |all| accounts(all).1, &[&[], &[], &[('a', 1), ('b', 2)], &[('c', 3)]]);
}

#[test]
fn a_state_is_sunk_as_its_changes() {
    let first = [('a', Some(1)), ('b', Some(2)), ('c', Some(3))];
    check_batches(
        PAYMENTS,
        |all| accounts(all).0.changes_stream(),
        &[&first, &[], &[('a', None), ('b', Some(5))], &[('a', Some(7)), ('c', None)]],
    );
    check_batches(
        &PAYMENTS[..3],
        |all| accounts(all).0.new_values_stream(),
        &[PAYMENTS[0], &[], &[('b', 5)]],
    );
}

#[test]
fn a_state_is_sunk_as_a_table_for_each_batch() {
    check_batches(
        PAYMENTS,
        |all| accounts(all).0.table_stream(),
        &[PAYMENTS[0], PAYMENTS[0], &[('b', 5), ('c', 3)], &[('a', 7), ('b', 5)]],
    );
}

#[test]
fn a_table_after_a_restart_has_the_stored_keys_and_not_the_removed_ones() {
    let store = MemoryStore::new();
    let tables = Output::new();
    for (batches, workers) in [(1, 1), (3, 3), (4, 2)] {
        let topology = Topology::new("accounts");
        tables.take(
            "tables",
            accounts(topology.new_stream("payments", scattered(&PAYMENTS[..batches]))).0.table_stream(),
        );
        drain(topology, config(workers).store(store.clone())).unwrap().shutdown().unwrap();
    }
    assert_eq!(
        sorted(tables.batches(4)),
        [PAYMENTS[0], PAYMENTS[0], &[('b', 5), ('c', 3)], &[('a', 7), ('b', 5)]]
    );
}

#[test]
fn none_is_a_value_like_any_other() {
    let store = MemoryStore::new();
    for _ in 0..2 {
        let topology = Topology::new("options");
        let keys = topology.new_stream("keys", scattered(&[['a']])).group_by(|&key| key);
        let (state, _): (_, Stream<()>) =
            keys.persistent_each("options", Opaque::with_log(), |_, slot, _, _| _ = slot.set(None::<u32>));
        let running = drain(topology, Config::new().workers(3).store(store.clone())).unwrap();
        assert_eq!(running.client().get_many(&state, ['a', 'b']).wait().unwrap().value, [Some(None), None]);
    }
}

/// The sums of each batch, and `None` for each part that was set aside.
fn sums_and_rejects<K: leister::Key>(state: &MapState<K, f64>) -> Stream<Option<i64>> {
    state.new_values_stream().map(|(_, sum)| Some(sum as i64)).merge(state.rejected_stream().map(|_| None))
}

#[test]
fn a_number_that_cannot_be_added_is_set_aside_and_the_rest_count() {
    let sum = |global| {
        move |all: Stream<Option<u32>>| {
            let all = all.map(|n| n.map_or(f64::NAN, f64::from));
            match global {
                true => sums_and_rejects(&all.persistent_aggregate("sum", Opaque::memory(), Sum)),
                false => sums_and_rejects(&all.group_by(|_| 'k').persistent_aggregate(
                    "sum",
                    Opaque::memory(),
                    Sum,
                )),
            }
        }
    };
    for global in [false, true] {
        check_batches(
            &[&[None, Some(1), Some(2)], &[Some(3), None, Some(4)]],
            sum(global),
            &[&[None, Some(3)], &[None, Some(10)]],
        );
    }
}

#[test]
fn an_overflow_that_nothing_reads_stops_the_job_and_names_the_key() {
    for (_, config) in configs() {
        let error = run(config, &[&[('a', u64::MAX)], &[('a', 1)]], |all| {
            all.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).new_values_stream()
        });
        let error = error.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert_says(&error, &["\"sums\"", "key \"a\"", "1 cannot be added", "rejected stream"]);
    }
}
