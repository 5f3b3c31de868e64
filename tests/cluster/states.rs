//! States that are spread over the processes, and the ways to read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::state::{Rows, State, StateCommit, StateRecover};
use leister::{Emitter, Guarantee, Update};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{
    Cluster, Input, SharedStore, assert_says, assert_whole, cleanly, drain, eventually, finish, sorted,
};

#[test]
fn process_0_answers_from_the_keys_of_all() {
    cleanly(|| {
        let (processes, (counts, total, double)) =
            Cluster::new(3, 1, SharedStore::new()).start(|topology, _| {
                let numbers = topology.new_stream("numbers", FixedBatchSpout::new(100, 0..600_u64));
                let counts = numbers.clone().group_by(|n| n % 30).persistent_aggregate(
                    "counts",
                    Opaque::with_log(),
                    Count,
                );
                let total = numbers.persistent_aggregate("total", Transactional::with_log(), Sum);
                let keys = topology.new_drpc_stream("sum").flat_map(|args| 0..args.parse::<u64>().unwrap());
                keys.state_query(&counts, MapGet).filter_map(|(_, count)| count).aggregate(Sum).reply();
                let double = topology.new_function("double", |args: Stream<u64>| {
                    let failing = args.partition(|_, count| count - 1).try_each(|n, out| {
                        anyhow::ensure!(n > 0, "nothing to double");
                        out.emit(n);
                        Ok(())
                    });
                    failing.map(|n| n * 2)
                });
                (counts, total, double)
            });
        drain(&processes);
        let client = processes[0].client();
        assert_eq!(processes[0].execute("sum", "25").unwrap().value, "[[500]]");
        assert_eq!(client.get(&total, ()).wait().unwrap().value, Some(179_700));
        let expected: Vec<_> = (0..32).map(|key| (key < 30).then_some(20)).collect();
        assert_eq!(client.get_many(&counts, 0..32).wait().unwrap().value, expected);
        assert_eq!(
            sorted(client.scan(&counts).wait().unwrap().value),
            Vec::from_iter((0..30).map(|key| (key, 20)))
        );
        assert_says(client.call(&double, 0).wait().unwrap_err(), "nothing to double");
        assert_eq!(client.call(&double, 4).wait().unwrap().value, [8]);

        let metrics = client.metrics();
        assert_eq!((metrics.states[0].keys, metrics.spouts[0].records, metrics.replays), (30, 600, 0));
        assert_says(
            metrics.to_prometheus(),
            &format!("sent_bytes_total{{topology=\"job\"}} {}\n", metrics.bytes_sent),
        );
        assert_eq!(processes[1].execute("sum", "1").unwrap(), processes[0].execute("sum", "1").unwrap());
        finish(processes);
    });
}

#[test]
fn rows_are_read_from_the_process_that_owns_their_key() {
    cleanly(|| {
        let (processes, rows) = Cluster::new(3, 1, SharedStore::new()).start(|topology, _| {
            let numbers = topology.new_stream("numbers", FixedBatchSpout::new(500, 0..6000_u64));
            let step = |_: &u64, rows: &mut Rows<'_, u64, u64>, n: u64, _: &mut Emitter<'_, ()>| {
                rows.insert(&n, &(n * n));
            };
            numbers.group_by(|n| n % 12).persistent_rows("rows", Opaque::with_log(), step).0
        });
        drain(&processes);
        let client = processes[0].client();
        for key in 0..12 {
            let found = client.range(&rows, key, RowRange::of(1200..1236)).wait().unwrap().value;
            assert_eq!(found, [1200, 1212, 1224].map(|n| (n + key, (n + key) * (n + key))));
        }
        let last = client.scan_rows(&rows, RowRange::all().reversed().limit(1)).wait().unwrap().value;
        let expected = (5988..6000).map(|n| (n % 12, vec![(n, n * n)]));
        assert_eq!(sorted(last), Vec::from_iter(expected));
        finish(processes);
    });
}

