//! What a batch writes and reports, and what it holds open.

use leister::spout::{Batch, Next, PartitionStatus, Spout};

use crate::driver::{Driver, Folder, numbered};

#[test]
fn a_commit_writes_only_the_positions_that_moved() {
    let folder = Folder::new();
    for number in 0..300 {
        folder.write(&number.to_string(), "a\n");
    }
    let mut driver = Driver::new(folder.lines().follow());
    assert_eq!(driver.drain().len(), 300);
    assert!(driver.restart(folder.lines().follow()).cut().unwrap().moves.is_empty());
    folder.append("7", "b\n");
    assert_eq!(driver.cut().unwrap().moves.iter().count(), 1);
}

#[test]
fn statuses_and_backlog_follow_the_reading() {
    use PartitionStatus::{Behind, CaughtUp, Ended};
    let folder = Folder::new();
    folder.write("a", "1\n2\n");
    folder.write("b", "3\n");
    let mut driver = Driver::new(folder.lines().follow());
    driver.room = 1;
    let mut step = || {
        let cut = driver.cut().unwrap();
        let mut statuses: Vec<_> =
            cut.statuses.iter().map(|(name, status)| (name.as_bytes()[0], *status)).collect();
        statuses.sort_by_key(|(name, _)| *name);
        let backlog = cut.backlog.unwrap();
        driver.commit(cut).unwrap();
        (statuses, backlog)
    };
    assert_eq!(step(), (vec![(b'a', Behind), (b'b', Behind)], 4));
    assert_eq!(step(), (vec![(b'a', CaughtUp)], 2));
    assert_eq!(step(), (vec![(b'b', CaughtUp)], 0));
    assert_eq!(step(), (vec![], 0));
    folder.remove("a");
    assert_eq!(step(), (vec![(b'a', Ended)], 0));
}

#[test]
fn a_batch_stops_at_its_byte_room_and_the_last_one_says_so() {
    let folder = Folder::new();
    folder.write("a", "123456789\n".repeat(200));
    let mut driver = Driver::new(folder.lines());
    for (txid, expected) in [(1, Next::Now), (2, Next::Done)] {
        let mut batch = Batch::new(txid, Default::default(), 1 << 24, 1000);
        assert_eq!(driver.spout.next_batch(&mut batch).unwrap(), expected);
        assert_eq!(driver.commit(batch.into_cut()).unwrap().len(), 100);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn batches_in_flight_hold_a_bounded_number_of_files_open() {
    let folder = Folder::new();
    let text = numbered(&"x".repeat(30_000), 9);
    for number in 0..150 {
        folder.write(&number.to_string(), &text);
    }
    let open_files = || {
        let targets =
            std::fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fd.unwrap().path().read_link());
        targets.filter(|target| target.starts_with(&folder)).count()
    };
    let mut driver = Driver::new(folder.lines());
    let cut = driver.cut().unwrap();
    assert_eq!(open_files(), 128);
    assert_eq!(driver.commit(cut).unwrap().len(), 150 * 9);
    assert_eq!(open_files(), 0);
}
