//! Lines that can no longer be read are reported.

use leister::spout::FileSpout;

use crate::driver::{Driver, Folder};
use crate::rotation::in_every_setting;
use crate::warnings;

#[test]
fn a_log_that_is_rotated_out_of_reach_is_reported_once() {
    in_every_setting(|folder, look| {
        folder.append("app.log", "c\n");
        folder.write(".old/app.log.1", "");
        folder.rename("app.log", ".old/app.log.1");
        folder.write("app.log", "d\n");
        assert_eq!(look(), "d");
        assert_eq!(look(), "");
        warnings::assert_one(&[".log", "from line 3"]);
    });
}

#[test]
fn a_log_that_goes_without_a_successor_is_reported() {
    let folder = Folder::new();
    folder.write("app.log", "a\n");
    let mut driver = Driver::new(folder.lines());
    assert_eq!(driver.text(), "a");
    folder.remove("app.log");
    assert_eq!(driver.restart(folder.lines()).text(), "");
    warnings::assert_one(&["app.log", "from line 2"]);
}

#[test]
fn a_log_is_followed_into_another_folder_that_is_among_the_input() {
    let folder = Folder::new();
    folder.write("app.log", "a\n");
    folder.write("old/app.log.1", "");
    let spout = || FileSpout::lines(folder.path("*.log")).and(folder.path("old"));
    let mut driver = Driver::new(spout());
    assert_eq!(driver.text(), "a");
    folder.append("app.log", "b\n");
    folder.rename("old/app.log.1", "old/app.log.2");
    folder.rename("app.log", "old/app.log.1");
    folder.write("app.log", "");
    assert_eq!(driver.restart(spout()).text(), "b");
    warnings::assert_none();
}

#[test]
fn a_file_that_is_deleted_is_reported_only_if_it_had_unread_lines() {
    for (room, unread) in [(1, Some("from line 2")), (2, None)] {
        let folder = Folder::new();
        folder.write("spooled", "a\nb\n");
        let mut driver = Driver::new(folder.lines());
        driver.room = room;
        assert_eq!(driver.batch().unwrap().len(), room);
        folder.remove("spooled");
        assert_eq!(driver.restart(folder.lines()).text(), "");
        match unread {
            Some(lines) => warnings::assert_one(&["spooled", "is gone", lines]),
            None => warnings::assert_none(),
        }
    }
}

#[test]
fn the_deletion_of_an_old_generation_is_not_reported() {
    in_every_setting(|folder, look| {
        for line in ["c", "d", "e"] {
            folder.rename("app.log", "app.log.1");
            folder.write("app.log", format!("{line}\n"));
            assert_eq!(look(), line);
        }
        warnings::assert_none();
    });
}

#[test]
fn the_generations_of_a_log_that_began_between_two_runs_are_reported() {
    let folder = Folder::new();
    folder.write("app.log", "a\n");
    let spout = || FileSpout::lines(folder.path("*.log"));
    let mut driver = Driver::new(spout());
    assert_eq!(driver.text(), "a");
    folder.write("new.log.1", "b\n");
    folder.write("new.log", "c\n");
    assert_eq!(driver.restart(spout()).text(), "c");
    assert_eq!(driver.restart(spout()).text(), "");
    warnings::assert_one(&["new.log.1", "is not read"]);
}

#[test]
fn an_unread_log_is_reported_unless_a_copy_of_it_is_found() {
    for is_copied in [true, false] {
        let folder = Folder::new();
        folder.write("a", "a\n");
        folder.write("b.log", "b\n");
        let mut driver = Driver::new(folder.lines());
        driver.room = 1;
        assert_eq!(driver.batch().unwrap().len(), 1);
        if is_copied {
            folder.copy("b.log", "b.log.1");
        }
        folder.write("b.log", "");
        assert_eq!(driver.restart(folder.lines()).text(), if is_copied { "b" } else { "" });
        if is_copied { warnings::assert_none() } else { warnings::assert_one(&["b.log", "from line 1 on"]) }
    }
}
