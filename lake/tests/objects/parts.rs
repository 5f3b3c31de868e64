//! Large objects in a cluster.

use std::fmt::Debug;

use leister::format::Format;
use leister::spout::ObjectSpout;

use crate::driver::Driver;
use crate::memory::{Memory, gzip, numbered};

/// Three processes must give what one gives. Says how many of them had tuples.
#[track_caller]
pub fn busy_processes<T: Send + 'static, K: Ord + Debug>(
    memory: &Memory,
    format: Format<T>,
    key: impl Fn(T) -> K,
) -> usize {
    let read = |processes| {
        let mut driver =
            Driver::new(|| ObjectSpout::new(memory.place("in/"), format.clone()).split_bytes(4096));
        let mut tuples = Vec::from_iter(driver.restart(processes).drain().into_iter().map(&key));
        let mut rejected = Vec::from_iter(driver.rejected.iter().map(|it| it.tuple.clone()));
        tuples.sort();
        rejected.sort();
        (tuples, rejected, driver.shares.iter().filter(|&&tuples| tuples > 0).count())
    };
    let (whole, split) = (read(1), read(3));
    assert!(!whole.0.is_empty() && whole.0 == split.0, "{} tuples became {}", whole.0.len(), split.0.len());
    assert_eq!(whole.1, split.1);
    split.2
}

fn holding(content: impl AsRef<[u8]>) -> Memory {
    let memory = Memory::default();
    memory.put("in/x", content);
    memory
}

#[test]
fn lines_are_split_wherever_their_ends_fall() {
    // With the line end, 63 puts a line's start on each boundary, and 10,000 skips whole parts.
    for (count, width) in [(300, 63), (300, 62), (300, 64), (9, 10_000)] {
        let text = numbered("a", 0..count, width);
        for text in [text.replace('\n', "\r\n"), text] {
            let format = Format::lines().skip_lines(u64::from(width < 100));
            assert_eq!(busy_processes(&holding(text), format, |line| line.to_string()), 3);
        }
    }
    let json: String = (0..3000).map(|number| format!("[{number}]\n")).collect();
    assert_eq!(busy_processes(&holding(json), Format::<[u32; 1]>::json_lines(), |row| row), 3);
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
struct Row {
    id: u32,
    note: String,
}

#[test]
fn csv_is_split_only_between_rows_whatever_its_quotes_hold() {
    let cells = [
        "plain",
        "\"a,b\"",
        "\"1,x\n2,y\n3,z\"",
        "\"\n\"",
        "\"\"",
        "\",\"",
        "\"say \"\"\n\"\"\"",
        "5\" disk",
    ];
    let flawed = ["\"stray", "\"a\"b", "\"x\" ", "\"\r\""];
    for seed in 0..harness::scaled(12) {
        let mut rng = fastrand::Rng::with_seed(seed.into());
        let mut text = "A title\n\nid,note\n".to_owned();
        for id in 0..2000 {
            let cell =
                if rng.u8(..40) == 0 { flawed[rng.usize(..4)] } else { cells[rng.usize(..cells.len())] };
            text += &format!("{id},{cell}{}", if seed % 2 == 0 { "\n" } else { "\r\n" });
        }
        assert_eq!(busy_processes(&holding(text), Format::<Row>::csv(), |row| row), 3, "seed {seed}");
    }
    let inside: String = (0..3000).map(|id| format!("{id},looks like a row\n")).collect();
    let text = format!("id,note\n0,\"{inside}\"\n{inside}");
    assert_eq!(busy_processes(&holding(text), Format::<Row>::csv(), |row| row), 3);
}

#[test]
fn what_cannot_be_split_goes_to_one_process() {
    let text = numbered("a", 0..300, 60);
    let utf_16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    for content in [gzip(&text), utf_16, text.replace('\n', "\r").into()] {
        assert_eq!(busy_processes(&holding(content), Format::lines(), |line| line.to_string()), 1);
    }
}

#[test]
fn each_process_downloads_little_more_than_its_parts_and_a_rejection_names_its_part() {
    let mut text = numbered("a", 0..4000, 4095).into_bytes();
    text[(8 << 20) + 4096] = 0xff;
    let memory = holding(&text);
    let mut driver = Driver::new(|| memory.lines("in/").split_bytes(4 << 20));
    assert_eq!(driver.restart(4).drain().len(), 3999);
    assert!(memory.state().bytes_read < text.len() as u64 * 5 / 4);
    assert!(
        driver.rejected[0].to_string().starts_with("mem://b/in/x from byte 8388608:2: "),
        "{}",
        driver.rejected[0]
    );
}

#[test]
fn an_object_that_can_no_longer_be_split_starts_over_and_one_that_never_could_goes_on() {
    let text = numbered("a", 0..300, 60);
    let memory = holding(&text);
    let mut driver = Driver::new(|| memory.lines("in/").split_bytes(4096));
    assert_eq!(driver.restart(3).drain().len(), 300);
    memory.put("in/x", gzip(&text));
    assert_eq!(driver.restart(3).drain().len(), 300);
    let position: serde_json::Value = driver.positions.get("mem://b/in/x").unwrap().unwrap();
    assert_eq!(position["restarts"], 1);
    memory.put("in/x", gzip(text + "more\n"));
    assert_eq!(driver.restart(3).drain().len(), 1);
}