#[test]
fn state_machines_keep_the_order_and_feed_further_states() {
    cleanly(|| {
        let (processes, (steps, by_last)) = Cluster::new(2, 2, SharedStore::new()).start(|topology, _| {
            let numbers = topology.new_stream("numbers", FixedBatchSpout::new(3000, 0..9000_u64));
            let (last, steps) = numbers.group_by(|n| n % 10).persistent_each(
                "last",
                Opaque::with_log(),
                |_, slot, n, out| {
                    out.emit_all(slot.get().map(|last: &u64| n.abs_diff(*last)));
                    slot.set(n);
                },
            );
            let sink = CollectSink::new();
            steps.sink("steps", sink.clone());
            (
                sink,
                last.new_values_stream().group_by(|(key, _)| key % 2).persistent_aggregate(
                    "changes",
                    Opaque::with_log(),
                    Count,
                ),
            )
        });
        drain(&processes);
        assert_eq!(steps.rows(), [10; 8990]);
        let changes = processes[0].client().scan(&by_last).wait().unwrap();
        assert_eq!(sorted(changes.value), [(0, 5 * changes.txid), (1, 5 * changes.txid)]);
        finish(processes);
    });
}

#[test]
fn a_subscriber_gets_the_changes_of_all_processes_in_whole_batches() {
    cleanly(|| {
        let folder = TempDir::new().unwrap();
        let input = Input::in_folder(folder.path());
        let (processes, totals) = Cluster::new(3, 1, SharedStore::new())
            .start(|topology, _| input.add_up(topology, Opaque::with_log()));
        let mut subscription = processes[0].client().subscribe(&totals);
        assert!(matches!(subscription.recv().unwrap(), Update::Snapshot(rows) if rows.value.is_empty()));
        for _ in 0..3 {
            input.grow();
            eventually("the last change has come", || {
                let Update::Changes(changes) = subscription.recv().unwrap() else {
                    panic!("a second snapshot")
                };
                let rows: Vec<_> = changes.value.iter().map(|(key, total)| (*key, total.unwrap())).collect();
                assert_whole(&rows) == input.total()
            });
        }
        finish(processes);
    });
}

/// The sum of each batch, by worker and txid, as a database would hold it.
type Ledger = Arc<Mutex<BTreeMap<(usize, u64), u64>>>;

struct Page {
    ledger: Ledger,
    worker: usize,
    txid: u64,
    has_failed: bool,
}

impl State for Page {
    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn recover(&mut self, context: &StateRecover) -> anyhow::Result<()> {
        self.ledger.lock().retain(|&(worker, txid), _| worker != self.worker || txid <= context.committed);
        Ok(())
    }

    fn begin_commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        self.txid = context.txid;
        Ok(())
    }

    fn commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        let fails = (self.worker, context.txid) == (3, 2) && !std::mem::replace(&mut self.has_failed, true);
        anyhow::ensure!(!fails, "the commit was lost");
        Ok(())
    }
}

#[test]
fn a_state_of_the_users_own_recovers_in_every_process() {
    cleanly(|| {
        let ledger = Ledger::default();
        let (processes, sums) = Cluster::new(2, 2, SharedStore::new()).start(|topology, _| {
            let numbers = topology.new_stream("numbers", FixedBatchSpout::new(100, 0..400_u64));
            let ledger = ledger.clone();
            let (pages, _) = numbers.partition(|n, count| *n as usize % count).partition_persist::<_, ()>(
                "ledger",
                move |partition| {
                    Ok(Page { ledger: ledger.clone(), worker: partition.index, txid: 0, has_failed: false })
                },
                |page, numbers, _| {
                    *page.ledger.lock().entry((page.worker, page.txid)).or_default() +=
                        numbers.iter().sum::<u64>();
                    Ok(())
                },
            );
            topology.new_function("sums", |args: Stream<()>| {
                let sums = args.broadcast().bulk_query(&pages, |page, asked| {
                    let sum: u64 = page
                        .ledger
                        .lock()
                        .range((page.worker, 0)..(page.worker + 1, 0))
                        .map(|row| row.1)
                        .sum();
                    Ok(vec![sum; asked.len()])
                });
                sums.map(|((), sum)| sum)
            })
        });
        drain(&processes);
        let client = processes[0].client();
        assert_eq!(sorted(client.call(&sums, ()).wait().unwrap().value), [19_800, 19_900, 20_000, 20_100]);
        assert_says(&client.metrics().recent_errors[0].message, "the commit was lost");
        finish(processes);
    });
}
