//! The options for quotes, numbers, times, comments and line ends.

use std::collections::BTreeMap;
use std::io::Cursor;

use leister::ErrorKind;
use leister::spout::{FileSpout, Line, StdinSpout};
use leister::time::{TimeFormat, Timestamp};
use serde::Deserialize;

use crate::driver::{Driver, Folder};
use crate::records::{assert_causes, read};

fn pairs(folder: &Folder) -> FileSpout<(String, u8)> {
    FileSpout::csv(folder)
}

fn items(rows: (Vec<(String, u8)>, Vec<leister::Rejected<String>>)) -> Vec<String> {
    assert_eq!(rows.1, []);
    rows.0.into_iter().map(|(item, _)| item).collect()
}

#[test]
fn an_escape_makes_the_next_mark_text() {
    let content = r#"item,qty
"27\" screen",1
a\,b,2
"C:\temp\\",3
two\
lines,4
"a ""b""",5
"#;
    let expected = ["27\" screen", "a,b", "C:\\temp\\", "two\nlines", "a \"b\""];
    assert_eq!(items(read(content, |folder| pairs(folder).escape(b'\\'))), expected);
}

#[test]
fn quotes_can_be_changed_or_turned_off() {
    let content = "item\tqty\n\"Weird\" Al\t1\n\"open\t2\n";
    assert_eq!(items(read(content, |folder| pairs(folder).without_quotes())), ["\"Weird\" Al", "\"open"]);
    assert_eq!(items(read("item,qty\n'it''s, \"x',1\n", |folder| pairs(folder).quote(b'\''))), ["it's, \"x"]);
}

#[test]
fn the_second_byte_of_a_letter_is_no_backslash() {
    let (csv, _) = read(b"a,b\n\"\x95\x5c\",1\n", |folder| pairs(folder).escape(b'\\').encoding("shift_jis"));
    assert_eq!(csv, [("表".to_owned(), 1)]);
    let objects = |folder: &Folder| FileSpout::json::<BTreeMap<String, u8>>(folder).encoding("shift_jis");
    assert_eq!(read(b"{\"\x95\x5c\":1}{}", objects).0, [[("表".to_owned(), 1)].into(), BTreeMap::new()]);
}

#[test]
fn numbers_are_read_with_the_named_marks_and_no_others() {
    let numbers = |folder: &Folder| FileSpout::csv::<(f64, Option<i32>)>(folder);
    assert_causes(&read("a;b\n1,50;1\n", numbers).1, &["`decimal_mark`"]);
    let (rows, rejected) =
        read("a;b\n1,50;4,0\n1.5;1\n1;1.000\n", |folder| numbers(folder).decimal_mark(','));
    assert_eq!(rows, [(1.5, Some(4))]);
    assert_causes(&rejected, &["holds `1.5`", "holds `1.000`"]);

    let german =
        |folder: &Folder| numbers(folder).decimal_mark(',').thousands_separator('.').null_value("NA");
    let (rows, rejected) = read("a;b\n-1.234,5;1.000\n12.34.567;NA\n1.5;1\n0.123;1\n1,2.345;1\n", german);
    assert_eq!(rows, [(-1234.5, Some(1000)), (1_234_567.0, None)]);
    assert_causes(&rejected, &["holds `1.5`", "holds `0.123`", "holds `1,2.345`"]);
    let (rows, _) = read("a,b\n1\u{a0}234.5,2 000\n", |folder| numbers(folder).thousands_separator(' '));
    assert_eq!(rows, [(1234.5, Some(2000))]);
}

#[test]
fn comments_and_skipped_lines_hold_no_records() {
    let content = b"# it's \"open, caf\xe9\nitem,qty\n#pen,\"1\n\"#1\n#2\",2\n";
    assert_eq!(items(read(content, |folder| pairs(folder).comment(b'#'))), ["#1\n#2"]);
    let content = format!("{}\nitem,qty\npen,1\n", "exported,today\n".repeat(25));
    assert_eq!(items(read(&content, |folder| pairs(folder).skip_lines(26))), ["pen"]);
    assert_eq!(items(read(&content, |folder| pairs(folder).skip_lines(27).without_header())), ["pen"]);
    assert_eq!(items(read("sep=;\npen;1\n", |folder| pairs(folder).without_header())), ["pen"]);

    let (lines, _) = read("title\n\n# remark\na # b\n", |folder| folder.lines().skip_lines(2).comment(b'#'));
    assert_eq!(lines.iter().map(|line| (line.as_str(), line.number())).collect::<Vec<_>>(), [("a # b", 4)]);
    let objects = |folder: &Folder| FileSpout::json::<BTreeMap<String, u8>>(folder).comment(b'/');
    assert_eq!(read("// {\"a\":1}\n[{} // {\n]", objects), (vec![BTreeMap::new()], vec![]));
}

