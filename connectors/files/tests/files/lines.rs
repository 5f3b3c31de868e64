//! How bytes become lines.

use leister::ErrorKind;
use leister::spout::{FileSpout, Line};

use crate::driver::{Driver, Folder, numbered, utf16};

#[test]
fn a_half_written_line_waits_for_its_end_across_a_restart() {
    let folder = Folder::new();
    folder.write("log", "first\nha");
    let mut driver = Driver::new(folder.lines().follow());
    assert_eq!(driver.text(), "first");
    assert_eq!(driver.restart(folder.lines().follow()).text(), "");
    folder.append("log", "lf\r");
    assert_eq!(driver.text(), "");
    folder.append("log", "\nlast\n");
    assert_eq!(driver.text(), "half last");
}

#[test]
fn a_bounded_run_takes_an_unfinished_line_and_the_next_run_only_what_was_added() {
    for (before, added, expected) in [
        ("a\nb", "\nc\n", vec![("c", 3)]),
        ("a\nb", "\r\nc\n", vec![("c", 3)]),
        ("a\nb\r", "\nc\n", vec![("c", 3)]),
        ("a\nb\r", "c\r", vec![("c", 3)]),
        ("a\nb", " more\nc", vec![(" more", 2), ("c", 3)]),
    ] {
        let folder = Folder::new();
        folder.write("log", before);
        let mut driver = Driver::new(folder.lines());
        assert_eq!(driver.text(), "a b");
        assert_eq!(driver.restart(folder.lines()).text(), "");
        folder.append("log", added);
        let lines = driver.restart(folder.lines()).drain();
        assert_eq!(lines.iter().map(|line| (line.as_str(), line.number())).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn crlf_across_two_reads_is_one_line_end() {
    for length in (65_533..65_538).chain([131_071]) {
        let folder = Folder::new();
        folder.write("log", format!("{}\r\nnext\r\n", "x".repeat(length)));
        let lines = Driver::new(folder.lines()).drain();
        assert_eq!(lines.iter().map(|line| line.len()).collect::<Vec<_>>(), [length, 4]);
    }
}

#[test]
fn every_way_of_saving_gives_the_same_lines() {
    // In UTF-16, these letters hold the bytes of LF and CR.
    let text = format!("naïve\n\n{}end", numbered("café ", 40_000));
    let wide = format!("\u{feff}{text}\n\u{10a}\u{a0d}");
    let big_endian: Vec<u8> = wide.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for (bytes, encoding, expected) in [
        (format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), "windows-1252", &*text),
        (text.replace('\n', "\r").into_bytes(), "utf-8", &text),
        (text.chars().map(|c| c as u8).collect(), "windows-1252", &text),
        (utf16(&text), "utf-16le", &text),
        (utf16(&wide.replace('\n', "\r\n")), "utf-8", &wide[3..]),
        (big_endian, "utf-8", &wide[3..]),
    ] {
        let folder = Folder::new();
        folder.write("text", bytes);
        let lines = Driver::new(folder.lines().encoding(encoding)).drain();
        assert!(lines.iter().map(Line::as_str).eq(expected.lines()), "{encoding}");
        assert!(lines.iter().map(Line::number).eq(1..=lines.len() as u64));
    }
}

#[test]
fn an_invalid_line_is_rejected_once_and_its_neighbours_count() {
    let folder = Folder::new();
    let path = folder.write("latin.txt", b"tea\ncaf\xe9\ntea\n");
    let mut driver = Driver::new(folder.lines());
    assert_eq!(driver.text(), "tea tea");
    assert_eq!(driver.restart(folder.lines()).text(), "");
    let [rejected] = &driver.rejected[..] else { panic!("{:?}", driver.rejected) };
    assert!(rejected.to_string().starts_with(&format!("{}:2: the line is not valid UTF-8", path.display())));
    assert_eq!(rejected.tuple, "caf\u{fffd}");
}

#[test]
fn unmarked_utf16_is_rejected_instead_of_misread() {
    let folder = Folder::new();
    folder.write("wide", utf16("tea\n"));
    let mut driver = Driver::new(folder.lines());
    assert_eq!(driver.text(), "");
    assert!(driver.rejected[0].cause.contains("utf-16le"));
}

#[test]
fn a_line_over_the_limit_is_rejected_with_only_its_start() {
    let folder = Folder::new();
    let limit = 16 << 20;
    folder.write("log", format!("a\n{}\n{}\nb\n", "x".repeat(limit + 1), "y".repeat(limit)));
    let mut driver = Driver::new(folder.lines());
    let lines: Vec<_> = driver.drain().iter().map(|line| (line.number(), line.len())).collect();
    assert_eq!(lines, [(1, 1), (3, limit), (4, 1)]);
    let [rejected] = &driver.rejected[..] else { panic!() };
    assert_eq!((rejected.line, rejected.tuple.len()), (Some(2), 1024));
    assert!(rejected.cause.contains("16777216 bytes"));
}

#[test]
fn an_overlong_line_that_is_still_being_written_is_rejected_once() {
    let folder = Folder::new();
    folder.write("log", format!("a\n0123456789\nb\n{}", "x".repeat(200_000)));
    let mut driver = Driver::new(folder.lines().follow().max_line_bytes(9));
    assert_eq!(driver.text(), "a b");
    folder.append("log", "x\nc\n");
    assert_eq!(driver.text(), "c");
    assert_eq!(driver.rejected.iter().map(|record| record.line).collect::<Vec<_>>(), [Some(2), Some(4)]);
}

#[test]
fn an_unknown_encoding_is_refused() {
    let error = Driver::closed(FileSpout::lines(".").encoding("latin-99")).open().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("latin-99"));
}

#[test]
fn lines_share_their_block_and_survive_serialization() {
    let folder = Folder::new();
    let path = folder.write("log", "one\ntwo\n");
    let lines = Driver::new(folder.lines()).drain();
    assert_eq!(lines[1].as_ptr(), lines[0].as_ptr().wrapping_add(4));
    let copy: Line = rmp_serde::from_slice(&rmp_serde::to_vec_named(&lines[1]).unwrap()).unwrap();
    assert_eq!((copy.as_str(), copy.source(), copy.number()), ("two", path.to_str().unwrap(), 2));
}
