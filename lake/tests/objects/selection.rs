use std::sync::LazyLock;

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::ObjectSpout;

use crate::driver::{Driver, joined};
use crate::memory::Memory;

/// Each object holds its own key.
fn holding(keys: &str) -> Memory {
    Memory::with(&Vec::from_iter(keys.split_whitespace().map(|key| (key, key))))
}

fn read(make: impl Fn() -> ObjectSpout) -> String {
    joined(Driver::new(make).drain())
}

#[test]
fn a_path_is_an_object_a_folder_or_a_glob() {
    let memory = holding("in/1 in/10 in/2.log in/d=1/x.log in/d=2/e/y in2/z a[1]");
    for (path, expected) in [
        ("in/1", "in/1"),
        ("in", "in/1 in/10 in/2.log in/d=1/x.log in/d=2/e/y"),
        ("in/1*", "in/1 in/10"),
        ("in/*.log", "in/2.log"),
        ("in/**/*.log", "in/2.log in/d=1/x.log"),
        ("in/d=[2-9]/", "in/d=2/e/y"),
        ("in?", "in2/z"),
        ("a[1]", "a[1]"),
        ("", "a[1] in/1 in/10 in/2.log in/d=1/x.log in/d=2/e/y in2/z"),
    ] {
        assert_eq!(read(|| memory.lines(path)), expected, "{path}");
    }
    let both = || memory.lines("in/1*").and(memory.place("in/")).exclude(memory.place("in/d=1/"));
    assert_eq!(read(|| both().exclude(memory.place("in/1"))), "in/10 in/2.log in/d=2/e/y");
}

#[test]
fn markers_and_hidden_objects_are_passed_over_unless_named() {
    let memory =
        holding("in/_SUCCESS in/.x in/.staging/a in/_temporary/0/b in/c.lzo.index in/d._COPYING_ in/_e");
    assert_eq!(read(|| memory.lines("in/")), "in/_e");
    assert_eq!(read(|| memory.lines("in/.*")), "in/.staging/a in/.x");
    assert_eq!(read(|| memory.lines("in/_SUCCESS")), "in/_SUCCESS");
}

#[test]
fn a_path_that_names_nothing_is_an_error_on_a_first_run_and_a_warning_when_followed() {
    let memory = holding("logs/2026-03 done/_SUCCESS");
    for (path, cause) in [("logs/2026", "add `*`"), ("logs/*.gz", "no object matches mem://b/logs/*.gz")] {
        let error = Driver::new(|| memory.lines(path)).try_drain().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(cause), "{error:?}");
        let mut followed = Driver::new(|| memory.lines(path).follow());
        assert!(followed.catch_up(&memory).is_empty() && followed.warnings[0].contains(cause));
    }
    assert_eq!(read(|| memory.lines("done/")), "");

    let mut driver = Driver::new(|| memory.lines("logs/"));
    driver.drain();
    memory.remove("logs/2026-03");
    assert!(driver.restart(1).drain().is_empty());
}

#[test]
fn the_spout_of_a_program_s_flags_reads_urls_with_its_options_but_no_mix() {
    static MEMORY: LazyLock<Memory> =
        LazyLock::new(|| Memory::with(&[("in/a", "title\na"), ("in/own/b", "x\ny")]));
    let spout = || {
        let spout = FileSpout::lines("mem://b/in/").exclude("mem://b/in/own").exclude("data");
        spout.with_urls(|path| Some(Ok(MEMORY.place(path.strip_prefix("mem://b/")?)))).skip_lines(1)
    };
    let run = |spout: FileSpout| {
        let (topology, lines) = (Topology::new("flags"), CollectSink::new());
        topology.new_stream("in", spout).map(|line| line.to_string()).sink("lines", lines.clone());
        topology.start(Config::new().workers(1))?.wait().map(|_| lines.rows())
    };
    assert_eq!(run(spout()).unwrap(), ["a"]);
    assert!(run(spout().and("local.txt")).unwrap_err().to_string().contains("either local files or objects"));
}

#[test]
fn a_partition_is_read_whatever_its_value_ends_in() {
    let keys = "in/file=a.tmp/x in/file=b.lzo.index/x in/file=c.tmp in/d.tmp/x in/.e=1/x in/f=1/x.tmp";
    let (memory, expected) = (holding(keys), "in/file=a.tmp/x in/file=b.lzo.index/x");
    assert_eq!(read(|| memory.lines("in/")), expected);

    let folder = tempfile::tempdir().unwrap();
    for key in keys.split(' ') {
        let path = folder.path().join(key);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{key}\n")).unwrap();
    }
    let (topology, lines) = (Topology::new("local"), CollectSink::new());
    let spout = FileSpout::lines(folder.path().join("in"));
    topology.new_stream("in", spout).map(|line| line.to_string()).sink("lines", lines.clone());
    topology.start(Config::new().workers(1)).unwrap().wait().unwrap();
    assert_eq!(lines.rows().join(" "), expected);
}
