//! Tables that load before the streams that read them.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};

use crate::support::timed;

#[derive(Default)]
struct Lookup {
    rows: TestSpout<(i64, Option<char>)>,
    ids: TestSpout<i64>,
    found: CollectSink<(i64, Option<char>)>,
}

impl Lookup {
    fn start(&self) -> Driver<'_> {
        let build = |topology: &Topology| {
            let table =
                topology.new_stream("rows", self.rows.clone()).persistent_upsert("table", Opaque::with_log());
            let ids = timed(topology.new_stream("ids", self.ids.clone()), 0);
            let found = ids.state_query_by(table.load_first(), |&id| id).into_stream();
            found.map(|(_, found)| found).sink("found", self.found.clone());
        };
        Driver::start(build).unwrap().0
    }

    /// A batch for each row.
    fn load(&self, rows: &[(i64, char)]) {
        rows.iter().for_each(|&(id, value)| self.rows.push([(id, Some(value))]));
    }
}

#[test]
fn a_stream_waits_for_the_last_row_through_any_failure() {
    for fault in [Fault::ErrorBeforeCommit, Fault::CrashBeforeCommit, Fault::CrashAfterCommit] {
        for steps in 0..4 {
            let job = Lookup::default();
            job.load(&[(1, 'a'), (2, 'b'), (3, 'c')]);
            job.ids.push([3]);
            let mut driver = job.start();
            (0..steps).for_each(|_| _ = driver.step().unwrap());
            driver.inject(fault);
            driver.run().unwrap();
            assert_eq!(job.found.rows(), [(3, Some('c'))], "{fault:?} after {steps}");
        }
    }
}

#[test]
fn rows_that_came_while_the_job_was_down_load_first_too() {
    let job = Lookup::default();
    job.load(&[(1, 'a')]);
    let mut driver = job.start();
    driver.feed(&job.ids, [1]).unwrap();
    job.load(&[(2, 'b'), (1, 'z')]);
    job.ids.push([1]);
    driver.restart().unwrap();
    driver.run().unwrap();
    assert_eq!(job.found.rows(), [(1, Some('a')), (1, Some('z'))]);
}

#[test]
fn an_empty_table_holds_nothing_up_and_later_rows_hold_nothing_back() {
    let job = Lookup::default();
    job.ids.push([1]);
    let mut driver = job.start();
    driver.run().unwrap();
    job.load(&[(2, 'b'), (3, 'c')]);
    driver.feed(&job.ids, [3]).unwrap();
    assert_eq!(job.found.rows(), [(1, None), (3, None)]);
}
