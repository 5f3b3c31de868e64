//! Parquet and Avro in the file spout.

use std::ops::Range;

use leister::format::{Format, Schema, WriteFormat};
use leister::spout::{Batch, FileSpout, Next, Spout};
use leister::testing::check_spout;
use leister::{ErrorKind, Rejected};
use serde::{Deserialize, Serialize};

use crate::driver::{Driver, Folder, gzip};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Row {
    n: u32,
}

fn rows(numbers: Range<u32>) -> Vec<Row> {
    numbers.map(|n| Row { n }).collect()
}

fn formats() -> [(Format<Row>, WriteFormat); 2] {
    let schema = Schema::of::<Row>().unwrap();
    [(Format::parquet(), WriteFormat::parquet(schema.clone())), (Format::avro(), WriteFormat::avro(schema))]
}

/// Avro has a block for each five rows.
fn file(format: &WriteFormat, numbers: Range<u32>) -> Vec<u8> {
    let mut staged = format.encoder().encode::<Row>(&[]).unwrap().header;
    rows(numbers).chunks(5).for_each(|rows| staged.extend(format.encoder().encode(rows).unwrap().rows));
    let mut file = Vec::new();
    format.finish(&staged[..], &mut file).unwrap();
    file
}

#[test]
fn both_conform() {
    for (format, written) in formats() {
        let folder = Folder::new();
        for (name, numbers) in [("a", 0..12), ("b", 12..12), ("c", 12..20), ("_SUCCESS", 0..1)] {
            folder.write(name, file(&written, numbers));
        }
        let spout = || FileSpout::new(&folder, format.clone());
        check_spout(spout, |row| row.n, 0..20).unwrap();
        check_spout(|| spout().follow(), |row| row.n, 0..20).unwrap();
    }
}

#[test]
fn a_file_that_is_being_written_is_waited_for_through_restarts() {
    for (format, written) in formats() {
        let folder = Folder::new();
        let spout = || FileSpout::new(&folder, format.clone()).follow();
        let mut driver = Driver::new(spout());
        driver.room = 3;
        let mut found = Vec::new();
        for (at, bytes) in file(&written, 0..23).chunks(7).enumerate() {
            folder.append("a", bytes);
            found.extend(driver.batch().unwrap());
            if at % 3 == 0 {
                driver.restart(spout());
            }
        }
        found.extend(driver.drain());
        found.extend(driver.restart(spout()).drain());
        assert_eq!((found, driver.rejected), (rows(0..23), Vec::new()));
    }
}

#[test]
fn a_moved_file_goes_on_and_an_overwritten_one_is_read_anew() {
    for (format, written) in formats() {
        let folder = Folder::new();
        let spout = || FileSpout::new(&folder, format.clone());
        folder.write("a", file(&written, 0..9));
        let mut driver = Driver::new(spout());
        driver.room = 4;
        assert_eq!(driver.batch().unwrap(), rows(0..4));
        folder.rename("a", "b");
        assert_eq!(driver.restart(spout()).drain(), rows(4..9));
        folder.write("b", file(&written, 20..29));
        assert_eq!(driver.restart(spout()).drain(), rows(20..29));
    }
}

#[test]
fn history_ends_in_the_middle_of_a_block_where_the_job_is() {
    for (format, written) in formats() {
        let folder = Folder::new();
        folder.write("a", file(&written, 0..20));
        let mut job = Driver::new(FileSpout::new(&folder, format.clone()));
        job.room = 8;
        job.batch().unwrap();
        let mut history = Driver::new(FileSpout::new(&folder, format.clone()));
        let mut found = Vec::new();
        while history.next == Next::Now {
            let mut batch = Batch::new(1, Default::default(), 3, usize::MAX);
            history.next = history.spout.reread_batch(&job.positions, &mut batch).unwrap();
            found.extend(history.commit(batch.into_cut()).unwrap());
            history.open().unwrap();
        }
        assert_eq!(found, rows(0..8));
    }
}

#[test]
fn a_damaged_file_is_named() {
    for (format, written) in formats() {
        let whole = file(&written, 0..9);
        let cut = whole[..whole.len() - 3].to_vec();
        for (content, is_waited_for) in [(cut, true), (b"n\n1\n2\n".to_vec(), false), (gzip(&whole), false)] {
            let folder = Folder::new();
            let path = folder.write("bad", content).display().to_string();
            let error = Driver::new(FileSpout::new(&folder, format.clone())).try_drain().unwrap_err();
            assert!(error.kind() == ErrorKind::Input && error.to_string().contains(&path), "{error}");

            let mut followed = Driver::new(FileSpout::new(&folder, format.clone()).follow());
            followed.drain();
            followed.drain();
            let sources: Vec<_> =
                followed.rejected.iter().map(|Rejected { source, .. }| source.clone()).collect();
            assert_eq!(sources, if is_waited_for { vec![] } else { vec![Some(path)] });
        }
    }
}

#[test]
fn an_index_of_lzo_is_no_input() {
    let folder = Folder::new();
    folder.write("a", "one\n");
    folder.write("a.lzo.index", [0, 0, 0, 0, 0, 0, 0, 38]);
    let mut driver = Driver::new(folder.lines());
    assert_eq!((driver.text(), driver.rejected), ("one".to_owned(), Vec::new()));
}

#[test]
fn the_workers_read_a_large_parquet_file_and_notice_damage_or_another_file() {
    let [(format, written), _] = formats();
    let (folder, whole) = (Folder::new(), file(&written, 0..50_000));
    let path = folder.write("a", &whole).display().to_string();
    let start = || Driver::new(FileSpout::new(&folder, format.clone()));
    let mut driver = start();
    driver.room = 15_000;
    assert_eq!(driver.drain(), rows(0..50_000));

    let mut driver = start();
    let cut = driver.cut().unwrap();
    folder.write("a", file(&written, 1..50_001));
    assert!(driver.commit(cut).map(drop).unwrap_err().to_string().contains("overwritten"));

    folder.write("a", [&whole[..4], &[0; 9], &whole[13..]].concat());
    let error = start().try_drain().unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().starts_with(&path), "{error}");
}
