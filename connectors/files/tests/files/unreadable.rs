//! One file that cannot be read does not hold up the others that are followed.
#![cfg(target_os = "linux")]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use leister::ErrorKind;
use leister::spout::FileSpout;

use crate::driver::{Driver, Folder, gzip};
use crate::warnings;

const NOBODY: u32 = 65534;

/// Root can read anything, so under root the test is run again as an ordinary user.
fn without_privileges(test: impl FnOnce(Folder)) {
    let folder = Folder::new();
    if fs::metadata(&folder).unwrap().uid() != 0 {
        return test(folder);
    }
    let mut again = Command::new("/proc/self/exe");
    again.args(["--exact", std::thread::current().name().unwrap()]).uid(NOBODY).gid(NOBODY);
    let output = again.current_dir("/").env_remove("TMPDIR").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn set_mode(folder: &Folder, name: &str, mode: u32) {
    fs::set_permissions(folder.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn an_unreadable_file_is_reported_once_and_read_when_it_can_be() {
    without_privileges(|folder| {
        folder.write("a", "a1\n");
        let mut driver = Driver::new(folder.lines().follow());
        for line in ["a1", "a2"] {
            set_mode(&folder, "a", 0);
            for _ in 0..3 {
                folder.append("b", "b\n");
                assert_eq!(driver.text(), "b");
            }
            warnings::assert_one(&["/a: Permission denied"]);
            set_mode(&folder, "a", 0o600);
            assert_eq!(driver.text(), line);
            folder.append("a", "a2\n");
        }
    });
}

#[test]
fn the_files_in_an_unreadable_folder_keep_their_positions() {
    without_privileges(|folder| {
        folder.write("sub/a.log", "a\n");
        let mut driver = Driver::new(folder.lines().follow().forget_after(Duration::from_secs(1)));
        assert_eq!(driver.text(), "a");
        folder.append("sub/a.log", "more\n");
        set_mode(&folder, "sub", 0);
        for _ in 0..3 {
            folder.append("b", "b\n");
            assert_eq!(driver.text(), "b");
            driver.clock += 60_000;
        }
        set_mode(&folder, "sub", 0o700);
        warnings::assert_one(&["/sub: Permission denied"]);
        assert_eq!(driver.text(), "more");
    });
}

#[test]
fn an_unreadable_file_stops_a_bounded_run_only_if_it_is_input() {
    without_privileges(|folder| {
        folder.write("app.log", "a\n");
        folder.write("app.log.1", "old\n");
        set_mode(&folder, "app.log.1", 0);
        assert_eq!(Driver::new(FileSpout::lines(folder.path("app.log"))).text(), "a");
        let error = Driver::new(folder.lines()).try_drain().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains("app.log.1: Permission denied"), "{error}");
    });
}

#[test]
fn a_followed_file_that_is_damaged_is_rejected_once_and_read_when_it_is_mended() {
    let folder = Folder::new();
    let mut damaged = gzip("a\n");
    *damaged.last_mut().unwrap() ^= 1;
    folder.write("a.gz", damaged);
    folder.write("b", "b\n");
    let mut driver = Driver::new(folder.lines().follow());
    assert_eq!(driver.text(), "b");
    assert_eq!(driver.restart(folder.lines().follow()).text(), "");
    folder.write("a.gz", gzip("a\nmended\n"));
    assert_eq!(driver.text(), "a mended");
    let [refusal] = &driver.rejected[..] else { panic!("{:?}", driver.rejected) };
    assert!(refusal.to_string().contains("a.gz:1: the file is damaged"), "{refusal}");
}

#[test]
fn a_followed_folder_that_is_moved_away_is_reported_once() {
    let folder = Folder::new();
    folder.write("in/a", "a\n");
    let mut driver = Driver::new(FileSpout::lines(folder.path("in")).follow());
    assert_eq!(driver.text(), "a");
    folder.rename("in", "away");
    assert_eq!(driver.text() + &driver.text(), "");
    warnings::assert_one(&["/in: No such file"]);
}
