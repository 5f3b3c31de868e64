//! Which files are new, and which have been counted.

use std::time::Duration;

use leister::spout::FileSpout;

use crate::driver::{Driver, Folder, numbered};

#[test]
fn files_with_the_same_start_or_content_are_all_read() {
    let folder = Folder::new();
    let header = numbered("header", 1000);
    for (name, last) in [("a", "a"), ("b", "b"), ("c", "b")] {
        folder.write(name, format!("{header}{last}\n"));
    }
    let mut driver = Driver::new(folder.lines());
    assert_eq!(driver.drain().len(), 3003);
    folder.append("b", "more\n");
    folder.copy("a", "d");
    let lines = driver.restart(folder.lines()).drain();
    assert_eq!((lines[0].as_str(), lines.len()), ("more", 1002));
}

#[test]
fn a_new_file_in_a_deleted_ones_inode_is_read_from_its_start() {
    let folder = Folder::new();
    folder.write("first", "a\n");
    let mut driver = Driver::new(folder.lines());
    assert_eq!(driver.text(), "a");
    // Renaming and overwriting reuses the inode on every file system.
    folder.rename("first", "second");
    folder.write("second", "b\nc\n");
    assert_eq!(driver.restart(folder.lines()).text(), "b c");
    folder.remove("second");
    folder.write("third", "d\ne\nf\n");
    assert_eq!(driver.restart(folder.lines()).text(), "d e f");
}

#[test]
fn a_spool_file_counts_even_if_a_deleted_one_was_the_same() {
    let folder = Folder::new();
    let mut driver = Driver::new(folder.lines().follow());
    // Kept outside the input, so that no inode is reused.
    let done = Folder::new();
    for name in ["batch-9.txt", "batch-10.txt", "batch-11.txt"] {
        let path = folder.write(name, "tick\n");
        assert_eq!(driver.text(), "tick");
        std::fs::rename(path, done.path(name)).unwrap();
    }
}

#[test]
fn a_folder_restored_with_new_inodes_is_not_counted_again() {
    let old = Folder::new();
    let new = Folder::new();
    for name in ["a", "b", "x/a", "y/a"] {
        old.write(name, "same\n");
        new.write(name, "same\n");
    }
    let mut driver = Driver::new(old.lines());
    assert_eq!(driver.drain().len(), 4);
    drop(old);
    new.append("y/a", "more\n");
    assert_eq!(driver.restart(new.lines()).text(), "more");
    assert_eq!(driver.positions.iter().count(), 4);
}

#[test]
fn a_file_saved_anew_with_more_lines_gives_only_those() {
    let folder = Folder::new();
    folder.write("notes", "a\n");
    let mut driver = Driver::new(folder.lines().follow());
    assert_eq!(driver.text(), "a");
    folder.write(".notes.swap", "a\nb\n");
    folder.rename(".notes.swap", "notes");
    assert_eq!(driver.text(), "b");
}

#[test]
fn a_file_left_out_of_one_run_keeps_its_position() {
    let folder = Folder::new();
    let [x, y] = ["x/log", "y/log"].map(|name| folder.write(name, "same\n"));
    let mut driver = Driver::new(FileSpout::lines(&x));
    assert_eq!(driver.text(), "same");
    folder.append("x/log", "more\n");
    for expected in ["same", ""] {
        assert_eq!(driver.restart(FileSpout::lines(&y)).text(), expected);
        driver.clock += 1 << 40;
    }
    assert_eq!(driver.restart(folder.lines()).text(), "more");
}

#[test]
fn a_briefly_absent_file_is_remembered_and_a_long_gone_one_forgotten() {
    let folder = Folder::new();
    let away = Folder::new();
    let path = folder.write("a", "a\n");
    let spout = || folder.lines().follow().forget_after(Duration::from_secs(60));
    let mut driver = Driver::new(spout());
    assert_eq!(driver.text(), "a");
    for _ in 0..2 {
        std::fs::rename(&path, away.path("a")).unwrap();
        assert_eq!(driver.text(), "");
        driver.clock += 59_000;
        assert_eq!(driver.restart(spout()).text(), "");
        std::fs::rename(away.path("a"), &path).unwrap();
        assert_eq!(driver.text(), "");
    }
    folder.remove("a");
    driver.drain();
    assert!(!driver.positions.is_empty());
    driver.clock += 61_000;
    driver.restart(spout()).drain();
    assert!(driver.positions.is_empty());
}

#[test]
fn an_upload_that_is_renamed_after_the_listing_is_read_once_under_its_final_name() {
    let folder = Folder::new();
    folder.write("a", "a1\na2\n");
    folder.write("upload", "b\n");
    let mut driver = Driver::new(folder.lines());
    driver.room = 1;
    assert_eq!(driver.batch().unwrap().len(), 1);
    folder.rename("upload", "final");
    let lines: Vec<_> = (0..3).flat_map(|_| driver.drain()).collect();
    assert_eq!(lines.len(), 2);
    assert!(lines[1].source().ends_with("final"));
    assert_eq!(driver.next, leister::spout::Next::Done);
}
