//! A full spool, and a full disk.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness::eventually;
use harness::measure::folder_megabytes;
use harness::server::output;
use leister::Text;
use leister_syslog::SocketSpout;
use tempfile::tempdir;

use crate::support::{Log, pour, send, send_datagram, this_test};

const SMALL_DISK: &str = "LEISTER_TEST_SMALL_DISK";
const LINES: usize = 20_000;

fn lines() -> impl Iterator<Item = String> + Send {
    (0..LINES).map(|number| format!("{number:0100}"))
}

/// Sends 2 MB, and commits nothing until the spout gives a warning. `held` can ask how many lines are
/// acknowledged. Every line must come once in the end.
fn hold_up(mut log: Log, mut spout: SocketSpout<Text>, warning: &str, held: impl FnOnce(&dyn Fn() -> usize)) {
    let (address, acknowledged) = (spout.monitor().tcp_addr().unwrap(), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let count = &acknowledged;
        let sender =
            scope.spawn(move || pour(address, lines(), |so_far| count.store(so_far, Ordering::SeqCst)));
        eventually(warning, || log.commit(&mut spout, 0).unwrap().1.iter().any(|it| it.contains(warning)));
        held(&|| acknowledged.load(Ordering::SeqCst));
        let mut found = Vec::new();
        eventually("every line has come", || {
            found.extend(log.commit(&mut spout, 1000).unwrap().0);
            found.len() >= LINES
        });
        assert_eq!(sender.join().unwrap(), LINES);
        assert!(found.into_iter().eq(lines()));
        eventually("the warning has gone", || {
            !log.commit(&mut spout, 0).unwrap().1.iter().any(|it| it.contains(warning))
        });
        // If the test fails before here, this drop is what ends the sender.
        drop(spout);
    });
}

#[test]
fn a_full_spool_holds_connections_up_and_counts_the_datagrams_that_it_drops() {
    let (spool, log) = (tempdir().unwrap(), Log::default());
    let spout = SocketSpout::lines(spool.path()).tcp(0).udp(0).acknowledge().max_spool_bytes(200_000);
    let monitor = spout.monitor();
    hold_up(log.clone(), log.open(spout).unwrap(), "has reached its limit", |acknowledged| {
        for count in 1..=3 {
            send_datagram(&monitor, "dropped");
            eventually("it is counted", || monitor.dropped_datagrams() == count);
        }
        eventually("what is spooled is acknowledged", || acknowledged() > 1000);
        assert!(acknowledged() < 2700 && folder_megabytes(spool.path()).unwrap() < 0.27);
    });
}

#[test]
fn a_limit_that_is_lowered_below_the_last_segment_holds_nothing_up_for_good() {
    let (spool, mut log) = (tempdir().unwrap(), Log::default());
    let spout = || SocketSpout::lines(spool.path()).tcp(0).acknowledge();
    let roomy = log.open(spout()).unwrap();
    send(&roomy.monitor(), "x".repeat(9000));
    drop(roomy);
    let mut tight = log.open(spout().max_spool_bytes(4096)).unwrap();
    assert_eq!(log.commit(&mut tight, 1).unwrap().0.len(), 1);
    assert_eq!(send(&tight.monitor(), "more"), "OK\n");
}

#[test]
fn a_full_disk_holds_connections_up_and_nothing_is_acknowledged_before_it_is_written() {
    let Some(disk) = std::env::var_os(SMALL_DISK) else {
        let (disk, mut unshare) = (tempdir().unwrap(), Command::new("unshare"));
        unshare.args(["--user", "--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
        let test = std::thread::current().name().unwrap().to_owned();
        let said = output(this_test(&mut unshare, &test).env(SMALL_DISK, disk.path()));
        return assert!(said.contains("1 passed"), "{said}");
    };
    output(Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&disk));
    let (log, filler) = (Log::default(), Path::new(&disk).join("filler"));
    let spout = log.open(SocketSpout::lines(Path::new(&disk).join("spool")).tcp(0).acknowledge()).unwrap();
    std::fs::write(&filler, vec![1; (16 << 20) - (256 << 10)]).unwrap();
    hold_up(log, spout, "No space left", |acknowledged| {
        assert!(acknowledged() * 100 <= 256 << 10, "{}", acknowledged());
        std::fs::remove_file(filler).unwrap();
    });
}
