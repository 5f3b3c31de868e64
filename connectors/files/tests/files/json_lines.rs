//! JSON Lines.

use leister::spout::FileSpout;
use serde::Deserialize;

use crate::driver::{Driver, Folder};
use crate::records::{assert_causes, read};

#[derive(Debug, Deserialize, PartialEq)]
struct Event {
    id: u32,
}

#[test]
fn a_byte_order_mark_and_empty_lines_are_passed_over_and_offsets_stay_right() {
    let folder = Folder::new();
    folder.write("events", "\u{feff}{\"id\":1}\r\n\r\n  \n");
    let mut driver = Driver::new(FileSpout::json_lines::<Event>(&folder));
    assert_eq!(driver.drain(), [Event { id: 1 }]);
    folder.append("events", "{\"id\":2}");
    assert_eq!(driver.restart(FileSpout::json_lines(&folder)).drain(), [Event { id: 2 }]);
    assert_eq!(driver.rejected, []);
}

#[test]
fn bad_values_are_rejected_with_line_and_cause() {
    let folder = Folder::new();
    folder.write("events", format!("{{\"id\":\"x\"}}\n{{\n{{\"id\":3}}\n{{\"a\":{}\n", "[".repeat(100_000)));
    let mut driver = Driver::new(FileSpout::json_lines::<Event>(&folder));
    assert_eq!(driver.drain(), [Event { id: 3 }]);
    let messages: Vec<_> = driver.rejected.iter().map(ToString::to_string).collect();
    assert!(messages[0].ends_with("events:1: invalid type: string \"x\", expected u32 at column 9"));
    assert!(messages[1].contains("events:2: ") && messages[1].ends_with("one whole JSON value"));
    assert!(messages[2].contains("events:4: "));
}

#[test]
fn an_integer_may_be_written_as_a_whole_float() {
    let content = r#"{"id":4.0}
{"a":"1.0 \" 2.0","b":0.5,"id":1e3}
{"id":4.5}
{"id":"4.0"}
{"id":-Infinity}"#;
    let (events, rejected) = read(content, |folder| FileSpout::json_lines::<Event>(folder));
    assert_eq!(events, [Event { id: 4 }, Event { id: 1000 }]);
    assert_causes(
        &rejected,
        &[":3: invalid type: floating point `4.5`", ":4: invalid type: string", ":5: NaN or Infinity"],
    );
    let (values, _) = read("4.0", |folder| FileSpout::json_lines::<serde_json::Value>(folder));
    assert!(values[0].is_f64());
}

#[test]
fn another_layout_is_rejected_with_the_name_of_its_reader() {
    let (_, rejected) = read("[{\"id\":1}]\n{\"id\":1}{\"id\":2}\n", |f| FileSpout::json_lines::<Event>(f));
    assert_causes(&rejected, &["`FileSpout::json`", "`FileSpout::json`"]);
}
