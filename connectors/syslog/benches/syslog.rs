//! Lines from a socket into a counting job, beside a plain loop that appends them to a synced file.
//!
//! `cargo bench -p leister-syslog -- [LINES]`; by default 2,000,000 lines of 100 bytes, and then ten times as many.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use harness::measure::{folder_megabytes, run};
use leister::prelude::*;
use leister_syslog::SocketSpout;

const LINE_BYTES: usize = 100;
const KEYS: usize = 1000;

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--job", folder, lines] => job(folder.as_ref(), lines.parse()?),
        ["--plain", folder, lines] => plain(folder.as_ref(), lines.parse()?),
        [] => compare(2_000_000),
        [lines] => compare(lines.parse()?),
        _ => anyhow::bail!("the argument is [LINES]"),
    }
}

fn compare(lines: usize) -> anyhow::Result<()> {
    println!("| Lines | Job, lines/s | Plain loop, lines/s | Ratio | Peak memory, MB | Peak spool, MB |");
    println!("|---|---|---|---|---|---|");
    for lines in [1, 10].map(|times| lines.next_multiple_of(KEYS) * times) {
        let measure = |mode: &str| {
            let folder = tempfile::tempdir()?;
            let mut command = Command::new(std::env::current_exe()?);
            let run = run(command.arg(mode).arg(folder.path()).arg(lines.to_string()))?;
            let (seconds, disk) = run.stdout.trim().split_once(' ').context("no figures")?;
            anyhow::Ok((lines as f64 / seconds.parse::<f64>()?, run.peak_megabytes, disk.parse::<f64>()?))
        };
        let ((plain, ..), (job, memory, spool)) = (measure("--plain")?, measure("--job")?);
        println!("| {lines} | {job:.0} | {plain:.0} | {:.2} | {memory:.0} | {spool:.0} |", job / plain);
    }
    Ok(())
}

/// Half of the lines have one key.
fn send(address: SocketAddr, lines: usize) -> std::io::Result<()> {
    let line =
        |number: usize| format!("{:<1$}\n", format!("host{} said", number % 2 * number), LINE_BYTES - 1);
    let (block, mut stream) = (String::from_iter((0..KEYS).map(line)), TcpStream::connect(address)?);
    (0..lines / KEYS).try_for_each(|_| stream.write_all(block.as_bytes()))
}

/// Counts the lines by their first word, until all have committed.
fn job(folder: &Path, lines: usize) -> anyhow::Result<()> {
    let (topology, spool) = (Topology::new("hosts"), folder.join("spool"));
    let spout = SocketSpout::lines(&spool).tcp(0);
    let monitor = spout.monitor();
    let counts = topology
        .new_stream("lines", spout)
        .group_by(|line| Text::from(line.split(' ').next().unwrap_or_default()))
        .persistent_aggregate("counts", Opaque::embedded(), Count);
    let running = topology.start(Config::new().data_dir(folder.join("data")))?;
    let (address, client) = (monitor.tcp_addr().context("it does not listen")?, running.client());

    let (began, mut peak) = (Instant::now(), 0.0_f64);
    std::thread::spawn(move || send(address, lines));
    while client.metrics().spouts[0].records < lines as u64 {
        ensure!(began.elapsed() < Duration::from_secs(3600), "the lines have not come");
        // A segment may go while it is measured.
        peak = peak.max(folder_megabytes(&spool).unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = began.elapsed().as_secs_f64();
    let counted: u64 = client.scan(&counts).wait()?.value.iter().map(|(_, count)| count).sum();
    ensure!(counted == lines as u64, "it counted {counted} of {lines}");
    println!("{seconds} {peak}");
    Ok(running.shutdown()?)
}

/// It syncs as seldom as the spool does at best, and counts nothing.
fn plain(folder: &Path, lines: usize) -> anyhow::Result<()> {
    let (listener, mut file) = (TcpListener::bind("127.0.0.1:0")?, File::create(folder.join("lines"))?);
    let (address, began) = (listener.local_addr()?, Instant::now());
    std::thread::spawn(move || send(address, lines));
    let (stream, mut buffer) = (listener.accept()?.0, Vec::with_capacity(4 << 20));
    while (&stream).take(4 << 20).read_to_end(&mut buffer)? > 0 {
        file.write_all(&buffer)?;
        file.sync_data()?;
        buffer.clear();
    }
    let (seconds, bytes) = (began.elapsed().as_secs_f64(), file.metadata()?.len());
    ensure!(bytes == (lines * LINE_BYTES) as u64, "it wrote {bytes} bytes");
    println!("{seconds} {}", bytes as f64 / 1e6);
    Ok(())
}
