use leister::spout::ObjectSpout;
use leister::testing::check_spout;

use crate::memory::{Memory, gzip, numbered};

#[test]
fn lines_conform_bounded_and_followed() {
    let memory = Memory::default();
    let texts = [numbered("a", 0..40, 300), numbered("b", 0..9, 0), "c0\r\nc1".to_owned()];
    memory.put("in/a", &texts[0]);
    memory.put("in/deep/b.gz", gzip(&texts[1]));
    memory.put("in/c", &texts[2]);
    let expected = || texts.iter().flat_map(|text| text.lines()).map(str::to_owned);
    check_spout(|| memory.lines("in").split_bytes(0), |line| line.to_string(), expected()).unwrap();
    check_spout(|| memory.lines("in/").follow(), |line| line.to_string(), expected()).unwrap();
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
struct Row {
    id: u32,
    note: String,
}

#[test]
fn csv_and_json_conform() {
    let rows = || (0..30).map(|id| Row { id, note: format!("two\nlines {}", "x".repeat(400)) });
    let csv: String = rows().map(|row| format!("\"{}\";{}\n", row.note, row.id)).collect();
    let json = Vec::from_iter(rows().map(|row| format!("{{\"id\": {},\n\"note\": {:?}}}", row.id, row.note)));
    let memory = Memory::with(&[
        ("a.csv", &format!("Note;ID\n{csv}")),
        ("a.json", &format!("[{}]\n", json.join(","))),
    ]);
    check_spout(|| ObjectSpout::csv::<Row>(memory.place("a.csv")).split_bytes(0), |row| row, rows()).unwrap();
    check_spout(|| ObjectSpout::json::<Row>(memory.place("a.json")).split_bytes(0), |row| row, rows())
        .unwrap();
}
