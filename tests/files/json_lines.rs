//! JSON Lines.

use leister::spout::FileSpout;
use serde::Deserialize;

use crate::driver::{Driver, Folder};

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
