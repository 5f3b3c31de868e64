//! The built-in combiners in topologies, and their stored forms.

use leister::aggregate::{Cardinality, Distribution};
use leister::prelude::*;
use leister::store::{Codec, MemoryStore};
use serde::Serialize;
use serde_json::json;

use crate::support::*;

const NUMBERS: &[&[u32]] = &[&[4, 1, 9, 4, 2], &[], &[7]];

#[test]
fn each_built_in_sums_a_batch_up() {
    check_in_order(
        NUMBERS,
        |all| {
            let chain =
                all.chained_agg().aggregate(Min).aggregate(Max).aggregate(Latest).aggregate(TopN::new(2));
            chain.chain_end().map(|(min, max, last, top)| (min, max, last, top.to_vec()))
        },
        &[
            &[(Some(1), Some(9), Some(2), vec![9, 4])],
            &[(None, None, None, vec![])],
            &[(Some(7), Some(7), Some(7), vec![7])],
        ],
    );
    check(
        NUMBERS,
        |all| {
            let chain =
                all.chained_agg().aggregate(Mean).aggregate(ApproxDistinct).aggregate(ApproxQuantiles);
            let whole = |number: Option<f64>| number.map(|number| number as u32);
            chain
                .chain_end()
                .map(move |(mean, ids, all)| (whole(mean.mean()), ids.estimate(), whole(all.quantile(0.5))))
        },
        &[&[(Some(4), 4, Some(4))], &[(None, 0, None)], &[(Some(7), 1, Some(7))]],
    );
}

#[test]
fn stored_values_go_on_after_a_restart() {
    let store = MemoryStore::new();
    let batches = [Vec::from_iter(0..600_u32), vec![7, 1000]];
    for (given, workers) in [(1, 3), (2, 1)] {
        let topology = Topology::new("stored");
        let chain = topology.new_stream("numbers", scattered(&batches[..given])).chained_agg();
        let chain = chain.aggregate(Mean).named("mean").aggregate(TopN::new(2)).named("top");
        let chain =
            chain.aggregate(ApproxDistinct).named("distinct").aggregate(ApproxQuantiles).named("quantiles");
        let chain = chain.aggregate_of(|&n| u128::from(n) << 100, Sum).named("wide");
        let state = chain.persistent_aggregate("all", Opaque::with_log());
        let running = drain(topology, config(workers).store(store.clone())).unwrap();

        let all = batches[..given].concat();
        let (mean, top, distinct, quantiles) =
            combined(&(Mean, TopN::new(2), ApproxDistinct, ApproxQuantiles), all);
        let expected = (mean, top, distinct, quantiles, u128::from(mean.sum) << 100);
        assert_eq!(running.client().get(&state, ()).wait().unwrap().value, Some(expected));
    }
}

#[test]
fn a_smaller_n_cuts_a_stored_top_down() {
    let mut stored = combined(&TopN::new(4), [1, 2, 3, 4]);
    let two = TopN::new(2);
    two.combine(&mut stored, two.init(&0));
    assert_eq!(*stored, [4, 3]);
}

#[test]
fn sums_refuse_what_they_cannot_hold() {
    assert!(Combiner::<i128>::check(&Sum, &i128::MIN, &-1).is_err());
    assert!(Combiner::<u128>::check(&Sum, &u128::MAX, &1).is_err());
    assert!(Combiner::<f32>::check(&Sum, &f64::MAX, &f64::MAX).is_err());
    assert!(Combiner::<u64>::check(&Mean, &Mean.init(&u64::MAX), &Mean.init(&1_u64)).is_err());
    assert!(Combiner::<()>::check(&Count, &u64::MAX, &1).is_err());
}

#[test]
fn a_tuple_that_cannot_be_hashed_is_an_error() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
    enum Secret {
        #[serde(skip_serializing)]
        Unwritten,
    }
    let error = run(config(3), &[&[Secret::Unwritten]], |all| all.aggregate(ApproxDistinct)).unwrap_err();
    assert_says(&error, &["cannot be serialized", "Unwritten"]);
}

/// Stored data must stay readable, so none of these may ever change.
#[test]
fn the_stored_forms_are_fixed() {
    fn json_of<T, C: Combiner<T>>(combiner: C, tuples: impl IntoIterator<Item = T>) -> String {
        serde_json::to_string(&combined(&combiner, tuples)).unwrap()
    }
    assert_eq!(json_of(Mean, [1_u8, 2]), r#"{"sum":3,"count":2}"#);
    assert_eq!(json_of(Sum, [u128::MAX]), "340282366920938463463374607431768211455");
    assert_eq!(json_of(Min, [0.5]), "0.5");
    assert_eq!(json_of(TopN::new(2), [1, 2]), "[2,1]");
    assert_eq!(
        json_of(ApproxQuantiles, [-1.0, 0.0, 1.5, 1.5]),
        r#"{"buckets":[[-65472,1],[0,1],[65504,2]]}"#
    );
    assert_eq!(json_of(ApproxDistinct, ["cat".to_owned()]), r#"{"hashes":[2922717826]}"#);
    assert_eq!(&json_of(ApproxDistinct, 0..10_000)[..40], r#"{"registers":"71226132162444023522121313"#);
}

#[test]
fn damaged_or_foreign_values_are_errors() {
    let registers = |text: String| json!({ "registers": text });
    let sketches = [
        json!({ "hashes": [2, 1] }),
        json!({ "hashes": [64] }),
        registers("1".repeat(4095)),
        registers("~".repeat(4096)),
    ];
    let histograms = [
        json!({ "buckets": [[2, 1], [1, 1]] }),
        json!({ "buckets": [[i32::MIN, 1]] }),
        json!({ "buckets": [[1, 0]] }),
    ];
    for value in sketches.into_iter().chain(histograms).chain([json!(7)]) {
        let bytes = Codec::MessagePack.to_vec(&value).unwrap();
        assert!(Codec::MessagePack.decode::<Cardinality>(&bytes).is_err(), "{value}");
        assert!(Codec::MessagePack.decode::<Distribution>(&bytes).is_err(), "{value}");
    }
}
