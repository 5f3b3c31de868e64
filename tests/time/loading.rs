//! Tables that load before the streams that read them.

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout, collect};

use crate::support::{ms, timed};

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

#[test]
fn spouts_that_do_not_go_by_the_room_wait_too() {
    let rows = collect([[3]], |ids| {
        let topology = ids.topology();
        let rows = topology.new_stream("rows", FixedBatchSpout::new(1, (1..=3).map(|id| (id, Some(id)))));
        ids.state_query(rows.persistent_upsert("table", Opaque::memory()).load_first(), MapGet)
    });
    assert_eq!(rows.unwrap(), [(3, Some(3))]);

    let job = Lookup::default();
    job.load(&[(1, 'a'), (2, 'b'), (3, 'c')]);
    let build = |topology: &Topology| {
        let table =
            topology.new_stream("rows", job.rows.clone()).persistent_upsert("table", Opaque::memory());
        let ticks = topology.new_tick_stream("ticks", ms(10)).map(|_| 3);
        ticks.state_query(table.load_first(), MapGet).sink("found", job.found.clone());
    };
    Driver::start(build).unwrap().0.run().unwrap();
    assert_eq!(job.found.rows(), [(3, Some('c'))]);
}

#[test]
fn a_stop_during_the_load_fails_what_was_pushed() {
    let (topology, found) = (Topology::new("lookup"), CollectSink::new());
    let endless = topology.new_stream("rows", FixedBatchSpout::new(1, [(1, Some('a'))]).cycle());
    let table = endless.persistent_upsert("table", Opaque::memory());
    let (ids, pusher) = PushSpout::<i64>::bounded(4);
    topology.new_stream("ids", ids).state_query(table.load_first(), MapGet).sink("found", found.clone());
    let running = topology.start(Config::new().workers(1)).unwrap();
    while running.client().get(&table, 1).wait().unwrap().value.is_none() {}
    let receipt = pusher.send(2);
    running.shutdown().unwrap();
    assert_eq!(receipt.wait().unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(found.rows(), []);
}
