//! What is the object's fault, and what is not.

use leister::ErrorKind;
use leister::format::Format;
use leister::spout::ObjectSpout;

use crate::driver::{Driver, joined, words};
use crate::memory::{Memory, gzip, numbered};

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Sale {
    item: String,
    price: u32,
}

fn places<T>(driver: &Driver<'_, T>) -> Vec<String> {
    driver.rejected.iter().map(|it| format!("{}:{}", it.source.as_ref().unwrap(), it.line.unwrap())).collect()
}

#[test]
fn csv_is_read_as_people_save_it_and_a_bad_row_names_its_place() {
    let utf_16 = "\u{feff}item\tprice\r\ntea\t3\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let memory = Memory::with(&[
        ("in/1", "\u{feff}Sales of March\r\n\r\nPrice;Item\r\n3;tea\r\n;\r\nmuch;cake\r\n"),
        ("in/2", &format!("{}item,price\n\"tea\",3", "# exported\n".repeat(500))),
        ("in/3", "\n\n"),
    ]);
    memory.put("in/4", gzip(Vec::from_iter(utf_16)));
    let mut driver = Driver::new(|| ObjectSpout::csv::<Sale>(memory.place("in/")));
    assert_eq!(driver.drain(), [(); 3].map(|()| Sale { item: "tea".into(), price: 3 }));
    assert_eq!(places(&driver), ["mem://b/in/1:6"]);
}

#[test]
fn a_stray_quote_costs_one_row_however_much_follows() {
    let rows: String = (0..30_000).map(|price| format!("tea,{price}\n")).collect();
    let memory = Memory::with(&[("a", &format!("item,price\n\"cake,1\n{rows}"))]);
    let format = Format::<Sale>::csv().max_line_bytes(1000);
    let mut driver = Driver::new(|| ObjectSpout::new(memory.place("a"), format.clone()));
    assert!(driver.drain().iter().map(|sale| sale.price).eq(0..30_000));
    assert_eq!(places(&driver), ["mem://b/a:2"]);
}

#[test]
fn an_object_of_another_format_is_rejected_once() {
    let memory = Memory::with(&[("in/a.zip", "PK\x03\x04\0\0\n\n"), ("in/b", "b")]);
    let mut driver = Driver::new(|| memory.lines("in/"));
    assert_eq!(joined(driver.drain()), "b");
    driver.restart(1).drain();
    assert_eq!(places(&driver), ["mem://b/in/a.zip:1"]);
    assert!(driver.rejected[0].cause.contains("zip"));
}

#[test]
fn damage_stops_a_bounded_run_and_is_rejected_when_followed_until_it_is_mended() {
    let text = numbered("a", 0..1000, 500);
    let (memory, whole) = (Memory::default(), gzip(&text));
    memory.put("in/a.gz", &whole[..whole.len() / 2]);
    let error = Driver::new(|| memory.lines("in/")).try_drain().unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains("mem://b/in/a.gz"), "{error:?}");

    let mut driver = Driver::new(|| memory.lines("in/").follow());
    let mut lines = driver.catch_up(&memory);
    assert_eq!(places(&driver), [format!("mem://b/in/a.gz:{}", lines.len() + 1)]);
    memory.put("in/a.gz", &whole);
    lines.extend(driver.catch_up(&memory));
    assert!(joined(lines) == words(&text) && driver.rejected.len() == 1);
}

#[test]
fn an_outage_in_the_middle_of_an_object_keeps_its_kind_and_rejects_nothing() {
    let text = numbered("a", 0..1000, 700);
    for (content, kind) in [(gzip(&text), ErrorKind::Unavailable), (text.clone().into(), ErrorKind::Config)] {
        let memory = Memory::default();
        memory.put("in/a", content);
        memory.state().fails_past = Some((300_000, kind));
        let mut driver = Driver::new(|| memory.lines("in/").follow());
        let mut lines = Vec::new();
        let error = loop {
            match driver.take() {
                Ok(taken) => lines.extend(driver.commit(taken)),
                Err(error) => break error,
            }
            assert!(driver.rejected.is_empty(), "{:?}", driver.rejected);
        };
        assert_eq!(error.kind(), kind, "{error}");
        memory.state().fails_past = None;
        lines.extend(driver.restart(1).catch_up(&memory));
        assert!(joined(lines) == words(&text));
    }
}

#[test]
fn an_object_that_was_refused_in_its_first_line_can_be_mended_and_then_grow() {
    let memory = Memory::default();
    memory.put("in/a", &gzip("x".repeat(600_000))[..500_000]);
    let mut driver = Driver::new(|| memory.lines("in/").follow());
    assert!(driver.catch_up(&memory).is_empty() && driver.rejected.len() == 1);
    for (content, expected) in [("a\n", "a"), ("a\nb\n", "b")] {
        memory.put("in/a", content);
        assert_eq!(joined(driver.catch_up(&memory)), expected);
    }
}
