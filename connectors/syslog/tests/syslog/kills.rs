//! A real process is killed, again and again, while it is sent to.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use harness::programs::{Run, Started};
use harness::{eventually, scaled};
use leister::prelude::*;
use leister::store::EmbeddedStore;
use leister::{ErrorKind, Running};
use leister_syslog::SocketSpout;
use tempfile::tempdir;

use crate::support::{LOGGER_MODES, Log, logger, pour, segments, this_test};

/// Set for the process that is to be killed: this program, running the same test.
const VICTIM_DIR: &str = "LEISTER_TEST_VICTIM_DIR";

/// Counts each text. On the general path the state is transactional, so a batch must be repeated exactly.
struct Counting {
    is_general: bool,
    acknowledges: bool,
}

impl Counting {
    fn start(&self, dir: &Path, is_bounded: bool) -> (Running, MapState<Text, u64>) {
        let mut spout = SocketSpout::syslog(dir.join("spool")).tcp(0).udp(0);
        if self.acknowledges {
            // Segments then come and go all the time.
            spout = spout.acknowledge().max_spool_bytes(32 << 10);
        }
        let spout = if is_bounded { spout.bounded() } else { spout };
        let (topology, monitor) = (Topology::new("kills"), spout.monitor());
        let log = EmbeddedStore::open(dir.join("log")).unwrap();
        let states =
            if self.is_general { EmbeddedStore::open(dir.join("states")).unwrap() } else { log.clone() };
        let texts = topology.new_stream("logs", spout).group_by(|log| log.message.clone());
        let counts = texts.persistent_aggregate("counts", Transactional::in_store(states), Count);
        let running = topology.start(Config::new().store(log).workers(fastrand::usize(1..4))).unwrap();
        if let (Some(tcp), Some(udp)) = (monitor.tcp_addr(), monitor.udp_addr()) {
            println!("\nlistening {tcp} {udp}");
        }
        (running, counts)
    }

    /// A victim runs until it is killed, or has lost its parent.
    fn be_victim_if_asked(&self) {
        if let Some(dir) = std::env::var_os(VICTIM_DIR) {
            let _job = self.start(dir.as_ref(), false);
            let _ = std::io::read_to_string(std::io::stdin());
            std::process::exit(1);
        }
    }

    fn counts(&self, dir: &Path) -> BTreeMap<Text, u64> {
        let (running, counts) = self.start(dir, true);
        running.client().drained().wait().unwrap();
        running.client().scan(&counts).wait().unwrap().value.into_iter().collect()
    }
}

fn start_victim(dir: &Path) -> (Started, [SocketAddr; 2]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    this_test(&mut command, std::thread::current().name().unwrap()).env(VICTIM_DIR, dir);
    let mut victim = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).start();
    let mut lines = BufReader::new(victim.child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let Some(said) = lines.find_map(|line| Some(line.strip_prefix("listening ")?.to_owned())) else {
        panic!("{:?}", victim.finish());
    };
    let (tcp, udp) = said.split_once(' ').unwrap();
    (victim, [tcp.parse().unwrap(), udp.parse().unwrap()])
}

fn acknowledged_messages_count_once(is_general: bool) {
    let counting = Counting { is_general, acknowledges: true };
    counting.be_victim_if_asked();
    let (dir, mut rng) = (tempdir().unwrap(), fastrand::Rng::with_seed(u64::from(is_general)));
    let mut acknowledged = Vec::new();
    for round in 0..scaled(10) {
        let (victim, [tcp, _]) = start_victim(dir.path());
        let (victim, last) = (std::cell::Cell::new(Some(victim)), rng.usize(1..5000));
        let messages = (0..).map(|number| format!("<13>{round} {number}"));
        acknowledged.push(pour(tcp, messages, |count| {
            if count == last {
                drop(victim.take());
            }
        }));
        assert!(victim.take().is_none(), "the victim ended before it was killed");
    }
    let mut counts = counting.counts(dir.path());
    for (round, acknowledged) in acknowledged.into_iter().enumerate() {
        let mut once = |number: &usize| counts.remove(&*format!("{round} {number}")) == Some(1);
        let counted = (0..).find(|number| !once(number)).unwrap();
        assert!(counted >= acknowledged, "{counted} of {acknowledged} in round {round}");
    }
    assert_eq!(counts, BTreeMap::new(), "these follow a gap, or one that counted twice");
}

#[test]
fn acknowledged_messages_count_once_on_the_fast_path() {
    acknowledged_messages_count_once(false);
}

#[test]
fn acknowledged_messages_count_once_on_the_general_path() {
    acknowledged_messages_count_once(true);
}

#[test]
fn what_logger_got_into_the_spool_counts_once() {
    let counting = Counting { is_general: true, acknowledges: false };
    counting.be_victim_if_asked();
    let (dir, mut expected) = (tempdir().unwrap(), BTreeMap::new());
    let (spool, input) = (dir.path().join("spool"), dir.path().join("input"));
    for (round, mode) in LOGGER_MODES.iter().cycle().take(scaled(12) as usize).enumerate() {
        let (_victim, addresses) = start_victim(dir.path());
        let second = Log::default().open(SocketSpout::lines(&spool).bounded());
        assert_eq!(second.unwrap_err().kind(), ErrorKind::Unavailable, "two processes share the spool");

        let texts = Vec::from_iter((0..50).map(|number| format!("round {round}, message {number}.")));
        std::fs::write(&input, texts.join("\n") + "\n").unwrap();
        harness::server::output(logger(mode, addresses).arg("--file").arg(&input));
        eventually("the last is in the spool", || {
            let bytes = std::fs::read(segments(&spool).pop().unwrap()).unwrap();
            String::from_utf8_lossy(&bytes).contains(&texts[49])
        });
        expected.extend(texts.into_iter().map(|text| (Text::from(text), 1)));
    }
    assert_eq!(counting.counts(dir.path()), expected);
}
