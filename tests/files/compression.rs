//! Gzip and zstd.

use leister::ErrorKind;

use crate::driver::{Driver, Folder, gzip, numbered, zstd};

fn packers() -> [fn(&str) -> Vec<u8>; 2] {
    [|text| gzip(text), |text| zstd(text)]
}

#[test]
fn joined_members_are_all_read_even_if_they_part_inside_a_line() {
    for pack in packers() {
        let folder = Folder::new();
        folder.write("joined", [pack("a\nha"), pack(""), pack("lf\nb")].concat());
        let mut driver = Driver::new(folder.lines().follow());
        assert_eq!(driver.text(), "a half b");
        folder.append("joined", pack("\nc\n"));
        assert_eq!(driver.restart(folder.lines()).text(), "c");
    }
}

#[test]
fn a_skippable_zstd_frame_is_skipped() {
    let folder = Folder::new();
    folder.write("a.zst", [b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec(), zstd("a\n")].concat());
    assert_eq!(Driver::new(folder.lines()).text(), "a");
}

#[test]
fn a_file_that_is_cut_short_waits_when_followed_and_stops_a_bounded_run() {
    for pack in packers() {
        let (folder, text) = (Folder::new(), numbered("line", 40_000));
        let packed = pack(&text);
        let (start, rest) = packed.split_at(packed.len() * 3 / 4);
        folder.write("packed", start);
        let mut driver = Driver::new(folder.lines().follow());
        let mut lines = driver.drain();

        let error = driver.restart(folder.lines()).try_drain().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(error.to_string().contains("packed is damaged or cut short"), "{error}");

        folder.append("packed", rest);
        lines.extend(driver.restart(folder.lines().follow()).drain());
        assert!(lines.iter().map(|line| line.as_str()).eq(text.lines()));
    }
}

#[test]
fn a_wrong_checksum_is_an_error_even_if_the_batch_is_full_at_the_last_line() {
    for (pack, from_end) in packers().into_iter().zip([6, 2]) {
        let folder = Folder::new();
        let mut packed = pack(&numbered("line", 2000));
        let at = packed.len() - from_end;
        packed[at] ^= 1;
        folder.write("packed", packed);
        let mut driver = Driver::new(folder.lines());
        driver.room = 2000;
        assert_eq!(driver.try_drain().unwrap_err().kind(), ErrorKind::Input);
    }
}

#[test]
fn a_batch_holds_only_a_few_megabytes_of_unpacked_text() {
    let folder = Folder::new();
    folder.write("large.gz", gzip(format!("{}\n", "x".repeat(1023)).repeat(1024)).repeat(12));
    let mut driver = Driver::new(folder.lines());
    let first = driver.batch().unwrap().len();
    assert!((4096..9000).contains(&first), "{first}");
    assert_eq!(first + driver.drain().len(), 12 * 1024);
}
