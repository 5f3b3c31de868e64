//! Filling a new state from the files that the job has read.

use std::fs;
use std::io::Write;
use std::path::Path;

use harness::sinks::assert_fails;
use leister::prelude::*;
use leister::spout::{Batch, Positions, Spout};
use leister::testing::{Driver, Fault};
use leister::{Error, ErrorKind};

fn lines(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

fn sums(topology: &Topology, folder: &Path, names: &[&str]) -> Vec<MapState<(), u64>> {
    let lines = topology.fill_state("new").new_stream("in", FileSpout::lines(folder));
    let numbers = lines.map(|line| line.parse::<u64>().unwrap());
    names.iter().map(|name| numbers.clone().persistent_aggregate(name, Opaque::with_log(), Sum)).collect()
}

#[test]
fn history_ends_where_the_job_is_in_each_file() {
    for steps in [1, 4, 7, 100] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(lines(30..60).as_bytes()).unwrap();
        fs::write(path.join("a"), lines(0..30)).unwrap();
        fs::write(path.join("b.gz"), packed.finish().unwrap()).unwrap();
        fs::write(path.join("c"), lines(60..90).trim_end()).unwrap();
        let config = Driver::config().batch_records(11).general_path(steps % 2 == 0);
        let (mut driver, _) = Driver::start_with(config.clone(), |it| sums(it, path, &["old"])).unwrap();
        (0..steps).for_each(|_| _ = driver.step().unwrap());

        fs::write(path.join("a"), lines(0..30) + &lines(90..95)).unwrap();
        fs::rename(path.join("a"), path.join("z")).unwrap();
        fs::write(path.join("d"), lines(95..100)).unwrap();
        let states = driver.restart_with(config, |it| sums(it, path, &["old", "new"])).unwrap();
        for fault in [Fault::CrashAfterCommit, Fault::CrashBeforeCommit].repeat(3) {
            driver.inject(fault);
            driver.step().unwrap();
        }
        driver.run().unwrap();
        states
            .iter()
            .for_each(|state| assert_eq!(driver.get(state, ()).unwrap(), Some(4950), "{steps} steps"));
    }
}

#[test]
fn a_file_that_is_gone_stops_the_fill() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    fs::write(path.join("a"), lines(0..30)).unwrap();
    let (mut driver, _) = Driver::start(|it| sums(it, path, &["old"])).unwrap();
    driver.run().unwrap();
    fs::remove_file(path.join("a")).unwrap();
    driver.restart_with(Driver::config(), |it| sums(it, path, &["old", "new"])).unwrap();
    assert_fails(driver.run(), ErrorKind::Input, &["put the file back"]);
}

#[test]
fn history_that_has_objects_is_refused() {
    let folder = crate::driver::Folder::new();
    folder.write("a", "1\n");
    let mut driver = crate::driver::Driver::new(folder.lines());
    let mut end = Positions::new();
    end.set("s3://bucket/a", &1).unwrap();
    let mut batch = Batch::new(1, Default::default(), 10, 1000);
    let outcome = driver.spout.reread_batch(&end, &mut batch).map_err(Error::from);
    assert_fails(outcome, ErrorKind::Input, &["s3://bucket/a as an object"]);
}
