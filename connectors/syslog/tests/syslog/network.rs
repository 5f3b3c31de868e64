//! Connections, datagrams, formats and limits.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use harness::eventually;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::time::{EventTime, Timestamp, Windows};
use leister::{ErrorKind, Rejected};
use leister_formats::{Format, Place, RecordSeed};
use leister_syslog::SocketSpout;
use serde::{Deserialize, Deserializer, Serialize};
use tempfile::tempdir;

use crate::support::{Job, Log, connect, say, send, send_datagram};

#[track_caller]
fn assert_rejected(found: &[Rejected<String>], expected: &[(&str, &str)]) {
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for (found, (text, cause)) in found.iter().zip(expected) {
        assert!(found.tuple == *text && found.cause.contains(cause), "{found:?}");
        assert!(found.source.as_ref().unwrap().starts_with("127.0.0.1:"), "{found:?}");
    }
}

#[test]
fn a_line_has_its_sender_and_its_time_and_only_loopback_is_served() {
    let spool = tempdir().unwrap();
    let job = Job::start(SocketSpout::lines(spool.path()).tcp(0).udp(0));
    let addresses = [job.monitor.tcp_addr(), job.monitor.udp_addr()];
    assert!(addresses.iter().all(|address| address.unwrap().ip().is_loopback()));
    let (before, mut stream) = (Timestamp::from(SystemTime::now()), connect(&job.monitor));
    stream.write_all(b"\xef\xbb\xbfone\r\n\nlast").unwrap();
    let sender = stream.local_addr().unwrap();
    drop(stream);
    for (number, row) in (0..).zip(job.rows(3)) {
        assert_eq!((row.number, row.sender), (number, sender));
        assert!((before..=SystemTime::now().into()).contains(&row.received));
    }
    send_datagram(&job.monitor, "a\nb");
    assert_eq!(job.values(5), ["one", "", "last", "a", "b"]);
}

#[test]
fn what_cannot_be_read_is_rejected_with_all_its_bytes() {
    let spool = tempdir().unwrap();
    let job = Job::start(SocketSpout::syslog(spool.path()).tcp(0).udp(0).max_message_bytes(10));
    assert_eq!(send(&job.monitor, b"<1>caf\xe9\nhello\n<1>4567890abcde\n<1>fine\n9 <1>cu"), "");
    send_datagram(&job.monitor, "<1>a\nb\n");
    let expected = [
        ("<1>caf\\xe9", "UTF-8"),
        ("hello", "not syslog"),
        ("<1>4567890", "longer"),
        ("abcde", "longer"),
        ("<1>cu", "in the middle"),
    ];
    assert_rejected(&job.rejected(5), &expected);
    assert_eq!(Vec::from_iter(job.values(2).into_iter().map(|it| it.message)), ["fine", "a\nb"]);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    item: String,
    price: u32,
}

struct Numbered;

impl RecordSeed for Numbered {
    type Record = (u64, Sale);

    fn deserialize<'de, D: Deserializer<'de>>(
        &self,
        from: D,
        place: Place<'_>,
    ) -> Result<(u64, Sale), D::Error> {
        Ok((place.line, Sale::deserialize(from)?))
    }
}

#[test]
fn lines_are_read_in_any_format_of_text() {
    let (spools, sale) = (tempdir().unwrap(), Sale { item: "thé".into(), price: 3 });
    let json =
        Job::start(SocketSpout::new(spools.path().join("a"), Format::json_lines_with(Numbered)).tcp(0));
    send(
        &json.monitor,
        ["{}\n\n".as_bytes(), b"\xff\n", "{\"item\":\"thé\",\"price\":3}\r\n".as_bytes()].concat(),
    );
    assert_eq!(json.values(1), [(3, sale.clone())]);
    assert_rejected(&json.rejected(2), &[("{}", "item"), ("\\xff", "UTF-8")]);

    let format = Format::<Sale>::csv().separator(b';').encoding("windows-1252");
    let csv = Job::start(SocketSpout::new(spools.path().join("b"), format).tcp(0));
    send(&csv.monitor, b"\ncake;much\nth\xe9;3\n");
    assert_eq!(csv.values(1), [sale]);
    assert_rejected(&csv.rejected(1), &[("cake;much", "much")]);
}

#[test]
fn windows_follow_the_times_of_the_messages() {
    let (spool, topology, closed) = (tempdir().unwrap(), Topology::new("minutes"), CollectSink::new());
    let spout = SocketSpout::syslog(spool.path()).tcp(0);
    let (monitor, rule) = (spout.monitor(), EventTime::lateness(Duration::from_secs(5)));
    let (logs, _) = topology.new_stream("logs", spout).event_time(rule, |log| log.timestamp.unwrap());
    let minutes = Windows::tumbling(Duration::from_secs(60));
    let counts = logs.group_by(|log| log.severity).window("counts", Opaque::memory(), minutes, Count);
    counts.closed.map(|closed| (closed.key, closed.value)).sink("closed", closed.clone());
    let _running = topology.start(Config::new()).unwrap();
    for time in ["00:10", "01:02", "00:58", "01:10"] {
        send(&monitor, format!("<3>1 2026-03-01T14:{time}Z - - - - - text"));
    }
    eventually("the window has closed", || !closed.rows().is_empty());
    assert_eq!(closed.rows(), [(3, 2)]);
}

