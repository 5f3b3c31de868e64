//! Random CSV and JSON: the records do not depend on how the bytes are cut, and other parsers agree.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use leister::spout::{Batch, FileSpout, Next, Spout};
use leister::time::TimeFormat;
use serde_json::{Value, json};

use crate::driver::{Driver, Folder, utf16};
use crate::records::read;

/// How much the spout reads at once.
const BUFFER_BYTES: usize = 64 << 10;

const CSV_PARTS: &[&str] = &[
    "a", "b1", "é", ",", ",", "\"", "\"", "\"\"", "\\", " ", "\n", "\n", "\r", "\r\n", "#", "\u{feff}", "\0",
];
const JSON_PARTS: &[&str] = &[
    "{",
    "{",
    "}",
    "}",
    "[",
    "]",
    ",",
    ":",
    "\"",
    "\\",
    " ",
    "\n",
    "\n",
    "\r",
    "\r\n",
    "#",
    "é",
    "\u{feff}",
    "-",
    "1.0",
    "\"t\":",
    "{\"t\":1}",
    "\n{}",
    "\0",
];

fn seeds(cases: u64) -> impl Iterator<Item = (u64, Rng)> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("LEISTER_SEED").unwrap_or(0);
    let scale = number("LEISTER_TEST_SCALE").unwrap_or(1);
    (first..first + cases * scale).map(|seed| (seed, Rng::with_seed(seed)))
}

fn text(random: &mut Rng, parts: &[&str], most: usize) -> String {
    (0..random.usize(..most)).map(|_| parts[random.usize(..parts.len())]).collect()
}

/// The tuples, and the line, text and cause of each rejection.
type Outcome<T> = (Vec<T>, Vec<(Option<u64>, String, String)>);

/// Appends the content in parts and reads after each, with restarts. Every batch is cut, and then repeated.
fn read_in_parts<T: Send + 'static>(
    parts: &[&[u8]],
    room: usize,
    spout: &impl Fn(&Folder) -> FileSpout<T>,
) -> Outcome<T> {
    let folder = Folder::new();
    let mut tuples = Vec::new();
    folder.write("input", "");
    let mut driver = Driver::closed(spout(&folder));
    driver.room = room;
    for (at, part) in parts.iter().enumerate() {
        folder.append("input", part);
        let spout = spout(&folder).rotation_wait(Duration::from_secs(3600));
        driver.restart(if at + 1 < parts.len() { spout.follow() } else { spout });
        loop {
            let mut cut = driver.cut().unwrap();
            if room < usize::MAX {
                driver.open().unwrap();
                let mut batch = Batch::new(driver.txid + 1, Default::default(), 1, 1);
                driver.spout.repeat_batch(&cut.moves, &mut batch).unwrap();
                cut = batch.into_cut();
            }
            tuples.extend(driver.commit(cut).unwrap());
            if driver.next != Next::Now {
                break;
            }
        }
    }
    (tuples, driver.rejected.into_iter().map(|record| (record.line, record.tuple, record.cause)).collect())
}

fn assert_cuts_do_not_matter<T: Send + Debug + PartialEq + 'static>(
    seed: u64,
    random: &mut Rng,
    body: &str,
    spout: impl Fn(&Folder) -> FileSpout<T>,
) {
    let wide = random.u8(..4) == 0;
    let keeps_cr = random.u8(..4) == 0;
    let comments = random.bool();
    let longest = if random.bool() { random.usize(1..30) } else { 1 << 20 };
    let spout = |folder: &Folder| {
        let spout = spout(folder).skip_lines(1).max_line_bytes(longest);
        let spout = if keeps_cr { spout.keep_bare_cr() } else { spout };
        if comments { spout.comment(b'#') } else { spout }
    };
    let encode = |text: &str| if wide { utf16(&format!("\u{feff}{text}")) } else { text.as_bytes().to_vec() };
    let content = encode(&format!("x\n{body}"));
    let context = format!("LEISTER_SEED={seed}: {body:?}");
    let whole = read_in_parts(&[&content], usize::MAX, &spout);

    let (head, rest) = content.split_at(random.usize(..=content.len()));
    let (middle, tail) = rest.split_at(random.usize(..=rest.len()));
    assert_eq!(read_in_parts(&[head, middle, tail], random.usize(1..4), &spout), whole, "{context}");

    // A long first line moves the end of the first buffer into the body.
    let width = 1 + usize::from(wide);
    let padding = "x".repeat((BUFFER_BYTES - random.usize(..=content.len())) / width);
    let padded = encode(&format!("{padding}\n{body}"));
    assert_eq!(read_in_parts(&[&padded], usize::MAX, &spout), whole, "{context}");
}

