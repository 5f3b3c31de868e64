//! Generations of a log that came and went between two looks, under names that are not among the input.

use std::time::Duration;

use leister::spout::FileSpout;

use crate::driver::{Driver, Folder, gzip};
use crate::rotation::in_every_setting;
use crate::warnings;

/// Moves `app.log` to `app.log.1` and so on, and starts it anew.
fn rotate(folder: &Folder, content: &str) {
    for number in (1..9).rev().filter(|number| folder.path(&format!("app.log.{number}")).exists()) {
        folder.rename(&format!("app.log.{number}"), &format!("app.log.{}", number + 1));
    }
    folder.rename("app.log", "app.log.1");
    folder.write("app.log", content);
}

fn logs(folder: &Folder) -> FileSpout {
    FileSpout::lines(folder.path("*.log"))
}

#[test]
fn a_log_that_rotates_several_times_between_two_looks_is_read_whole() {
    in_every_setting(|folder, look| {
        folder.append("app.log", "c\n");
        for content in ["d\n", "e\n", "f\n"] {
            rotate(folder, content);
        }
        folder.write("app.log.2.gz", gzip("d\n"));
        folder.remove("app.log.2");
        assert_eq!(look(), "c d e f");
        warnings::assert_none();
    });
}

#[test]
fn generations_from_before_the_first_run_are_left_alone_until_they_are_named() {
    for first in ["", "a\n"] {
        let folder = Folder::new();
        folder.write("app.log.1", "old\n");
        folder.write("app.log", first);
        let mut driver = Driver::new(logs(&folder));
        assert_eq!(driver.text(), first.trim());
        folder.append("app.log", "b\n");
        rotate(&folder, "c\n");
        rotate(&folder, "d\n");
        folder.write("app.log.3.gz", gzip("old\n"));
        folder.remove("app.log.3");
        assert_eq!(driver.restart(logs(&folder)).text(), "b c d");
        assert_eq!(driver.restart(folder.lines()).text(), "old");
        warnings::assert_none();
    }
}

#[test]
fn generations_that_repeat_each_other_are_all_read() {
    let folder = Folder::new();
    folder.write("app.log", "ok\n");
    let mut driver = Driver::new(logs(&folder));
    assert_eq!(driver.text(), "ok");
    rotate(&folder, "ok\n");
    rotate(&folder, "ok\n");
    assert_eq!(driver.restart(logs(&folder)).text(), "ok ok");
}

#[test]
fn dated_logs_that_were_compressed_between_two_runs_are_read() {
    let folder = Folder::new();
    folder.write("app-2026-02-28.log.gz", gzip("old\n"));
    folder.write("app-2026-03-01.log", "a\n");
    let mut driver = Driver::new(logs(&folder));
    assert_eq!(driver.text(), "a");
    folder.write("app-2026-03-01.log.gz", gzip("a\nb\n"));
    folder.write("app-2026-03-02.log.gz", gzip("c\n"));
    folder.write("app-2026-03-03.log", "d\n");
    folder.remove("app-2026-03-01.log");
    assert_eq!(driver.restart(logs(&folder)).text(), "b c d");
}

#[test]
fn files_that_only_look_like_generations_are_not_read() {
    for wait in [Duration::ZERO, Duration::MAX] {
        let folder = Folder::new();
        let sales = folder.write("sales.txt", "a\n");
        let spout = || FileSpout::lines(&sales).exclude(folder.path("sales.txt.1")).rotation_wait(wait);
        let mut driver = Driver::new(spout());
        assert_eq!(driver.text(), "a");

        folder.write("sales-20250101.txt", "arrived while the input stayed\n");
        assert_eq!(driver.restart(spout()).text(), "");

        folder.write("sales.txt", "b\n");
        folder.copy("sales.txt", "sales-20260301.txt");
        folder.write("sales_2.txt", "no rotator's name\n");
        folder.write("sales.txt.1", "excluded\n");
        assert_eq!(driver.restart(spout()).text(), "b");

        folder.write("sales.txt", "c\n");
        folder.copy("sales.txt", "sales-20260302.txt");
        assert_eq!(driver.restart(spout()).text(), "c");
    }
}

#[test]
fn a_crowd_of_namesakes_costs_no_positions() {
    let folder = Folder::new();
    for number in 0..1001 {
        folder.write(&format!("app.log-{number:08}"), "old\n");
    }
    folder.write("app.log", "a\n");
    let mut driver = Driver::new(logs(&folder));
    assert_eq!(driver.text(), "a");
    assert_eq!(driver.positions.iter().count(), 1);
    folder.rename("app.log", "app.log-00002000");
    folder.write("app.log-00002001", "b\n");
    folder.write("app.log", "c\n");
    assert_eq!(driver.restart(logs(&folder)).text(), "b c");
}

#[cfg(unix)]
#[test]
fn positions_of_the_first_release_find_the_generations_after_theirs() {
    for input in ["*.log", "links"] {
        let folder = Folder::new();
        folder.write("app.log.1", "old\n");
        folder.write("app.log", "a\n");
        folder.link("links/service", "../app.log");
        let spout = || FileSpout::lines(folder.path(input));
        let mut driver = Driver::new(spout());
        assert_eq!(driver.text(), "a");
        driver.downgrade();
        folder.append("app.log", "b\n");
        rotate(&folder, "c\n");
        rotate(&folder, "d\n");
        assert_eq!(driver.restart(spout()).text(), "b c d");
        warnings::assert_none();
    }
}
