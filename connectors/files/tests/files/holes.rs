//! The zeros that truncation leaves at the start of a log, if its writer does not append.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use leister::spout::FileSpout;
use xxhash_rust::xxh3::xxh3_64;

use crate::driver::{Driver, Folder, gzip, numbered};
use crate::rotation::in_every_setting;

fn after_hole(hole: usize, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&vec![0; hole][..], content.as_ref()].concat()
}

#[test]
fn the_lines_after_a_hole_are_all_read() {
    let text = numbered("line", 40_000);
    for hole in [2, 4, 5, 4096, 100_001] {
        for content in [after_hole(hole, &text), gzip(after_hole(hole, &text))] {
            let folder = Folder::new();
            folder.write("app.log", content);
            let mut driver = Driver::new(folder.lines());
            driver.room = 1000;
            let mut lines = driver.batch().unwrap();
            driver.room = 100_000;
            lines.extend(driver.restart(folder.lines()).drain());
            assert!(lines.iter().map(|line| line.as_str()).eq(text.lines()), "{hole}");
        }
    }
}

#[test]
fn each_truncation_starts_the_log_anew_even_if_its_lines_repeat() {
    in_every_setting(|folder, look| {
        for hole in [4, 8] {
            folder.write("app.log", after_hole(hole, "a\nb\n"));
            assert_eq!(look(), "a b");
        }
        folder.append("app.log", "c\n");
        folder.copy("app.log", "app.log.1");
        folder.write("app.log", after_hole(14, "d\n"));
        assert_eq!(look(), "c d");
    });
}

/// Reading a terabyte of zeros would not end.
#[cfg(target_os = "linux")]
#[test]
fn a_sparse_hole_is_not_read() {
    let folder = Folder::new();
    let mut file = File::create(folder.path("app.log")).unwrap();
    file.seek(SeekFrom::Start((1 << 40) + 7)).unwrap();
    file.write_all(b"one\ntwo\n").unwrap();
    assert_eq!(Driver::new(folder.lines()).text(), "one two");
}

#[test]
fn the_zero_that_starts_big_endian_text_is_kept() {
    let text: Vec<u8> = "one\ntwo\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    for hole in [0, 8] {
        let folder = Folder::new();
        folder.write("app.log", after_hole(hole, &text));
        assert_eq!(Driver::new(folder.lines().encoding("utf-16be")).text(), "one two");
    }
}

#[test]
fn a_position_that_counts_the_hole_carries_on() {
    for is_rotated in [false, true] {
        let folder = Folder::new();
        let read = after_hole(4, "one\ntwo\n");
        let spout = || FileSpout::lines(folder.path("app.log"));
        folder.write("app.log", &read);
        let mut driver = Driver::new(spout());
        driver.drain();
        driver.downgrade();
        let partition = driver.positions.iter().next().unwrap().0.to_owned();
        let mut position: serde_json::Value = driver.positions.get(&partition).unwrap().unwrap();
        let hash = xxh3_64(&read);
        position["read"] = serde_json::json!({"offset": read.len(), "lines": 2, "ending": "whole", "head": hash, "tail": hash});
        driver.positions.set(&partition, &position).unwrap();

        folder.append("app.log", "three\n");
        if is_rotated {
            folder.copy("app.log", "app.log.1");
            folder.write("app.log", "");
        }
        assert_eq!(driver.restart(spout()).text(), "three");
        assert_eq!(driver.restart(spout()).text(), "");
    }
}
