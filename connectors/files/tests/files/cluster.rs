//! Several processes share a folder.

use std::path::Path;

use leister::spout::{FileSpout, Positions};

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
