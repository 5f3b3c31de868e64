//! Following a log through rotation, both while running and across restarts.

use std::time::Duration;

use leister::spout::{FileSpout, Next};

use crate::driver::{COMPRESSIONS, Driver, Folder, gzip, numbered};

/// Runs a story on `app.log`, which holds "a b" and has been read: for the folder, the file alone, a glob and a link,
/// with and without a restart before each look.
pub fn in_every_setting(story: impl Fn(&Folder, &mut dyn FnMut() -> String)) {
    let inputs = [
        "",
        "app.log",
        "*.log",
        #[cfg(unix)]
        ".links/*.log",
    ];
    for (input, restarts) in inputs.into_iter().flat_map(|input| [(input, false), (input, true)]) {
        println!("input {input:?}, restarts {restarts}");
        let folder = Folder::new();
        folder.write("app.log", "a\nb\n");
        #[cfg(unix)]
        folder.link(".links/service.log", "../app.log");
        let spout = || FileSpout::lines(folder.path(input)).follow();
        let mut driver = Driver::new(spout());
        assert_eq!(driver.text(), "a b");
        let mut look = || if restarts { driver.restart(spout()).text() } else { driver.text() };
        story(&folder, &mut look);
        assert_eq!(look(), "");
    }
}

#[test]
fn a_file_truncated_and_regrown_between_two_polls_is_read_from_its_start() {
    in_every_setting(|folder, look| {
        folder.write("app.log", "a\nc\n");
        assert_eq!(look(), "a c");
        folder.write("app.log", "longer\nthan\nbefore\n");
        assert_eq!(look(), "longer than before");
    });
}

#[test]
fn a_file_seen_empty_is_read_from_its_start_even_if_the_same_lines_return() {
    in_every_setting(|folder, look| {
        folder.write("app.log", "");
        assert_eq!(look(), "");
        folder.append("app.log", "a\nb\nc\n");
        assert_eq!(look(), "a b c");
    });
}

#[test]
fn a_renamed_file_is_finished_before_its_successor() {
    in_every_setting(|folder, look| {
        folder.append("app.log", "c\n");
        folder.rename("app.log", "app.log.1");
        folder.write("app.log", "a\nb\nd\n");
        assert_eq!(look(), "c a b d");
        folder.append("app.log.1", "late\n");
        assert_eq!(look(), "late");
    });
}

#[test]
fn a_file_renamed_to_anything_is_finished_before_its_successor() {
    in_every_setting(|folder, look| {
        folder.append("app.log", "c\n");
        folder.rename("app.log", "yesterday");
        folder.write("app.log", "d\n");
        assert_eq!(look(), "c d");
    });
}

#[test]
fn unread_lines_come_from_the_copy_after_copy_and_truncate() {
    in_every_setting(|folder, look| {
        folder.append("app.log", "c\n");
        folder.copy("app.log", "app.log.1");
        folder.write("app.log", "d\n");
        assert_eq!(look(), "c d");
    });
}

#[test]
fn a_copy_seen_at_each_step_before_the_truncation_is_not_counted() {
    in_every_setting(|folder, look| {
        for copied in ["", "a", "a\n", "a\nb\n"] {
            folder.write("app.log.1", copied);
            assert_eq!(look(), "");
        }
        folder.write("app.log", "c\n");
        assert_eq!(look(), "c");
    });
}

#[test]
fn a_rotated_file_is_not_counted_again_when_it_is_compressed() {
    for (extension, compress) in COMPRESSIONS {
        let name = &format!("app.log.1.{extension}");
        let packed = compress(b"a\nb\nc\n");
        in_every_setting(|folder, look| {
            folder.append("app.log", "c\n");
            folder.rename("app.log", "app.log.1");
            folder.write("app.log", "d\n");
            assert_eq!(look(), "c d");
            for written in 0..=packed.len() {
                folder.write(name, &packed[..written]);
                assert_eq!(look(), "", "at {written} bytes");
            }
            folder.remove("app.log.1");
            assert_eq!(look(), "");
        });
    }
}

#[test]
fn unread_lines_come_from_the_compressed_file() {
    in_every_setting(|folder, look| {
        folder.write("app.log.1.gz", gzip("a\nb\nc\n"));
        folder.remove("app.log");
        folder.write("app.log", "d\n");
        assert_eq!(look(), "c d");
    });
}

#[test]
fn rotated_files_are_read_oldest_first() {
    let folder = Folder::new();
    for (name, content) in [("app.log", "4\n"), ("app.log.1", "3\n"), ("app.log.10", "1\n"), ("b", "5\n")] {
        folder.write(name, content);
    }
    folder.write("app.log.2.gz", gzip("2\n"));
    assert_eq!(Driver::new(folder.lines()).text(), "1 2 3 4 5");
}

#[test]
fn a_copy_whose_original_stays_counts_once_the_wait_is_over() {
    let folder = Folder::new();
    folder.write("app.log", "a\n");
    let mut driver = Driver::new(folder.lines());
    assert_eq!(driver.text(), "a");
    folder.copy("app.log", "app.log.1");
    assert_eq!(driver.restart(folder.lines().rotation_wait(Duration::MAX)).text(), "");
    assert_ne!(driver.next, Next::Done);
    assert_eq!(driver.restart(folder.lines().rotation_wait(Duration::ZERO)).text(), "a");
    assert_eq!(driver.next, Next::Done);
}

