use leister::ErrorKind;
use leister::prelude::*;
use leister::store::MemoryStore;
use leister::testing::{Driver, TestSpout};

use crate::count_letters;

#[test]
fn states_positions_and_handles_outlive_a_restart() {
    let input = TestSpout::new();
    let (mut driver, counts) = Driver::start(|topology| count_letters(topology, &input)).unwrap();
    driver.feed(&input, "ab".chars()).unwrap();
    driver.restart().unwrap();
    assert_eq!(driver.feed(&input, "bc".chars()).unwrap(), 2);
    assert_eq!(driver.scan(&counts).unwrap(), [('a', 1), ('b', 2), ('c', 1)]);
}

#[test]
fn an_upgrade_is_checked_against_what_is_stored() {
    let input = TestSpout::new();
    let renamed = |topology: &Topology| {
        let letters = topology.new_stream("letters", input.clone()).group_by(|letter: &char| *letter);
        letters.persistent_aggregate("totals", Opaque::embedded(), Count)
    };
    let (mut driver, _) = Driver::start(|topology| count_letters(topology, &input)).unwrap();
    driver.feed(&input, "aba".chars()).unwrap();
    assert_eq!(driver.restart_with(Driver::config(), renamed).unwrap_err().kind(), ErrorKind::Mismatch);

    let declared = |topology: &Topology| renamed(topology.rename_state("counts", "totals"));
    let totals = driver.restart_with(Driver::config().workers(5), declared).unwrap();
    assert_eq!(driver.scan(&totals).unwrap(), [('a', 2), ('b', 1)]);
}

#[test]
fn a_store_of_ones_own_carries_over_to_another_driver() {
    let input = TestSpout::new();
    let store = MemoryStore::new();
    let start = || {
        Driver::start_with(Driver::config().store(store.clone()), |topology| {
            topology.new_stream("letters", input.clone()).persistent_aggregate(
                "total",
                Opaque::with_log(),
                Count,
            )
        })
    };
    let (mut first, _) = start().unwrap();
    first.feed(&input, ['a']).unwrap();
    input.push(['b']);
    first.shutdown().unwrap();
    let (mut second, total) = start().unwrap();
    assert_eq!(second.get(&total, ()).unwrap(), Some(2));
}
