//! Which files a path stands for.

use leister::ErrorKind;
use leister::spout::FileSpout;

use crate::driver::{Driver, Folder};

fn tree() -> Folder {
    let folder = Folder::new();
    for name in ["b.log", "a.txt", "sub/c.log", "sub/deep/d.log", ".hidden", ".git/e.log", "f.log.tmp", "[g]"]
    {
        folder.write(name, format!("{name}\n"));
    }
    folder
}

fn refusal(spout: FileSpout) -> String {
    let error = Driver::closed(spout).open().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[test]
fn folders_and_globs_are_read_in_order_without_hidden_or_unfinished_files() {
    let folder = tree();
    for (path, expected) in [
        ("", "[g] a.txt b.log sub/c.log sub/deep/d.log"),
        ("*.log", "b.log"),
        ("*/*.log", "sub/c.log"),
        ("**/*.log", "b.log sub/c.log sub/deep/d.log"),
        ("su?", "sub/c.log sub/deep/d.log"),
        ("[g]", "[g]"),
        (".hidden", ".hidden"),
        (".h*", ".hidden"),
        ("*.tmp", "f.log.tmp"),
    ] {
        assert_eq!(Driver::new(FileSpout::lines(folder.path(path))).text(), expected, "{path}");
    }
}

#[test]
fn a_file_named_twice_is_read_once_and_an_excluded_folder_not_at_all() {
    let folder = tree();
    let spout = FileSpout::lines(folder.path("b.log")).and(&folder).exclude(folder.path("sub/deep/.."));
    assert_eq!(Driver::new(spout).text(), "[g] a.txt b.log");
}

#[test]
fn a_path_that_leads_nowhere_is_refused_by_name() {
    let folder = tree();
    for path in ["absent.txt", "absent/*.log", "*.csv", "a[.log"] {
        assert!(refusal(folder.lines().and(folder.path(path))).contains(path));
    }
}

#[test]
fn a_followed_glob_waits_for_its_first_file() {
    let folder = Folder::new();
    let mut driver = Driver::new(FileSpout::lines(folder.path("*.log")).follow());
    assert_eq!(driver.text(), "");
    folder.write("a.log", "a\n");
    assert_eq!(driver.text(), "a");
}

#[test]
fn a_recovery_in_the_middle_of_a_rotation_is_no_error() {
    let folder = Folder::new();
    let mut driver = Driver::new(FileSpout::lines(folder.write("log", "a\n")).follow());
    assert_eq!(driver.text(), "a");
    folder.remove("log");
    driver.open().unwrap();
    folder.write("log", "b\n");
    assert_eq!(driver.text(), "b");
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    let folder = Folder::new();
    let other = Folder::new();
    folder.write("sub/a", "a\n");
    other.write("b", "b\n");
    for (target, name) in [("..", "sub/up"), ("self", "self"), ("nowhere", "broken"), ("sub/a", "alias")] {
        std::os::unix::fs::symlink(target, folder.path(name)).unwrap();
    }
    std::os::unix::fs::symlink(&other, folder.path("other")).unwrap();
    assert_eq!(Driver::new(folder.lines()).text(), "a b");
}

#[cfg(unix)]
#[test]
fn a_named_pipe_is_refused_when_named_and_passed_over_in_a_folder() {
    let folder = Folder::new();
    folder.write("a", "a\n");
    assert!(std::process::Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    assert!(refusal(FileSpout::lines(folder.path("pipe"))).contains("send it to stdin"));
    assert_eq!(Driver::new(folder.lines()).text(), "a");
}

#[test]
fn the_markers_and_scratch_folders_of_hadoop_are_passed_over_unless_spelled_out() {
    let folder = Folder::new();
    for name in [
        "out/part-0",
        "out/_notes",
        "backups/monday/leister.db",
        "out/_SUCCESS",
        "out/_committed_42",
        "out/_started_42",
        "out/_common_metadata",
        "out/_temporary/0/a/part-0",
        "out/_spark_metadata/0",
        "out/_delta_log/0.json",
        "out/_tmp.-ext-10000/000000_0",
        "out/day=1_$folder$",
    ] {
        folder.write(name, format!("{name}\n"));
    }
    for (path, expected) in [
        ("", "out/_notes out/part-0"),
        ("out/*", "out/_notes out/part-0"),
        ("**/part-*", "out/part-0"),
        ("out/_temporary", "out/_temporary/0/a/part-0"),
        ("*/_SUCCESS", "out/_SUCCESS"),
        ("*/_delta_log/*.json", "out/_delta_log/0.json"),
    ] {
        assert_eq!(Driver::new(FileSpout::lines(folder.path(path))).text(), expected, "{path}");
    }
}
