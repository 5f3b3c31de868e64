//! The driver that users test their topologies with.
#![allow(clippy::unwrap_used)]

mod clock;
mod collect_sink;
mod failures;
mod restarts;
mod stepping;

use leister::prelude::*;
use leister::testing::TestSpout;

fn count_letters(topology: &Topology, input: &TestSpout<char>) -> MapState<char, u64> {
    let letters = topology.new_stream("letters", input.clone()).group_by(|letter| *letter);
    letters.persistent_aggregate("counts", Opaque::embedded(), Count)
}