#[test]
fn a_bare_cr_can_stay_in_its_line() {
    let content = "10%\r50%\r100%\r\ndone\r\r\n\rend";
    let expected = [("10%\r50%\r100%", 1), ("done\r", 2), ("\rend", 3)];
    let check =
        |lines: &[Line]| assert!(lines.iter().map(|l| (l.as_str(), l.number())).eq(expected), "{lines:?}");
    check(&read(content, |folder| folder.lines().keep_bare_cr()).0);

    let mut driver = Driver::new(StdinSpout::from_reader(Cursor::new(content)).keep_bare_cr());
    driver.room = 1;
    let mut lines = Vec::new();
    while driver.next != leister::spout::Next::Done {
        lines.extend(driver.batch().unwrap());
    }
    check(&lines);
}

#[derive(Debug, Deserialize, PartialEq)]
struct Order {
    placed_at: Timestamp,
    paid: Option<Timestamp>,
}

fn with_times<T>(spout: FileSpout<T>) -> FileSpout<T> {
    let local = TimeFormat::strptime("%d.%m.%Y %H:%M").zone("Europe/Berlin");
    spout.time_format("placed_at", local).time_format("paid", TimeFormat::epoch_seconds())
}

fn orders() -> Vec<Order> {
    let placed_at = "2026-03-01T13:00:00Z".parse().unwrap();
    vec![Order { placed_at, paid: "2026-03-01T14:00:00.25Z".parse().ok() }, Order { placed_at, paid: None }]
}

#[test]
fn a_column_has_its_own_time_format() {
    let rows = "01.03.2026 14:00,1772373600.25\n1.3.2026 14:00,\n2026-03-01,\n";
    let content = format!("Placed At,Paid\n{rows}");
    let (read_orders, rejected) = read(&content, |folder| with_times(FileSpout::csv::<Order>(folder)));
    assert_eq!(read_orders, orders());
    assert_causes(&rejected, &[":4: column `placed_at`: `2026-03-01` is not a time like `%d.%m.%Y %H:%M`"]);
    assert_eq!(read(rows, |folder| with_times(FileSpout::csv::<Order>(folder)).without_header()).0, orders());
    assert_causes(&read(&content, |f| FileSpout::csv::<Order>(f)).1, &["`TimeFormat"; 3]);

    let millis =
        |f: &Folder| FileSpout::csv::<(u8, Timestamp)>(f).time_format("2", TimeFormat::epoch_millis());
    assert_eq!(read("id,time\n1,1500\n", millis).0, [(1, Timestamp::from_millis(1500))]);
}

#[test]
fn a_json_field_has_its_own_time_format() {
    let content = r#"{"placed_at" : "01.03.2026 14:00","other":{"paid":"x"},"p\u0061id":1772373600.25}
{"note":"\"paid\":x","paid":null,"placed_at":"01.03.2026 14:00"}
{"placed_at":"01.03.2026 14:00","paid":1772373600250}
{"placed_at":"01.03.2026 14:00","paid":[1772373600]}"#;
    for spout in [|f: &Folder| FileSpout::json_lines::<Order>(f), |f: &Folder| FileSpout::json(f)] {
        let (read_orders, rejected) = read(content, |folder| with_times(spout(folder)));
        assert_eq!(read_orders, orders());
        assert_causes(&rejected, &[":3: field `paid`: `1772373600250` is not a number of seconds", ":4: "]);
    }
    let nested = |folder: &Folder| {
        FileSpout::json::<serde_json::Value>(folder).time_format("stops.at", TimeFormat::epoch_millis())
    };
    let expected = r#"{"at":1,"stops":[{"at":"1970-01-01T00:00:01Z"},{"at":"1970-01-01T00:00:02Z"}]}"#;
    assert_eq!(read(r#"{"at":1,"stops":[{"at":1000},{"at":"2000"}]}"#, nested).0[0].to_string(), expected);
}

#[test]
fn options_that_cannot_work_are_refused_at_the_start() {
    let spout = || FileSpout::csv::<Order>(".");
    for (spout, cause) in [
        (spout().separator(b'#').comment(b'#'), "the separator and the comment are both '#'"),
        (spout().escape(b'\n'), "the escape must be"),
        (spout().thousands_separator('.'), "must differ"),
        (spout().time_format("payed", TimeFormat::iso()), "the fields are placed_at, paid"),
        (spout().time_format("paid", TimeFormat::iso().zone("Mars")), "not a known time zone"),
    ] {
        let error = Driver::closed(spout).open().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