#[test]
fn a_retry_repeats_its_lines_and_keeps_the_connection() {
    let (spool, topology, seen) = (tempdir().unwrap(), Topology::new("retries"), CollectSink::new());
    let spout = SocketSpout::lines(spool.path()).tcp(0).acknowledge();
    let (monitor, has_failed) = (spout.monitor(), AtomicBool::new(false));
    let lines = topology.new_stream("lines", spout).try_each(move |line, out| {
        anyhow::ensure!(line.value != "b" || has_failed.swap(true, Ordering::Relaxed), "once");
        out.emit(line.value);
        Ok(())
    });
    lines.sink("seen", seen.clone());
    let running = topology.start(Config::new().workers(1)).unwrap();
    let mut stream = connect(&monitor);
    for (index, line) in ["a", "b", "c"].into_iter().enumerate() {
        say(&mut stream, line);
        eventually("it has committed", || seen.rows().len() > index);
    }
    assert_eq!(seen.rows(), ["a", "b", "c"]);
    assert_eq!(running.client().metrics().replays, 1);
}

#[test]
fn a_connection_too_many_is_refused_until_another_ends() {
    let spool = tempdir().unwrap();
    let job = Job::start(SocketSpout::lines(spool.path()).tcp(0).acknowledge().max_connections(2));
    let [mut first, mut second] = [(); 2].map(|()| connect(&job.monitor));
    say(&mut first, "first");
    say(&mut second, "second");
    // The reset may come before `connect` returns.
    let third = std::net::TcpStream::connect(job.monitor.tcp_addr().unwrap()).and_then(|mut third| {
        third.set_read_timeout(Some(harness::PATIENCE))?;
        third.read(&mut [0])
    });
    assert_eq!(third.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    assert_eq!(job.monitor.refused_connections(), 1);
    job.warns("connections refused");
    first.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
    assert_eq!(send(&job.monitor, "fourth"), "OK\n");
    assert_eq!(job.values(3), ["first", "second", "fourth"]);
}

#[test]
fn a_sender_that_is_silent_or_never_ends_its_line_is_closed() {
    let spool = tempdir().unwrap();
    let job = Job::start(SocketSpout::lines(spool.path()).tcp(0).idle_timeout(Duration::from_millis(300)));
    assert_eq!(connect(&job.monitor).read(&mut [0]).unwrap(), 0);
    // On a loaded machine, a connection can time out before its first byte.
    eventually("a line was cut", || {
        let mut slow = connect(&job.monitor);
        eventually("the connection is closed", || slow.write_all(b"x").is_err());
        !job.rejected(0).is_empty()
    });
    let cut = job.rejected(1).remove(0);
    assert!(cut.tuple.starts_with('x') && cut.cause.contains("in the middle"), "{cut:?}");
}

#[test]
fn a_stop_spools_what_has_arrived_and_frees_the_port() {
    let (spool, mut log) = (tempdir().unwrap(), Log::default());
    let spout = log.open(SocketSpout::lines(spool.path()).tcp(harness::free_port())).unwrap();
    let port = spout.monitor().tcp_addr().unwrap().port();
    let mut streams = [(); 20].map(|()| connect(&spout.monitor()));
    streams.iter_mut().for_each(|stream| stream.write_all(b"whole\nhal").unwrap());
    drop(spout);
    // A process that another test is starting can hold the port for a moment.
    let mut spout = SocketSpout::lines(spool.path()).tcp(port);
    eventually("the port is free", || log.open_in(&mut spout, 0).is_ok());
    assert_eq!(log.commit(&mut spout, 99).unwrap().0, ["whole"; 20]);
}

#[test]
fn a_wrong_setting_is_refused_at_the_start() {
    let spool = tempdir().unwrap();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let file = tempfile::NamedTempFile::new().unwrap();
    let spout = || SocketSpout::syslog(spool.path());
    let cases = [
        (spout(), "no port".to_owned()),
        (spout().tcp(tcp_port), format!("TCP port {tcp_port} of 127.0.0.1")),
        (spout().tcp(0).udp(udp_port), format!("UDP port {udp_port} of 127.0.0.1")),
        (spout().udp(0).acknowledge(), "only over TCP".to_owned()),
        (spout().tcp(0).zone("Europe/Atlantis"), "time zone".to_owned()),
        (spout().tcp(0).max_message_bytes(usize::MAX), "16 MiB".to_owned()),
        (spout().tcp(0).max_connections(0), "at least 1".to_owned()),
        (spout().tcp(0).max_spool_bytes(1), "4 KiB".to_owned()),
        (SocketSpout::syslog(file.path()).tcp(0), "cannot be used".to_owned()),
    ];
    for (spout, cause) in cases {
        let error = Job::start_with(spout, Config::new()).err().unwrap();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(&cause), "{error:?}");
    }
}