#[test]
fn the_unfinished_line_of_a_rotated_file_counts_once_the_wait_is_over() {
    let folder = Folder::new();
    folder.write("app.log", "a\nb");
    let mut driver = Driver::new(folder.lines().follow().rotation_wait(Duration::ZERO));
    assert_eq!(driver.text(), "a");
    folder.rename("app.log", "app.log.1");
    folder.write("app.log", "c\nd");
    assert_eq!(driver.text(), "b c");
}

#[test]
fn a_file_overwritten_between_two_batches_is_not_read_from_the_middle() {
    let folder = Folder::new();
    folder.write("app.log", numbered("old", 30_000));
    let mut driver = Driver::new(folder.lines());
    driver.room = 10_000;
    assert_eq!(driver.batch().unwrap().len(), 10_000);
    let new = numbered("new", 30_000);
    folder.write("app.log", &new);
    let lines: Vec<_> = (0..2).flat_map(|_| driver.drain()).collect();
    assert!(lines.iter().map(|line| line.as_str()).eq(new.lines()));
}

#[test]
fn a_file_overwritten_under_a_batch_fails_it_and_the_retry_reads_the_copy() {
    let folder = Folder::new();
    let old = numbered("old", 50_000);
    let new = numbered("new", 50_000);
    folder.write("app.log", &old);
    let mut driver = Driver::new(folder.lines());
    let cut = driver.cut().unwrap();
    folder.copy("app.log", "app.log.1");
    folder.write("app.log", &new);
    assert!(driver.commit(cut).unwrap_err().to_string().contains("app.log was truncated"));
    driver.open().unwrap();
    assert!(driver.drain().iter().map(|line| line.as_str()).eq(old.lines().chain(new.lines())));
}

#[test]
fn rotations_that_were_copied_to_higher_numbers_continue_but_numbered_spool_files_do_not() {
    for (log_is_there, again) in [(true, ""), (false, "old")] {
        let folder = Folder::new();
        folder.write("app.log.1", "old\n");
        if log_is_there {
            folder.write("app.log", "");
        }
        let mut driver = Driver::new(folder.lines());
        assert_eq!(driver.text(), "old");
        folder.copy("app.log.1", "app.log.2");
        folder.remove("app.log.1");
        assert_eq!(driver.restart(folder.lines()).text(), again);
    }
}

#[test]
fn generations_are_read_oldest_first_however_they_are_named() {
    for names in [
        ["app.10.log", "app.2.log", "app.1.log"],
        ["app.3.log.xz", "app.2.log.bz2", "app.1.log"],
        ["app-2.log", "app-9.log", "app-10.log"],
        ["app-2026-03-01.2.log", "app-2026-03-01.10.log", "app-2026-03-02.1.log"],
        ["app.log.2026-03-01.1", "app.log.2026-03-01.2", "app.log.2026-03-02.3"],
    ] {
        let folder = Folder::new();
        for (number, name) in names.iter().chain(&["app.log"]).enumerate() {
            folder.write(name, format!("{number}\n"));
        }
        assert_eq!(Driver::new(folder.lines()).text(), "0 1 2 3", "{names:?}");
    }
}

#[test]
fn a_copy_that_lacks_the_last_lines_read_is_not_counted_again() {
    for count in [0, 1000] {
        in_every_setting(|folder, look| {
            folder.append("app.log", numbered("line", count));
            folder.copy("app.log", "app.log.1");
            folder.append("app.log", "between\n");
            assert!(look().ends_with("between"));
            folder.write("app.log", "c\n");
            assert_eq!(look(), "c");
        });
    }
}

#[cfg(unix)]
#[test]
fn the_target_of_a_link_is_finished_after_it_is_renamed() {
    let folder = Folder::new();
    folder.write("pods/0.log", "one\n");
    folder.link("links/app.log", "../pods/0.log");
    let spout = || FileSpout::lines(folder.path("links"));
    let mut driver = Driver::new(spout());
    assert_eq!(driver.text(), "one");
    folder.append("pods/0.log", "two\n");
    folder.rename("pods/0.log", "pods/0.log.20260301-120000");
    folder.write("pods/0.log", "three\n");
    assert_eq!(driver.restart(spout()).text(), "two three");
}

#[cfg(unix)]
#[test]
fn the_target_of_a_link_is_finished_after_the_link_is_pointed_elsewhere_or_removed() {
    let folder = Folder::new();
    folder.write("first/0.log", "a\n");
    folder.link("links/app.log", "../first/0.log");
    let spout = || FileSpout::lines(folder.path("links"));
    let mut driver = Driver::new(spout());
    assert_eq!(driver.text(), "a");
    folder.append("first/0.log", "b\n");
    folder.write("second/1.log", "c\n");
    folder.remove("links/app.log");
    folder.link("links/app.log", "../second/1.log");
    assert_eq!(driver.restart(spout()).text(), "b c");
    folder.append("second/1.log", "d\n");
    folder.remove("links/app.log");
    assert_eq!(driver.restart(spout()).text(), "d");
}
