//! A mistake is refused at start, with its line, a caret, its reason and a rewrite.

use leister::Topology;
use leister::testing::TestSpout;
use leister_sql::Job;

const COLUMNS: &str = "id BIGINT, name VARCHAR, items ARRAY<BIGINT>, ts TIMESTAMP(3)";

fn refusal(text: &str) -> Option<String> {
    let topology = Topology::new("test");
    let rows = topology.new_stream("rows", TestSpout::<serde_json::Value>::new());
    let mut job = Job::new(&topology).unwrap();
    job.table("t", &format!("{COLUMNS}, WATERMARK FOR ts AS ts"), rows.clone()).unwrap();
    job.table("untimed", COLUMNS, rows).unwrap();
    let added = job.execute(text).map(drop);
    added.and_then(|()| job.build().map(drop)).err().map(|error| error.to_string())
}

/// Each job in the file has a comment that points at its mistake, with parts of the message between bars.
#[test]
fn each_mistake_has_its_place_and_reason() {
    let wrong = include_str!("mistakes.sql").split("\n\n").filter_map(|text| {
        let lines = Vec::from_iter(text.lines());
        let line = lines.iter().position(|line| line.starts_with("--") && line.contains('^')).unwrap();
        let (indent, parts) = lines[line].split_once("^ ").unwrap();
        let place = format!(":{line}:{}: ", indent.len() + 1);
        let caret = format!(" {line} | {}\n   | {}^", lines[line - 1], " ".repeat(indent.len()));
        let message = refusal(text).unwrap_or("it is not refused".to_owned());
        let is_right = parts.split(" | ").chain([&*place, &caret]).all(|part| message.contains(part));
        (!is_right).then(|| format!("{text}\n{message}\n"))
    });
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_byte_order_mark_and_crlf_move_no_caret() {
    let text = "SELECT nme FROM t;\nSELECT id FROM t";
    assert!(refusal(text).unwrap().contains(":1:8: "));
    assert_eq!(refusal(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), refusal(text));
}

#[test]
fn a_long_line_is_shown_around_its_caret() {
    let message = refusal(&format!("SELECT '{}', nme FROM t", "é".repeat(100_000))).unwrap();
    assert!(
        message.contains(":1:100012: ") && message.contains("', nme FROM t") && message.len() < 1000,
        "{message}"
    );
}
