//! JSON objects in any layout.

use leister::spout::FileSpout;
use leister::testing::check_spout;
use serde::Deserialize;

use crate::driver::{Driver, Folder, utf16};
use crate::records::{assert_causes, read};

#[derive(Deserialize)]
struct Event {
    id: u32,
}

fn events(folder: &Folder) -> FileSpout<Event> {
    FileSpout::json(folder)
}

fn ids(events: Vec<Event>) -> Vec<u32> {
    events.into_iter().map(|event| event.id).collect()
}

#[test]
fn every_layout_gives_the_same_objects() {
    let texts = [
        "{\"id\":1}\n{\"id\":2}\n",
        r#"{"id":1,"a":"}{\"\\"}{"b":[{"id":9}],"id":2}"#,
        r#"[{"id":1},{"id":2}]"#,
        "\u{feff}[\r\n  {\r\n    \"id\": 1\r\n  },\r\n\r\n  {\r\n    \"id\": 2.0\r\n  },\r\n]\r\n",
        "{\r\"id\": 1, \"list\": [\r{\"id\": 9},\r{\"id\": 9}\r]}\r{\r\"id\": 2\r}",
        "[]\n[{\"id\":1}]\n[{\"id\":2}]\n",
        "\u{1e}{\"id\":1}\n\u{1e}{\"id\":2}\n",
    ];
    let wide = utf16(texts[3]);
    for content in texts.iter().map(|text| text.as_bytes()).chain([&wide[..]]) {
        let (read, rejected) = read(content, events);
        assert_eq!((ids(read), rejected), (vec![1, 2], vec![]), "{}", content.escape_ascii());
    }
}

#[test]
fn an_object_that_is_cut_short_is_rejected_and_the_next_are_read() {
    for cut in ["{", "{\"i", "{\"id\":", "{\"id\":1,", "{\"a\":[", "{\"a\":[{\"id\":9},", "{\"a\":\"\\"] {
        for between in ["\n", ",\n"] {
            let content = format!("{{\"id\":1}}\n{cut}\n{{\"id\":2}}{between}{{\"id\":3}}\n");
            let (read, rejected) = read(&content, events);
            assert_eq!(ids(read), [1, 2, 3], "{content}");
            assert_causes(&rejected, &[":2: the object is cut short"]);
            assert_eq!(rejected[0].tuple, cut);
        }
    }
    let pretty =
        "[\n  {\n    \"a\": \"x,\n    \"b\": [\n      {\"id\": 9}\n    ]\n  ,\n  {\n    \"id\": 2\n  }\n]";
    let (read, rejected) = read(pretty, events);
    assert_eq!(ids(read), [2]);
    assert_causes(&rejected, &[":2: the object is cut short"]);
}

#[test]
fn other_values_are_rejected_with_their_lines() {
    let (read, rejected) = read("```json\n[null, {\"id\":1},\n{\n\"id\":\"x\"}, {\"id\":2}]\n", events);
    assert_eq!(ids(read), [1, 2]);
    assert_causes(
        &rejected,
        &[":1: this is no JSON object", ":2: this is no JSON object", "in line 2 of the object"],
    );
    assert_eq!(rejected[2].line, Some(3));
}

#[test]
fn a_growing_array_is_followed_across_a_restart() {
    let folder = Folder::new();
    folder.write("a.json", "[{\"id\":1},\n{\"id\"");
    let mut driver = Driver::new(events(&folder).follow());
    assert_eq!(ids(driver.drain()), [1]);
    folder.append("a.json", ":2},{}]");
    assert_eq!(ids(driver.restart(events(&folder).follow()).drain()), [2]);
    assert_causes(&driver.rejected, &["a.json:2: missing field"]);
}

#[test]
fn an_array_may_be_longer_than_the_limit_on_one_object() {
    let objects: Vec<_> = (0..30_000).map(|id| format!("{{\"id\":{id}}}")).collect();
    let (read, _) = read(format!("[{}]", objects.join(",")), |folder| events(folder).max_line_bytes(20));
    assert!(ids(read).into_iter().eq(0..30_000));
}

#[test]
fn json_conforms() {
    let folder = Folder::new();
    folder.write("a", "[\n {\"id\": 0}, {\"id\": 1},\n {\n\"id\": 2}\n]\n");
    folder.write("b", "{\"id\":3}{\"id\":4}{\"id\":5}");
    check_spout(|| events(&folder), |event| event.id, 0..6).unwrap();
    check_spout(|| events(&folder).follow(), |event| event.id, 0..6).unwrap();
}
