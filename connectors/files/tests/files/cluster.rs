//! Several processes share a folder.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use leister::spout::{Batch, FileSpout, PartitionStatus, Positions, Spout};

use crate::driver::{Driver, Folder};

/// Reads in so many processes from the same positions, and returns each one's lines.
fn run(input: impl AsRef<Path>, processes: usize, positions: &mut Positions) -> Vec<Vec<String>> {
    let start = positions.clone();
    let mut shares = Vec::new();
    let mut written = Vec::new();
    for process in 0..processes {
        let mut driver = Driver::closed(FileSpout::lines(&input));
        driver.process = (process, processes);
        driver.positions = start.clone();
        driver.open().unwrap();
        let cut = driver.cut().unwrap();
        for (partition, _) in cut.moves.iter() {
            assert!(!written.contains(&partition.to_owned()), "two processes wrote {partition}");
            written.push(partition.to_owned());
        }
        positions.advance(&cut.moves);
        shares.push(driver.commit(cut).unwrap().iter().map(ToString::to_string).collect());
    }
    shares
}

#[test]
fn a_file_stays_with_its_process_through_renames_and_a_change_of_size_recounts_nothing() {
    let folder = Folder::new();
    let mut positions = Positions::new();
    for number in 0..30 {
        folder.write(&format!("old{number}"), number.to_string());
    }
    let first = run(&folder, 3, &mut positions);
    assert!(first.iter().all(|share| !share.is_empty()));
    assert_eq!(first.concat().len(), 30);

    for number in 0..30 {
        folder.append(&format!("old{number}"), format!("\n{number}\n"));
        folder.rename(&format!("old{number}"), &format!("new{number}"));
    }
    assert_eq!(run(&folder, 3, &mut positions), first);

    folder.append("new5", "more\n");
    assert_eq!(run(&folder, 2, &mut positions).concat(), ["more"]);
}

#[test]
fn the_generations_that_a_log_had_between_two_runs_are_shared_out() {
    let folder = Folder::new();
    let mut positions = Positions::new();
    folder.write("app.log-20260100", "old\n");
    folder.write("app.log", "");
    assert_eq!(run(folder.path("*.log"), 3, &mut positions).concat(), [""; 0]);
    for days in [10..20, 20..30] {
        for day in days.clone() {
            folder.append("app.log", format!("{day}\n"));
            folder.rename("app.log", &format!("app.log-202601{day}"));
            folder.write("app.log", "");
        }
        let mut lines = run(folder.path("*.log"), 3, &mut positions).concat();
        lines.sort();
        assert_eq!(lines, days.map(|day| day.to_string()).collect::<Vec<_>>());
    }
}

/// Two processes that follow a folder in event time, and the files that hold their watermark.
struct Pair {
    drivers: [Driver<FileSpout>; 2],
    holding: BTreeSet<Arc<str>>,
    txid: u64,
}

impl Pair {
    fn new(folder: &Folder) -> Self {
        let drivers = [0, 1].map(|process| {
            let mut driver = Driver::closed(folder.lines().follow());
            driver.process = (process, 2);
            driver.open().unwrap();
            driver
        });
        Self { drivers, holding: BTreeSet::new(), txid: 0 }
    }

    /// Cuts a batch, in which `first` takes its part before `between` runs. Says whether the batch opens.
    fn cut(&mut self, first: usize, between: impl FnOnce()) -> bool {
        let (mut between, mut opens) = (Some(between), false);
        self.txid += 1;
        for process in [first, 1 - first] {
            let mut batch =
                Batch::new(self.txid, Default::default(), 100, 1 << 20).paced(Some(Arc::default()));
            self.drivers[process].spout.next_batch(&mut batch).unwrap();
            let cut = batch.into_cut();
            opens |= !cut.moves.is_empty();
            for (file, status) in cut.statuses {
                match status {
                    PartitionStatus::Ended => self.holding.remove(&file),
                    _ => self.holding.insert(file),
                };
            }
            between.take().into_iter().for_each(|between| between());
        }
        opens
    }
}

#[test]
fn a_dated_file_holds_the_watermark_until_its_successors_process_has_seen_that() {
    for first in [0, 1] {
        let folder = Folder::new();
        folder.write("sales-20260310", "10\n");
        let mut pair = Pair::new(&folder);
        pair.cut(first, || ());
        for day in 11..30 {
            let name = format!("sales-202603{day}");
            pair.cut(first, || _ = folder.write(&name, format!("{day}\n")));
            assert!(!pair.holding.is_empty(), "nothing waits for {name}");
            let batches = (0..10).take_while(|_| pair.cut(first, || ())).count();
            assert!(batches < 10, "batches go on with no input");
            assert!(
                matches!(Vec::from_iter(&pair.holding)[..], [only] if only.contains(&name)),
                "{:?}",
                pair.holding
            );
        }
    }
}
