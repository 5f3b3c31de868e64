//! Seeded damage gives rows, rejections or an error of the content, and never a panic or a hang.

use std::io::{self, ErrorKind};

use leister_formats::{Format, WriteFormat};
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde_json::Value;

use crate::lzo::{framings, text, unpack};
use crate::parquet::in_groups;
use crate::support::{Order, order_schema, orders, try_read, write};

/// Calls `read` with damaged copies, of which some must fail.
fn mutate(file: &[u8], cases: usize, read: impl Fn(&[u8]) -> io::Result<()>) {
    let setting = |name| std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(1);
    let mut rng = fastrand::Rng::with_seed(setting("LEISTER_SEED") as u64);
    let mut failures = 0;
    for _ in 0..cases * setting("LEISTER_TEST_SCALE") {
        let mut file = file.to_vec();
        let at = rng.usize(..file.len());
        match rng.u8(..8) {
            0 => file.truncate(at),
            1 => file[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
            2 => file[at..].iter_mut().take(rng.usize(1..9)).for_each(|byte| *byte = rng.u8(..)),
            3 => file[at] = 0,
            _ => file[at] ^= 1 << rng.u8(..8),
        }
        if let Err(error) = read(&file) {
            use ErrorKind::{FileTooLarge, InvalidData, UnexpectedEof, Unsupported};
            assert!(
                matches!(error.kind(), InvalidData | UnexpectedEof | FileTooLarge | Unsupported),
                "{error:?}"
            );
            failures += 1;
        }
    }
    assert!(failures > cases / 10);
}

#[test]
fn parquet_survives() {
    let plain = WriterProperties::builder;
    let deltas = plain().set_writer_version(WriterVersion::PARQUET_2_0).set_dictionary_enabled(false);
    for properties in [plain(), plain().set_compression(Compression::SNAPPY), deltas] {
        mutate(&in_groups(40, properties), 300, |file| {
            try_read(&Format::<Order>::parquet(), file)?;
            try_read(&Format::<Value>::parquet(), file).map(drop)
        });
    }
}

#[test]
fn avro_survives() {
    let packed = write(&WriteFormat::avro(order_schema()), &orders(0..60), 20);
    let reader = apache_avro::Reader::new(&packed[..]).unwrap();
    let schema = reader.writer_schema().clone();
    let mut writer = apache_avro::Writer::new(&schema, Vec::new()).unwrap();
    reader.for_each(|value| _ = writer.append_value(value.unwrap()).unwrap());
    let plain = writer.into_inner().unwrap();
    for file in [&packed, &plain] {
        mutate(file, 300, |file| {
            try_read(&Format::<Order>::avro(), file)?;
            try_read(&Format::<Value>::avro(), file).map(drop)
        });
    }
}

#[test]
fn lzo_and_snappy_survive_and_their_checksums_hold() {
    let content = text(60);
    for (at, file) in framings(&content, 900).iter().enumerate() {
        let has_checksums = at < 2;
        mutate(file, 500, |file| {
            leister_formats::decompress::is_compressed(file);
            unpack(file).map(|found| assert!(!has_checksums || content.starts_with(&found)))
        });
    }
}
