//! Renaming, changing and dropping a state that has a watermark.

use leister::prelude::*;
use leister::testing::Driver;
use leister::time::Windows;

use crate::support::{Counting, ms, prompt, span, tens, timed};

fn count(job: &Counting, topology: &Topology, name: &str, windows: Windows) {
    let times = timed(topology.new_stream("in", job.inputs[0].clone()), 0);
    let counts = times.window(name, Opaque::with_log(), windows, Count);
    let closed = counts.closed.map(|closed| (span(closed.window).0, closed.value, closed.revision));
    closed.sink("closed", job.closed.clone());
    counts.late.map(|((), time)| time).sink("late", job.late.clone());
}

#[test]
fn a_renamed_window_keeps_its_watermark() {
    let job = Counting::new(1);
    let (mut driver, ()) = Driver::start(|topology| count(&job, topology, "old", tens())).unwrap();
    driver.feed(&job.inputs[0], [0, 15]).unwrap();
    let renamed = |topology: &Topology| {
        topology.rename_state("old", "new");
        count(&job, topology, "new", tens());
    };
    driver.restart_with(Driver::config(), renamed).unwrap();
    driver.restart().unwrap();
    driver.feed(&job.inputs[0], [2, 20]).unwrap();
    assert_eq!((job.closed.rows(), job.late.rows()), (vec![(0, 1, 0), (10, 1, 0)], vec![2]));
}

#[test]
fn a_dropped_window_leaves_nothing_to_a_later_one_of_its_name() {
    let job = Counting::new(1);
    let (mut driver, ()) = Driver::start(|topology| count(&job, topology, "a", tens())).unwrap();
    driver.feed(&job.inputs[0], [100]).unwrap();
    for (old, new) in [("a", "b"), ("b", "a")] {
        let job = &job;
        let replaced = move |topology: &Topology| {
            topology.drop_state(old);
            topology.add_state(new);
            count(job, topology, new, Windows::tumbling(ms(5)));
        };
        driver.restart_with(Driver::config(), replaced).unwrap();
        driver.run().unwrap();
    }
    driver.feed(&job.inputs[0], [1, 5]).unwrap();
    assert_eq!((job.closed.rows(), job.late.rows()), (vec![(0, 1, 0)], vec![]));
}

#[test]
fn a_removed_spout_leaves_its_progress_to_no_other() {
    let job = Counting::new(2);
    let build = |spouts: &'static [usize]| {
        let job = &job;
        move |topology: &Topology| {
            let times = |&spout: &usize| {
                timed(topology.new_stream(&format!("in{spout}"), job.inputs[spout].clone()), 0)
            };
            let merged = spouts.iter().map(times).reduce(|all, more| all.merge(more)).unwrap();
            let counts = merged.window("counts", Opaque::with_log(), tens(), Count);
            counts
                .closed
                .map(|closed| (span(closed.window).0, closed.value, 0))
                .sink("closed", job.closed.clone());
        }
    };
    let (mut driver, ()) = Driver::start(build(&[0, 1])).unwrap();
    driver.feed(&job.inputs[0], [100]).unwrap();
    driver.feed(&job.inputs[1], [1]).unwrap();
    driver.restart_with(Driver::config(), build(&[1])).unwrap();
    driver.feed(&job.inputs[1], [2, 10]).unwrap();
    assert_eq!(job.closed.rows(), [(0, 2, 0)]);
    job.inputs[1].close();
    driver.run().unwrap();
    assert_eq!(job.closed.rows(), [(0, 2, 0), (10, 1, 0), (100, 1, 0)]);
}

#[test]
fn a_longer_retention_reopens_no_window_that_is_gone() {
    for windows in [tens(), Windows::session(ms(5))] {
        let job = Counting::new(1);
        let (mut driver, _) = job.start(prompt(), windows.clone());
        driver.feed(&job.inputs[0], [0, 2, 3]).unwrap();
        driver.feed(&job.inputs[0], [15]).unwrap();
        let longer =
            |topology: &Topology| job.build(topology, Some(prompt()), windows.clone().retention(ms(100)));
        driver.restart_with(Driver::config(), longer).unwrap();
        driver.feed(&job.inputs[0], [4]).unwrap();
        driver.restart().unwrap();
        driver.feed(&job.inputs[0], [5]).unwrap();
        assert_eq!((job.closed.rows(), job.late.rows()), (vec![(0, 3, 0)], vec![4, 5]));
    }
}
