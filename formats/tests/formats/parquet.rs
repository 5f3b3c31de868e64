use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leister_formats::{BlockPosition, DataType, Field, Format, Schema, WriteFormat};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::support::{
    Order, Watched, assert_divides, open, order_schema, orders, read, take, try_read, write,
};

/// The orders, in row groups of 100 rows and small pages.
pub fn in_groups(count: i64, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let file = bytes::Bytes::from(write(&WriteFormat::parquet(order_schema()), &orders(0..count), 1000));
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let properties = properties
        .set_max_row_group_row_count(Some(100))
        .set_data_page_row_count_limit(30)
        .set_write_batch_size(10);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), reader.schema().clone(), Some(properties.build())).unwrap();
    reader.build().unwrap().for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    writer.into_inner().unwrap()
}

#[test]
fn row_groups_are_divided_among_parts_and_resumed_at_any_row() {
    assert_divides(
        &Format::<Order>::parquet(),
        &in_groups(550, WriterProperties::builder()),
        &orders(0..550),
    );
}

#[test]
fn a_row_of_a_later_part_is_rejected_with_its_number_in_the_file() {
    #[derive(Debug, Deserialize)]
    struct Small {
        #[serde(rename = "id")]
        _id: u8,
    }
    let file = in_groups(550, WriterProperties::builder());
    let part = file.len() as u64 / 2..u64::MAX;
    let mut reader = open(&Format::<Small>::parquet(), &file, part, BlockPosition::default()).unwrap();
    let last = take(&mut reader, usize::MAX).unwrap().1.pop().unwrap();
    assert_eq!((last.line, &*last.tuple), (Some(550), r#"{"id":549}"#));
}

#[test]
fn only_the_columns_in_use_are_fetched() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Narrow {
        big: Empty,
        items: Vec<Item>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Item {
        n: i64,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Empty {}

    let text = |name| Field::new(name, DataType::Text);
    let pair = DataType::Struct(vec![Field::new("n", DataType::Long), text("text")]);
    let items = DataType::List(Box::new(Field::new("item", pair.clone())));
    let schema = Schema::new([text("other"), Field::new("big", pair), Field::new("items", items)]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = || (0..1000).map(|_| rng.alphanumeric()).collect::<String>();
    let rows: Vec<_> = (0..300).map(|n| (noise(), (n, noise()), [(n, noise())])).collect();
    let file = write(&WriteFormat::parquet(schema), &rows, 300);

    let fetched = Arc::new(AtomicU64::new(0));
    let count = fetched.clone();
    let watched = Watched(file.clone(), move |range: &std::ops::Range<u64>| {
        count.fetch_add(range.end - range.start, Relaxed);
        Ok(())
    });
    let format = Format::<Narrow>::parquet();
    let mut reader =
        format.blocks(Arc::new(watched), "f".into(), 0..u64::MAX, BlockPosition::default()).unwrap();
    let expected: Vec<_> = (0..300).map(|n| Narrow { big: Empty {}, items: vec![Item { n }] }).collect();
    assert_eq!(take(&mut reader, usize::MAX).unwrap(), (expected, Vec::new()));
    assert!(fetched.load(Relaxed) < file.len() as u64 / 10, "{fetched:?} of {}", file.len());
}

#[test]
fn rows_are_counted_with_no_column_read() {
    #[derive(Deserialize)]
    struct Nothing {
        #[serde(default, rename = "id")]
        _id: IgnoredAny,
    }
    let mut file = in_groups(250, WriterProperties::builder());
    file[4..2000].fill(0);
    assert_eq!(read(&Format::<Nothing>::parquet(), &file).len(), 250);
    let mut reader =
        open(&Format::<Nothing>::parquet(), &file, 0..u64::MAX, BlockPosition::default()).unwrap();
    take(&mut reader, 130).unwrap();
    let mut reader = open(&Format::<Nothing>::parquet(), &file, 0..u64::MAX, reader.position()).unwrap();
    assert_eq!(take(&mut reader, usize::MAX).unwrap().0.len(), 120);
}

#[test]
fn staged_runs_with_one_schema_become_one_file() {
    let format = WriteFormat::parquet(order_schema());
    let run = |ids| format.encoder().encode(&orders(ids)).map(|run| [run.header, run.rows].concat()).unwrap();
    let mut file = Vec::new();
    format.finish(&[run(0..3), run(3..5)].concat()[..], &mut file).unwrap();
    assert_eq!(read(&Format::<Order>::parquet(), &file), orders(0..5));

    let other = WriteFormat::parquet(Schema::of::<u8>().unwrap()).encoder().encode(&[1]).unwrap();
    let mixed = [run(0..3), other.header, other.rows].concat();
    assert!(format.finish(&mixed[..], Vec::new()).unwrap_err().to_string().contains("different schemas"));
}

#[test]
fn a_huge_page_or_footer_and_a_deep_schema_are_refused() {
    let kind = |file: &[u8]| try_read(&Format::<Value>::parquet(), file).unwrap_err().kind();
    let file = write(&WriteFormat::parquet(Schema::of::<u64>().unwrap()), &Vec::from_iter(0..99), 99);
    assert_eq!(read(&Format::<Value>::parquet(), &file)[7], json!({ "value": 7 }));

    let mut page = file.clone();
    page[7..14].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f, 0x15, 2]);
    assert_eq!(kind(&page), ErrorKind::FileTooLarge);
    assert_eq!(kind(&[&file[..], b"\xff\xff\xff\x7fPAR1"].concat()), ErrorKind::FileTooLarge);

    // 16,384 groups, each the only member of the one before.
    let footer =
        [&b"\x15\x02\x19\xfc\x80\x80\x01"[..], &b"\x35\0\x18\x01a\x15\x02\0".repeat(1 << 14)].concat();
    let deep = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    assert_eq!(kind(&deep), ErrorKind::FileTooLarge);
}

#[test]
fn lazy_pieces_give_their_own_rows_in_any_order_from_any_start() {
    let format = Format::<(u32, String)>::parquet();
    let rows: Vec<_> = (0..30_000).map(|n| (n, (n % 7).to_string())).collect();
    let file = write(&WriteFormat::parquet(Schema::of::<(u32, String)>().unwrap()), &rows, 30_000);
    let mut rng = fastrand::Rng::with_seed(1);
    for start in [0, 1, 21_000] {
        let from = BlockPosition { block: 0, row: start, rows: start };
        let mut reader = open(&format, &file, 0..u64::MAX, from).unwrap();
        reader.set_lazy(true);
        let mut pieces =
            Vec::from_iter(std::iter::from_fn(|| reader.next(&"p".into(), rng.usize(1..6000)).unwrap()));
        rng.shuffle(&mut pieces);
        // The piece of a batch that was given up.
        pieces.pop();
        for piece in pieces {
            let (first, count) = (piece.origin().unwrap().1 as usize - 1, piece.records());
            let mut found = Vec::new();
            piece.read(&mut |row| found.push(row), &mut |row| panic!("{row}")).unwrap();
            assert!(found == rows[first..first + count]);
        }
    }
}

#[test]
fn gzip_and_lz4_pages_are_unpacked_no_further_than_they_claim() {
    let format = Format::<Order>::parquet();
    for compression in [Compression::GZIP(Default::default()), Compression::LZ4] {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let properties =
                WriterProperties::builder().set_compression(compression).set_writer_version(version);
            let mut file = in_groups(350, properties);
            assert_divides(&format, &file, &orders(0..350));
            // The first page now claims 64 bytes of its 800.
            file[7..9].copy_from_slice(&[0x80, 1]);
            let error = try_read(&format, &file).unwrap_err();
            assert!(error.to_string().contains("a page cannot be unpacked"), "{error}");
        }
    }
}
