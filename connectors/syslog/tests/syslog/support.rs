//! Senders, a job that collects, and a spout that is asked by hand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::task::Waker;

use harness::{PATIENCE, eventually};
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::{Batch, Committed, Open, Positions, Spout};
use leister::time::Timestamp;
use leister::{Error, Rejected, Running, Txid};
use leister_syslog::{Received, SocketMonitor, SocketSpout};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn connect(monitor: &SocketMonitor) -> TcpStream {
    let stream = TcpStream::connect(monitor.tcp_addr().unwrap()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends on a connection of its own, and gives the answers once the spout has closed it.
pub fn send(monitor: &SocketMonitor, bytes: impl AsRef<[u8]>) -> String {
    let mut stream = connect(monitor);
    stream.write_all(bytes.as_ref()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    std::io::read_to_string(stream).unwrap()
}

pub fn send_datagram(monitor: &SocketMonitor, bytes: impl AsRef<[u8]>) {
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(bytes.as_ref(), monitor.udp_addr().unwrap()).unwrap();
}

/// Sends one line, and waits for its acknowledgement.
pub fn say(stream: &mut TcpStream, line: &str) {
    stream.write_all(format!("{line}\n").as_bytes()).unwrap();
    let mut answer = [0; 3];
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"OK\n");
}

/// Sends lines without waiting, until the connection fails. Gives how many were acknowledged.
pub fn pour(address: SocketAddr, lines: impl Iterator<Item = String> + Send, each: impl Fn(usize)) -> usize {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = lines.map(|line| line + "\n").try_for_each(|line| (&stream).write_all(line.as_bytes()));
            let _ = stream.shutdown(Shutdown::Write);
        });
        let answers = BufReader::new(&stream).lines().map_while(Result::ok);
        answers.take_while(|answer| answer == "OK").zip(1..).inspect(|(_, count)| each(*count)).count()
    })
}

/// The ways in which util-linux's `logger` can send.
pub const LOGGER_MODES: [&str; 6] = [
    "--tcp --rfc3164",
    "--tcp --rfc5424",
    "--tcp --octet-count --rfc3164",
    "--tcp --octet-count --rfc5424",
    "--udp --rfc3164",
    "--udp --rfc5424",
];

pub fn logger(mode: &str, [tcp, udp]: [SocketAddr; 2]) -> Command {
    let port = if mode.contains("--udp") { udp.port() } else { tcp.port() };
    let mut logger = Command::new("logger");
    logger.args(["--server", "127.0.0.1", "--port", &port.to_string()]).args(mode.split(' '));
    logger
}

/// This test program again, for one test.
pub fn this_test<'a>(command: &'a mut Command, test: &str) -> &'a mut Command {
    command.args(["--exact", test, "--nocapture"])
}

/// Oldest first.
pub fn segments(spool: &Path) -> Vec<PathBuf> {
    let paths = spool.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut segments = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == "spool")));
    segments.sort();
    segments
}

/// A running topology that collects what its spout gives.
pub struct Job<T> {
    pub running: Running,
    pub monitor: SocketMonitor,
    rows: CollectSink<Received<T>>,
    rejected: CollectSink<Rejected<String>>,
}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Job<T> {
    pub fn start(spout: SocketSpout<T>) -> Self {
        Self::start_with(spout, Config::new()).unwrap()
    }

    pub fn start_with(spout: SocketSpout<T>, config: Config) -> Result<Self, Error> {
        let (topology, monitor) = (Topology::new("sockets"), spout.monitor());
        let (rows, rejected) = (CollectSink::new(), CollectSink::new());
        let streams = topology.new_stream_with_rejects("input", spout);
        streams.0.sink("rows", rows.clone());
        streams.1.sink("rejected", rejected.clone());
        Ok(Self { running: topology.start(config.workers(1))?, monitor, rows, rejected })
    }

    pub fn rows(&self, count: usize) -> Vec<Received<T>> {
        eventually("the rows have come", || self.rows.rows().len() >= count);
        self.rows.rows()
    }

    pub fn values(&self, count: usize) -> Vec<T> {
        self.rows(count).into_iter().map(|row| row.value).collect()
    }

    pub fn rejected(&self, count: usize) -> Vec<Rejected<String>> {
        eventually("the rejections have come", || self.rejected.rows().len() >= count);
        self.rejected.rows()
    }

    #[track_caller]
    pub fn warns(&self, warning: &str) {
        let warnings = || self.running.client().metrics().spouts.remove(0).warnings;
        eventually(warning, || warnings().iter().any(|given| given.contains(warning)));
    }
}

/// The batch log of a spout that is asked by hand.
#[derive(Clone, Default)]
pub struct Log {
    pub txid: Txid,
    pub positions: Positions,
}

impl Log {
    pub fn open(&self, mut spout: SocketSpout<Text>) -> Result<SocketSpout<Text>, Error> {
        self.open_in(&mut spout, 0)?;
        Ok(spout)
    }

    pub fn open_in(&self, spout: &mut SocketSpout<Text>, process: usize) -> Result<(), Error> {
        let mut context = Open::new("sockets", "input", self.txid, &self.positions, Waker::noop());
        (context.process, context.processes) = (process, process + 1);
        Ok(spout.open(&context)?)
    }

    /// Cuts one batch, and commits it. Gives its lines and warnings.
    pub fn commit(
        &mut self,
        spout: &mut SocketSpout<Text>,
        room: usize,
    ) -> Result<(Vec<String>, Vec<String>), Error> {
        self.txid += 1;
        let mut batch = Batch::new(self.txid, Timestamp::default(), room, usize::MAX);
        spout.next_batch(&mut batch)?;
        let (cut, mut lines) = (batch.into_cut(), Vec::new());
        for piece in cut.pieces {
            piece.read(&mut |line| lines.push(line.value.into()), &mut |rejected| panic!("{rejected}"))?;
        }
        self.positions.advance(&cut.moves);
        spout.committed(&Committed::new(self.txid))?;
        Ok((lines, cut.warnings))
    }

    /// All that a new spout finds in the spool.
    pub fn drain(&mut self, spout: SocketSpout<Text>) -> Result<Vec<String>, Error> {
        let mut spout = self.open(spout.bounded())?;
        Ok(self.commit(&mut spout, usize::MAX)?.0)
    }
}
