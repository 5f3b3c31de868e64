//! Compressed files, and binary ones that are not read.

use leister::ErrorKind;
use leister::spout::FileSpout;

use crate::driver::{COMPRESSIONS, Driver, Folder, gzip, lz4, numbered, zstd};

fn packers() -> [impl Fn(&str) -> Vec<u8>; 5] {
    COMPRESSIONS.map(|(_, compress)| move |text: &str| compress(text.as_bytes()))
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
fn a_skippable_frame_is_skipped() {
    let folder = Folder::new();
    for (name, frame) in [("a.zst", zstd("a\n")), ("b.lz4", lz4("b\n"))] {
        folder.write(name, [b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec(), frame].concat());
    }
    assert_eq!(Driver::new(folder.lines()).text(), "a b");
}

#[test]
fn a_file_that_is_cut_short_waits_when_followed_and_stops_a_bounded_run() {
    for pack in packers() {
        let folder = Folder::new();
        let text = numbered("line", 40_000);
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
    for (pack, from_end) in packers().into_iter().zip([6, 2, 26, 2, 2]) {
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
fn a_file_cut_at_any_byte_is_waited_for() {
    for pack in packers() {
        let folder = Folder::new();
        let text = numbered("line", 20);
        let packed = [pack(&text), pack(&text)].concat();
        let mut driver = Driver::new(folder.lines().follow());
        let mut lines = Vec::new();
        for byte in packed {
            folder.append("packed", [byte]);
            lines.extend(driver.drain());
        }
        assert!(lines.iter().map(|line| line.as_str()).eq(text.lines().chain(text.lines())));
        assert_eq!(driver.rejected, []);
    }
}

#[test]
fn a_flipped_bit_gives_an_error_or_the_right_lines() {
    let folder = Folder::new();
    let text = numbered("line", 20);
    for pack in packers() {
        let packed = pack(&text);
        // Without its signature it would be some other file.
        for at in 10..packed.len() {
            let mut damaged = packed.clone();
            damaged[at] ^= 1 << (at % 8);
            folder.write("packed", damaged);
            match Driver::new(folder.lines()).try_drain() {
                Ok(lines) => assert!(lines.iter().map(|line| line.as_str()).eq(text.lines()), "{at}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Input, "{error}"),
            }
        }
    }
}

#[test]
fn zeros_after_a_member_are_padding_and_anything_else_is_damage() {
    for pack in packers() {
        let folder = Folder::new();
        folder.write("padded", [pack("a\n"), vec![0; 513], pack("b\n"), vec![0; 100_000]].concat());
        let mut driver = Driver::new(folder.lines());
        assert_eq!(driver.text(), "a b");
        folder.append("padded", "plain text\n");
        let error = driver.restart(folder.lines()).try_drain().unwrap_err();
        assert!(error.to_string().contains("padded is damaged"), "{error}");
    }
}

#[test]
fn a_long_zstd_window_is_read_up_to_the_limit() {
    // A frame with one raw block, as `zstd --long` writes it from a pipe.
    let frame = |log: u8| [&[0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3, 0x11, 0, 0][..], b"a\n"].concat();
    let folder = Folder::new();
    for log in [28, 30] {
        folder.write("long.zst", frame(log));
        assert_eq!(Driver::new(folder.lines()).text(), "a");
    }
    folder.write("long.zst", frame(31));
    let error = Driver::new(folder.lines()).try_drain().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("long.zst: its window is over the limit of 1 GiB"), "{error}");
}

#[test]
fn a_binary_format_is_refused_once_by_name() {
    let tar = [&b"a.txt"[..], &[0; 252], b"ustar\x0000"].concat();
    for (format, start) in [
        ("zip", b"PK\x03\x04\x14\0".to_vec()),
        ("Parquet", b"PAR1\x15\x04\x15\0".to_vec()),
        ("Avro", b"Obj\x01\x04\x14".to_vec()),
        ("PDF", b"%PDF-1.7\n".to_vec()),
        ("MP4", b"\0\0\0\x18ftypmp42".to_vec()),
        ("tar", tar.clone()),
        ("tar", gzip(tar)),
        ("compressed twice", gzip(gzip("a\n"))),
    ] {
        let folder = Folder::new();
        folder.write("a", [start, b"\nwords\n\xff\n".repeat(50)].concat());
        folder.write("b", "text\n");
        let mut driver = Driver::new(folder.lines());
        assert_eq!(driver.text(), "text", "{format}");
        folder.append("a", "more\n");
        assert_eq!(driver.restart(folder.lines()).text(), "");
        folder.rename("a", "c");
        assert_eq!(driver.restart(folder.lines()).text(), "");
        let [refusal] = &driver.rejected[..] else { panic!("{format}: {:?}", driver.rejected) };
        assert!(refusal.cause.contains(format), "{refusal}");
        assert_eq!(refusal.source.as_deref(), folder.path("a").to_str());

        folder.write("c", "converted\n");
        assert_eq!(driver.restart(folder.lines()).text(), "converted");
    }
}

#[test]
fn a_spreadsheet_among_csv_files_is_refused_by_its_format() {
    let folder = Folder::new();
    folder.write("a.xlsx", b"PK\x03\x04\x14\0\nwords\n");
    folder.write("b.csv", "item,qty\npen,1\n");
    let mut driver = Driver::new(FileSpout::csv::<(String, u32)>(&folder));
    assert_eq!(driver.drain(), [("pen".to_owned(), 1)]);
    assert!(matches!(&driver.rejected[..], [refusal] if refusal.cause.contains("xlsx")));
}

#[test]
fn text_that_starts_like_a_signature_is_text() {
    for word in ["PAR1", "ORCA", "BZh9", "BZh91AY", "GIF89a", "RIFF", "LZIP", "ID3", "%PDF-"] {
        let folder = Folder::new();
        folder.write("a", format!("{word}\n\x1b[1mbold\n"));
        assert_eq!(Driver::new(folder.lines()).text(), format!("{word} \x1b[1mbold"));
    }
}

#[test]
fn a_batch_of_compressed_or_small_files_is_as_large_as_its_byte_room() {
    let packed = Folder::new();
    let small = Folder::new();
    let line = format!("{}\n", "x".repeat(1023));
    packed.write("large.gz", gzip(line.repeat(1024)).repeat(12));
    for number in 0..96 {
        small.write(&number.to_string(), line.repeat(128));
    }
    for folder in [packed, small] {
        let mut driver = Driver::new(folder.lines());
        driver.byte_room = 10 << 20;
        assert_eq!(driver.batch().unwrap().len(), 10 * 1024);
        assert_eq!(driver.drain().len(), 2 * 1024);
    }
}

#[test]
fn members_of_one_line_share_a_piece() {
    let folder = Folder::new();
    folder.write("a.gz", gzip("line\n").repeat(1000));
    assert_eq!(Driver::new(folder.lines()).cut().unwrap().pieces.len(), 1);
}