#[test]
fn csv_is_the_same_however_it_is_cut() {
    for (seed, mut random) in seeds(200) {
        let body = text(&mut random, CSV_PARTS, 40);
        let escapes = random.bool();
        assert_cuts_do_not_matter(seed, &mut random, &body, |folder| {
            let spout = FileSpout::csv::<Vec<String>>(folder).without_header();
            if escapes { spout.escape(b'\\') } else { spout }
        });
    }
}

#[test]
fn json_is_the_same_however_it_is_cut() {
    for (seed, mut random) in seeds(200) {
        let body = text(&mut random, JSON_PARTS, 40);
        assert_cuts_do_not_matter(seed, &mut random, &body, |folder| {
            FileSpout::json::<BTreeMap<String, Value>>(folder).time_format("t", TimeFormat::epoch_seconds())
        });
    }
}

#[test]
fn any_start_of_a_file_gives_rows_or_an_input_error() {
    let parts = [CSV_PARTS, &["sep=", ";", "|", "1e9", "-", "."]].concat();
    for (seed, mut random) in seeds(500) {
        #[derive(serde::Deserialize)]
        struct Row {
            #[serde(rename = "a")]
            _a: Option<i8>,
        }
        let folder = Folder::new();
        folder.write("input", text(&mut random, &parts, 30));
        let named = Driver::new(FileSpout::csv::<Row>(&folder).thousands_separator(',')).try_drain().err();
        assert!(named.is_none_or(|error| error.to_string().contains("no header")), "LEISTER_SEED={seed}");
        assert!(Driver::new(FileSpout::csv::<(u8, f32)>(&folder)).try_drain().is_ok(), "LEISTER_SEED={seed}");
    }
}

#[test]
fn well_formed_csv_is_read_as_the_csv_crate_reads_it() {
    use csv::{QuoteStyle, Terminator};
    for (seed, mut random) in seeds(200) {
        let separator = random.choice(*b",;\t|").unwrap();
        let escapes = random.bool();
        let mut writer = csv::WriterBuilder::new()
            .delimiter(separator)
            .double_quote(!escapes)
            .flexible(true)
            .quote_style(if random.bool() { QuoteStyle::Always } else { QuoteStyle::Necessary })
            .terminator(if random.bool() { Terminator::CRLF } else { Terminator::Any(b'\n') })
            .from_writer(Vec::new());
        // The crate's writer does not escape its own escape.
        let parts =
            ["a", "é", ",", ";", "\t", "|", "\"", " ", "\n", "\r", "\r\n", if escapes { "b" } else { "\\" }];
        for _ in 0..random.usize(..8) {
            let cells: Vec<_> = (0..random.usize(1..5)).map(|_| text(&mut random, &parts, 6)).collect();
            writer.write_record(cells).unwrap();
        }
        let content = writer.into_inner().unwrap();

        let mut oracle = csv::ReaderBuilder::new();
        oracle.delimiter(separator).escape(escapes.then_some(b'\\')).has_headers(false).flexible(true);
        let expected: Vec<Vec<String>> = (oracle.from_reader(&content[..]).records())
            .map(|row| row.unwrap().iter().map(|cell| cell.trim().to_owned()).collect::<Vec<_>>())
            .filter(|row| row.iter().any(|cell| !cell.is_empty()))
            .collect();
        let found = read(&content, |folder| {
            let spout = FileSpout::csv(folder).without_header().separator(separator);
            if escapes { spout.escape(b'\\') } else { spout }
        });
        assert_eq!(found, (expected, vec![]), "LEISTER_SEED={seed}");
    }
}

fn object(random: &mut Rng, depth: u8) -> Value {
    fn value(random: &mut Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => Value::Null,
            1 => json!(f64::from(random.i8(..)) / 4.0),
            2 => text(random, JSON_PARTS, 4).into(),
            3 => (0..random.u8(..3)).map(|_| value(random, depth - 1)).collect(),
            _ => object(random, depth - 1),
        }
    }
    (0..random.u8(..4)).map(|_| (text(random, JSON_PARTS, 3), value(random, depth))).collect()
}

#[test]
fn well_formed_json_gives_the_objects_that_were_written() {
    for (seed, mut random) in seeds(200) {
        let objects: Vec<_> = (0..random.u8(..6)).map(|_| object(&mut random, 3)).collect();
        let style = random.u8(..3);
        let write = |value: &Value| match style {
            0 => format!("{value}"),
            1 => format!("{value:#}"),
            _ => format!("{value:#}").lines().map(str::trim_start).collect::<Vec<_>>().join("\r\n"),
        };
        let content = match random.choice([None, Some(""), Some("\n")]).unwrap() {
            Some(between) => objects.iter().map(write).collect::<Vec<_>>().join(between),
            None => write(&objects.clone().into()),
        };
        assert_eq!(read(content, |folder| FileSpout::json(folder)), (objects, vec![]), "LEISTER_SEED={seed}");
    }
}
