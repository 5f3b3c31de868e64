//! Parquet, Avro and LZO.

use leister::format::Format;

use crate::driver::Driver;
use crate::memory::{Memory, numbered};
use crate::parts::busy_processes;

/// A file of `lzop` whose blocks are stored as they are, and its index.
fn lzop(text: &str) -> (Vec<u8>, Vec<u8>) {
    // Version 1.03, LZO1X, a CRC of the header and of nothing else, and no name.
    let header = [&[0x10, 0x30, 0x20, 0x80, 0x09, 0x40, 1, 5, 0, 0, 0x10, 0][..], &[0; 13]].concat();
    let mut file = [b"\x89LZO\0\r\n\x1a\n", &header[..], &crc32fast::hash(&header).to_be_bytes()].concat();
    let mut index = Vec::new();
    for block in text.as_bytes().chunks(1500) {
        index.extend((file.len() as u64).to_be_bytes());
        file.extend([(block.len() as u32).to_be_bytes(); 2].concat());
        file.extend(block);
    }
    file.extend([0; 4]);
    (file, index)
}

#[test]
fn lzo_is_split_alike_whether_or_not_its_index_has_come() {
    let (file, index) = lzop(&numbered("a", 0..500, 70));
    let memory = Memory::default();
    memory.put("in/a.lzo", file);
    let shares = || {
        assert_eq!(busy_processes(&memory, Format::lines(), |line| line.to_string()), 3);
        let mut driver = Driver::new(|| memory.lines("in/").split_bytes(4096));
        assert_eq!(driver.restart(3).drain().len(), 500);
        driver.shares
    };
    let without = shares();
    memory.put("in/a.lzo.index", &index);
    assert_eq!(shares(), without);

    memory.put("in/a.lzo.index", &index[8..]);
    let error = Driver::new(|| memory.lines("in/").split_bytes(4096)).restart(3).try_drain().unwrap_err();
    assert!(error.to_string().contains("a.lzo") && error.to_string().contains("its index"), "{error}");
}

#[cfg(all(feature = "avro", feature = "parquet"))]
mod blocks {
    use leister::ErrorKind;
    use leister::format::{Schema, WriteFormat};
    use leister::spout::ObjectSpout;
    use leister::testing::check_spout;

    use super::*;

    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
    struct Row {
        id: i64,
        note: String,
    }

    /// The notes do not compress.
    fn rows(count: i64, width: usize) -> Vec<Row> {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..count).map(|id| Row { id, note: (0..width).map(|_| rng.alphanumeric()).collect() }).collect()
    }

    /// Each format with a file of it. Avro has a block for each `block` rows.
    fn files<T: serde::de::DeserializeOwned>(rows: &[Row], block: usize) -> [(Format<T>, Vec<u8>); 2] {
        let write = |format: WriteFormat| {
            let (mut encoder, mut staged, mut file) = (format.encoder(), Vec::new(), Vec::new());
            for rows in rows.chunks(block) {
                let encoded = encoder.encode(rows).unwrap();
                if staged.is_empty() {
                    staged.extend_from_slice(encoded.header.as_ref());
                }
                staged.extend_from_slice(encoded.rows.as_ref());
            }
            format.finish(&staged[..], &mut file).unwrap();
            file
        };
        let schema = || Schema::of::<Row>().unwrap();
        [
            (Format::avro(), write(WriteFormat::avro(schema()))),
            (Format::parquet(), write(WriteFormat::parquet(schema()))),
        ]
    }

    fn holding(file: &[u8]) -> Memory {
        let memory = Memory::default();
        memory.put("in/x", file);
        memory
    }

    #[test]
    fn parquet_and_avro_conform_and_are_split_by_their_blocks() {
        let rows = rows(40, 500);
        for ((format, file), busy) in files::<Row>(&rows, 7).into_iter().zip([3, 1]) {
            let memory = holding(&file);
            let make = || ObjectSpout::new(memory.place("in/"), format.clone()).split_bytes(0);
            check_spout(make, |row| row, rows.clone()).unwrap();
            assert_eq!(busy_processes(&memory, format, |row| row), busy);
        }
    }

    #[test]
    fn only_the_columns_in_use_are_downloaded_and_a_wrong_row_names_its_place() {
        #[derive(Debug, serde::Deserialize)]
        struct Small {
            id: u8,
        }

        let [_, (format, file)] = files::<Small>(&rows(257, 8000), 100);
        let memory = holding(&file);
        let mut driver = Driver::new(|| ObjectSpout::new(memory.place("in/"), format.clone()));
        driver.room = 100;
        assert!(driver.drain().iter().map(|row| row.id).eq(0..=255));
        assert!(
            driver.rejected.len() == 1 && driver.rejected[0].to_string().starts_with("mem://b/in/x:257: ")
        );
        assert!(memory.state().bytes_read < file.len() as u64 / 3);
    }

    #[test]
    fn only_the_next_few_objects_are_unpacked_ahead() {
        let [(format, file), _] = files::<Row>(&rows(500, 2000), 50);
        let (memory, size) = (Memory::default(), file.len() as u64);
        (0..32).for_each(|number| memory.put(&format!("in/{number}"), &file));
        let mut driver = Driver::new(|| ObjectSpout::new(memory.place("in/"), format.clone()));
        driver.room = 1;
        driver.until(|_, rows| rows.len() == 1).unwrap();
        let heads = 32 * (256 << 10);
        harness::eventually("it has read ahead", || memory.state().bytes_read >= heads + 4 * size);
        driver.until(|_, rows| rows.len() == 400).unwrap();
        assert!(memory.state().bytes_read <= heads + 8 * size);
        driver.room = 1 << 24;
        assert_eq!(driver.drain().len(), 32 * 500 - 401);
    }

    #[test]
    fn an_outage_is_no_damage_and_a_mended_avro_file_goes_on() {
        let rows = rows(600, 2000);
        for (format, file) in files::<Row>(&rows, 50) {
            let memory = holding(&file);
            let spout = || ObjectSpout::new(memory.place("in/"), format.clone());
            memory.state().fails_past = Some((300_000, ErrorKind::Unavailable));
            assert_eq!(Driver::new(spout).try_drain().unwrap_err().kind(), ErrorKind::Unavailable);

            memory.state().fails_past = None;
            memory.put("in/x", &file[..file.len() / 2]);
            let error = Driver::new(spout).try_drain().unwrap_err();
            assert!(
                error.kind() == ErrorKind::Input && error.to_string().contains("mem://b/in/x"),
                "{error:?}"
            );

            let mut driver =
                Driver::new(|| spout().follow().poll_interval(std::time::Duration::from_millis(1)));
            let mut found = driver.catch_up(&memory);
            memory.put("in/x", &file);
            found.extend(driver.catch_up(&memory));
            assert!(found == rows && driver.rejected.len() == 1);
        }
    }
}
