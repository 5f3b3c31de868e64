//! Objects that come, change and go.

use std::time::Duration;

use harness::sinks::assert_fails;
use leister::ErrorKind;
use leister::spout::{ObjectSpout, Spout};

use crate::driver::{Driver, joined, words};
use crate::memory::{Memory, gzip, numbered};

#[test]
fn new_objects_are_found_whatever_their_keys() {
    let memory = Memory::with(&[("in/m", "m")]);
    let mut driver = Driver::new(|| memory.lines("in/").follow());
    assert_eq!(joined(driver.catch_up(&memory)), "m");
    for key in ["z", "a", "n/b", "0"] {
        memory.put(&format!("in/{key}"), key);
        assert_eq!(joined(driver.catch_up(&memory)), key);
    }
    let reads = memory.state().reads;
    assert_eq!(joined(driver.restart(1).catch_up(&memory)), "");
    assert_eq!((reads, memory.state().reads), (5, 5), "a small object takes one request, once");
}

#[test]
fn a_replaced_object_is_read_anew_unless_it_starts_with_all_that_was_read() {
    let text = |middle: &str| format!("{}{middle}\n{}", numbered("a", 0..9, 500), numbered("b", 0..9, 500));
    let memory = Memory::with(&[("in/x", &text("old"))]);
    let mut driver = Driver::new(|| memory.lines("in/").follow());
    driver.catch_up(&memory);
    for (content, expected) in [
        (text("new").into_bytes(), words(&text("new"))),
        ((text("new") + "more\n").into_bytes(), "more".to_owned()),
        (gzip(text("new") + "more\n"), String::new()),
        (b"short".to_vec(), "short".to_owned()),
    ] {
        memory.put("in/x", content);
        assert_eq!(joined(driver.catch_up(&memory)), expected);
    }
}

#[test]
fn an_object_that_changes_while_it_is_read_gives_no_mix_of_versions() {
    // It is larger than what is downloaded ahead.
    let [old, new] = ["old", "new"].map(|name| numbered(name, 0..7000, 10_000));
    for replacement in [Some(&new), None] {
        let memory = Memory::with(&[("in/a", &old), ("in/b", "last")]);
        let mut driver = Driver::new(|| memory.lines("in/"));
        driver.room = 10;
        let mut lines = driver.until(|_, lines| !lines.is_empty()).unwrap();
        match replacement {
            Some(text) => memory.put("in/a", text),
            None => memory.remove("in/a"),
        }
        driver.room = 1 << 24;
        lines.extend(driver.drain());
        let first_words = lines.iter().map(|line| line.split(' ').next().unwrap());
        let (before, after): (Vec<_>, Vec<_>) = first_words.partition(|word| word.starts_with("old"));
        assert!(before.len() < 7000 && before.join(" ") == words(&numbered("old", 0..before.len(), 0)));
        let expected = replacement.map_or(String::new(), |_| numbered("new", 0..7000, 0));
        assert!(after.iter().filter(|word| **word != "last").copied().eq(expected.lines()));
        assert!(after.contains(&"last") && driver.rejected.is_empty());
    }
}

#[test]
fn a_deleted_object_is_forgotten_in_time_and_one_outside_the_input_never() {
    let memory = Memory::with(&[("in/a", "a"), ("in/b", "b"), ("other/c", "c")]);
    let mut other = Driver::new(|| memory.lines("other/"));
    other.drain();
    let mut driver = Driver::new(|| memory.lines("in/").follow().forget_after(Duration::from_secs(60)));
    driver.positions = other.positions.clone();
    driver.restart(1).catch_up(&memory);
    let kept = |driver: &Driver<'_, _>| driver.positions.iter().count();

    memory.remove("in/a");
    memory.remove("in/b");
    driver.catch_up(&memory);
    driver.clock = 59_000;
    memory.put("in/a", "a");
    assert!(driver.restart(1).catch_up(&memory).is_empty());
    assert_eq!(kept(&driver), 3);
    driver.clock = 61_000;
    driver.catch_up(&memory);
    assert_eq!(kept(&driver), 2);
    memory.put("in/b", "b");
    assert_eq!(joined(driver.catch_up(&memory)), "b");
}

#[test]
fn a_batch_is_repeated_from_a_grown_object_and_not_from_another() {
    let memory = Memory::with(&[("in/a", "1\n2\n")]);
    let mut driver = Driver::new(|| memory.lines("in/"));
    let moves = std::iter::repeat_with(|| driver.take().unwrap().moves).find(|it| !it.is_empty()).unwrap();
    memory.put("in/a", "1\n3\n");
    let error = driver.restart(1).repeat(&moves).err().unwrap();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains("mem://b/in/a"), "{error:?}");
    memory.put("in/a", "1\n2\n3\n");
    let again = driver.restart(1).repeat(&moves).unwrap();
    assert_eq!((joined(driver.commit(again)), joined(driver.drain())), ("1 2".into(), "3".into()));
}

#[test]
fn history_is_read_again_up_to_the_positions_and_through_a_restart() {
    let memory = Memory::with(&[("in/a", &numbered("a", 0..5, 0)), ("in/c", "unread")]);
    memory.put("in/b", gzip(numbered("b", 0..5, 0)));
    let mut job = Driver::new(|| memory.lines("in/"));
    job.room = 1;
    let read = joined(job.until(|_, lines| lines.len() == 8).unwrap());

    let (mut history, mut again) = (Driver::new(|| memory.lines("in/")), Vec::new());
    history.room = 2;
    while !history.is_done {
        let taken = history.ask(|spout, batch| spout.reread_batch(&job.positions, batch)).unwrap();
        let has_moved = !taken.moves.is_empty();
        again.extend(history.commit(taken));
        if has_moved && !history.is_done {
            history.restart(1);
        }
    }
    assert_eq!(joined(again), read);
}

#[test]
fn history_that_has_local_files_is_refused() {
    let memory = Memory::with(&[("in/a", "a")]);
    let mut job = Driver::new(|| memory.lines("in/"));
    job.until(|_, lines| lines.len() == 1).unwrap();
    job.positions.set("old/a.txt", &1).unwrap();
    let mut history = Driver::new(|| memory.lines("in/"));
    let outcome = history.ask(|spout, batch| spout.reread_batch(&job.positions, batch)).map(drop);
    assert_fails(outcome, ErrorKind::Input, &["old/a.txt as a local file"]);
}

#[test]
fn lag_counts_bytes_even_while_no_batch_is_asked_for() {
    let memory = Memory::with(&[("in/a", &numbered("a", 0..10, 9))]);
    let mut driver = Driver::new(|| memory.lines("in/").follow());
    driver.room = 3;
    driver.until(|_, lines| lines.len() == 3).unwrap();
    assert_eq!(driver.backlog, 70);
    let mut gauge = driver.spouts[0].lag_gauge().unwrap();
    memory.put("in/b", "12345");
    harness::eventually("the lag has grown", || gauge.backlog() == Some(75));
}

#[test]
fn positions_in_a_folder_outlast_a_restart() {
    for processes in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        let place = leister::lake::place(folder.path().to_str().unwrap()).unwrap();
        std::fs::write(folder.path().join("a"), numbered("a", 0..300, 60)).unwrap();
        let mut driver = Driver::new(|| ObjectSpout::lines(place.clone()).split_bytes(4096));
        assert_eq!(driver.restart(processes).drain().len(), 300);
        std::fs::write(folder.path().join("b"), "b").unwrap();
        assert_eq!(joined(driver.restart(processes).drain()), "b");
    }
}
