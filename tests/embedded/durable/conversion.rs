//! A folder in format 1.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;

use leister::store::{EmbeddedStore, Lane, Scan, Store};
use tempfile::TempDir;

use super::{files, specs};

fn example() -> TempDir {
    let dir = TempDir::new().unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format/v1/embedded.tar.gz");
    let mut tar = Command::new("tar");
    tar.arg("-C").arg(dir.path()).args(["-oxzf", archive, "--strip-components=2", "./data"]);
    assert!(tar.status().unwrap().success());
    dir
}

fn format(dir: &Path) -> u8 {
    fs::read(dir.join("leister.db")).unwrap()[8]
}

fn log(store: &EmbeddedStore) -> (Vec<Lane>, Vec<Vec<u8>>) {
    let map = store.open(&specs()[0].clone().read_only()).unwrap();
    let mut entries = Vec::new();
    map.scan(&Scan::all(), &mut |key, record| {
        entries.push([key, record.value].concat());
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    assert!(!entries.is_empty());
    (map.lanes().unwrap(), entries)
}

#[test]
fn a_reader_leaves_the_folder_as_it_is_and_a_writer_converts_it() {
    let dir = example();
    let dir = dir.path();
    fs::write(dir.join("leister.new"), "what a killed conversion left").unwrap();
    let before = files(dir);
    let expected = log(&EmbeddedStore::open_read_only(dir).unwrap());
    assert!(format(dir) == 1 && files(dir) == before);
    for _ in 0..2 {
        assert_eq!(log(&EmbeddedStore::open(dir).unwrap()), expected);
        assert_eq!(format(dir), 2);
        assert_eq!(files(dir).into_keys().collect::<Vec<_>>(), ["leister.db", "leister.lock"]);
    }
}

#[cfg(unix)]
#[test]
fn a_conversion_that_is_killed_or_runs_out_of_room_leaves_the_old_file() {
    use std::os::unix::fs::PermissionsExt;

    const CONVERT: &str = "LEISTER_TEST_CONVERT";
    // The test runs itself under a limit on the size of files.
    if let Some(dir) = std::env::var_os(CONVERT) {
        let error = EmbeddedStore::open(dir).unwrap_err();
        return println!("{:?}: {error}", error.kind());
    }
    let dir = example();
    let data = dir.path().join("leister.db");
    fs::set_permissions(&data, fs::Permissions::from_mode(0o600)).unwrap();
    let before = fs::read(&data).unwrap();
    let expected = log(&EmbeddedStore::open_read_only(&dir).unwrap());
    // Going over the limit kills the process, unless it ignores the signal.
    for (trap, blocks) in [("", 1), ("trap '' XFSZ;", 1), ("trap '' XFSZ;", 10), ("", 10)] {
        let output = Command::new("sh")
            .args(["-c", &format!("{trap} ulimit -c 0; ulimit -f {blocks}; exec \"$0\" \"$@\"")])
            .arg(std::env::current_exe().unwrap())
            .args(["a_conversion_that_is_killed_or_runs_out_of_room", "--nocapture"])
            .env(CONVERT, dir.path())
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        let is_explained = ["Config: ", "from format 1", "free space"].iter().all(|it| printed.contains(it));
        assert!(if trap.is_empty() { output.status.code().is_none() } else { is_explained }, "{output:?}");
        assert_eq!(dir.path().join("leister.new").exists(), trap.is_empty());
        assert!(fs::read(&data).unwrap() == before);
    }
    assert_eq!(log(&EmbeddedStore::open(&dir).unwrap()), expected);
    assert_eq!(data.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
