use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use leister::store::{EmbeddedStore, Store};

use super::{commit, files, last_commit, specs};

const WRITE_TO: &str = "LEISTER_TEST_WRITE_TO";
const KEYS: u32 = 1000;

/// Ends when it is killed, or when nobody reads its output.
fn write_for_ever(dir: &std::ffi::OsStr) {
    let store = EmbeddedStore::open_with_cache(dir, 0).unwrap();
    let done = store.open(&specs()[0]).unwrap().lanes().unwrap().pop().unwrap_or_default().sequence;
    for txid in done + 1.. {
        commit(&store, txid, KEYS, 128);
        println!("\nacknowledged {txid}");
    }
}

#[test]
fn a_killed_writer_leaves_every_acknowledged_commit() {
    // The test runs itself as the writer.
    if let Some(dir) = std::env::var_os(WRITE_TO) {
        return write_for_ever(&dir);
    }
    let dir = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..harness::scaled(4) {
        let mut writer = Command::new(std::env::current_exe().unwrap())
            .args(["a_killed_writer_leaves_every_acknowledged_commit", "--nocapture"])
            .env(WRITE_TO, dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut txids = lines.filter_map(|line| line.strip_prefix("acknowledged ")?.parse::<u64>().ok());
        let seen = txids.nth(rng.usize(..10)).unwrap();
        // Not a wait for anything: it varies where in a commit the kill lands.
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..10_000)));
        writer.kill().unwrap();
        writer.wait().unwrap();
        let acknowledged = txids.last().unwrap_or(seen);

        let before = files(dir.path());
        let txid = last_commit(&EmbeddedStore::open_read_only(&dir).unwrap(), KEYS);
        assert!(txid == acknowledged || txid == acknowledged + 1, "{txid} after {acknowledged}");
        assert!(files(dir.path()) == before);
    }
}
