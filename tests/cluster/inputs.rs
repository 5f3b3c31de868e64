//! Each process reads its own share of the input.

use std::time::Duration;

use leister::prelude::*;
use leister::sink::CollectSink;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{Cluster, Input, SharedStore, cleanly, drain, eventually, finish};

#[test]
fn any_process_may_be_the_only_one_with_input_however_small_the_batches() {
    cleanly(|| {
        let pushers = Mutex::new(Vec::new());
        let cluster = Cluster::new(3, 1, SharedStore::new());
        let (processes, total) = cluster.start_with(
            |config| config.batch_records(1),
            |topology, _| {
                let (spout, pusher) = PushSpout::bounded(10);
                pushers.lock().push(pusher);
                topology.new_stream("pushed", spout).persistent_aggregate("total", Opaque::with_log(), Sum)
            },
        );
        let mut pushed = 0;
        for pusher in pushers.into_inner().into_iter().rev() {
            for number in 1..=4_u64 {
                let receipt = pusher.send(number);
                eventually("the tuple has committed", || receipt.is_ready());
                pushed += number;
                let answer = processes[0].client().get(&total, ()).wait().unwrap();
                assert_eq!((answer.value, answer.txid), (Some(pushed), receipt.wait().unwrap()));
            }
        }
        drain(&processes);
        finish(processes);
    });
}

#[test]
fn every_process_waits_for_a_table_that_another_loads_first() {
    const ROWS: u64 = 20;
    cleanly(|| {
        for (table_at, ids_at) in [(0, 1), (1, 0), (1, 2)] {
            let build = |topology: &Topology, process| {
                let ((rows, table), (ids, asked)) = (PushSpout::bounded(100), PushSpout::bounded(1));
                if process == table_at {
                    (1..=ROWS).for_each(|id| drop(table.send((id, Some(id)))));
                }
                if process == ids_at {
                    drop(asked.send(ROWS));
                }
                let table = topology.new_stream("rows", rows).persistent_upsert("table", Opaque::with_log());
                let found = CollectSink::new();
                topology
                    .new_stream("ids", ids)
                    .state_query(table.load_first(), MapGet)
                    .sink("found", found.clone());
                found
            };
            let cluster = Cluster::new(3, 1, SharedStore::new());
            let (processes, found) = cluster.start_with(|config| config.batch_records(6), build);
            drain(&processes);
            finish(processes);
            assert_eq!(found.rows(), [(ROWS, Some(ROWS))]);
        }
    });
}

#[test]
fn a_pause_holds_every_process() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let input = Input::in_folder(folder.path());
        let (processes, totals) = Cluster::new(2, 1, SharedStore::new())
            .start(|topology, _| input.add_up(topology, Opaque::with_log()));
        input.count_more(&processes[0], &totals);
        let client = processes[0].client();
        let paused = client.pause().wait().unwrap();
        input.grow();
        (0..50).for_each(|_| assert_eq!(client.scan(&totals).wait().unwrap().txid, paused));
        client.resume();
        input.count_more(&processes[0], &totals);
        finish(processes);
    });
}

#[test]
fn each_tick_comes_once() {
    cleanly(|| {
        let (processes, ticks) = Cluster::new(2, 1, SharedStore::new()).start(|topology, _| {
            let sink = CollectSink::new();
            topology.new_tick_stream("ticks", Duration::from_millis(10)).sink("ticks", sink.clone());
            sink
        });
        eventually("there are some ticks", || ticks.rows().len() > 5);
        finish(processes);
        assert!(ticks.rows().is_sorted_by(|a, b| a < b));
    });
}

#[cfg(feature = "files")]
#[test]
fn files_are_dealt_out_and_a_repeated_batch_takes_none_of_another_process() {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let writes = AtomicU32::new(0);
        for file in 0..12 {
            let lines: String = (0..50).map(|line| format!("{file} {line}\n")).collect();
            std::fs::write(folder.path().join(format!("{file}.txt")), lines).unwrap();
        }
        let store = SharedStore::watching(leister::store::MemoryStore::new(), move |_, write| {
            let fails =
                write.lane == 1 && write.iter().next().is_some() && writes.fetch_add(1, SeqCst) % 3 == 1;
            anyhow::ensure!(!fails, "the write was lost");
            Ok(())
        });
        let (processes, counts) = Cluster::new(3, 1, store).start_with(
            |config| config.batch_records(90),
            |topology, _| {
                let lines = topology.new_stream("lines", FileSpout::lines(folder.path()));
                let numbers = lines.group_by(|line| line.split_once(' ').unwrap().1.to_owned());
                numbers.persistent_aggregate("counts", Transactional::with_log(), Count)
            },
        );
        drain(&processes);
        let counts = processes[0].client().scan(&counts).wait().unwrap().value;
        assert_eq!(Vec::from_iter(counts.iter().map(|row| row.1)), [12; 50]);
        assert!(processes[0].client().metrics().replays > 0);
        assert!(processes.iter().all(|process| process.client().metrics().operator_tuples[0] > 0));
        finish(processes);
    });
}
