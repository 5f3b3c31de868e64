//! Keys that are equal, and spelt differently.

use std::hash::{Hash, Hasher};

use leister::ErrorKind;
use leister::prelude::*;
use leister::testing::{Driver, TestSpout, collect};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Caseless(String);

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Hash for Caseless {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_ascii_lowercase().hash(state);
    }
}

fn count(words: Stream<String>) -> MapState<Caseless, u64> {
    words.group_by(|word| Caseless(word.clone())).persistent_aggregate("counts", Opaque::with_log(), Count)
}

#[test]
fn unequal_bytes_under_equal_keys_stop_the_job() {
    let error =
        collect([["Tea", "tea"].map(String::from)], |words| count(words).new_values_stream()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Topology);
    assert!(error.to_string().contains(r#""Tea" and "tea" are equal"#), "{error}");
}

#[test]
fn a_scan_notices_two_records_of_one_key() {
    let input = TestSpout::<String>::new();
    let build = |topology: &Topology| count(topology.new_stream("words", input.clone()));
    let (mut driver, counts) = Driver::start_with(Driver::config().workers(1), build).unwrap();
    driver.feed(&input, ["Tea".to_owned()]).unwrap();
    driver.restart().unwrap();
    driver.feed(&input, ["tea".to_owned()]).unwrap();
    let error = driver.scan(&counts).unwrap_err();
    assert!(error.to_string().contains("serialize differently"), "{error}");
}

#[cfg(feature = "decimal")]
mod decimals {
    use leister::aggregate::{Decimal, DecimalSum};
    use leister::inspect::Reader;
    use leister::prelude::*;
    use leister::store::{MapSpec, MemoryStore, Store};
    use leister::{Key, Running};

    use crate::support::tamper::tamper;

    fn decimal(text: &str) -> DecimalSum {
        Decimal::from_str_exact(text).unwrap().into()
    }

    /// Counts the texts by a key that is made from them, and keeps the last of each.
    fn run<K: Key>(
        store: &MemoryStore,
        key: fn(&str) -> K,
        texts: &[&str],
    ) -> (Running, [MapState<K, u64>; 2]) {
        let topology = Topology::new("prices");
        let (spout, pusher) = PushSpout::<String>::bounded(16);
        let prices = topology.new_stream("prices", spout);
        let groups = || prices.clone().group_by(move |text| key(text));
        let counts = groups().persistent_aggregate("counts", Opaque::with_log(), Count);
        let folded =
            groups().persistent_aggregate("folded", Opaque::with_log(), fold(0, |count, _| *count += 1));
        let running = topology.start(Config::new().workers(3).store(store.clone())).unwrap();
        for text in texts {
            pusher.send((*text).to_owned()).wait().unwrap();
        }
        (running, [counts, folded])
    }

    fn table(running: &Running, state: &MapState<DecimalSum, u64>) -> Vec<(DecimalSum, u64)> {
        let mut rows = running.client().scan(state).wait().unwrap().value;
        rows.sort();
        rows
    }

    #[test]
    fn trailing_zeros_make_no_other_key() {
        let store = MemoryStore::new();
        run(&store, decimal, &["1.5", "1.5", "1.5", "0"]).0.shutdown().unwrap();
        let (running, states) = run(&store, decimal, &["1.50", "-0.00"]);
        for state in &states {
            assert_eq!(table(&running, state), [(decimal("0"), 2), (decimal("1.5"), 4)]);
            assert_eq!(running.client().get(state, decimal("1.5000")).wait().unwrap().value, Some(4));
        }
    }

    #[test]
    fn keys_that_were_stored_with_trailing_zeros_are_found_and_merged() {
        // Text has the bytes that the first release gave a decimal.
        let store = MemoryStore::new();
        run(&store, str::to_owned, &["1.5", "1.50", "1.50", "1.500", "2.00"]).0.shutdown().unwrap();
        tamper(&*store.open(&MapSpec::log("prices")).unwrap(), |_, head| {
            *head = String::from_utf8_lossy(head).replace(r#","normalized":true"#, "").into_bytes();
        });

        let (running, [counts, folded]) = run(&store, decimal, &["2.0"]);
        assert_eq!(table(&running, &counts), [(decimal("1.5"), 4), (decimal("2"), 2)]);
        assert_eq!(table(&running, &folded), [(decimal("1.5"), 1), (decimal("2"), 2)]);
        running.shutdown().unwrap();
        // A reducer's values cannot be added up, so the others stay in the store.
        let reader = Reader::open(store, "prices").unwrap();
        assert_eq!(reader.get::<_, u64>("folded", "1.50").unwrap().value, Some(2));
        assert_eq!(reader.log().unwrap().states["counts"].keys, Some(2));
    }
}
