use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use crate::contest::{Contender, Task, folder_of, hold, leister, verify, wordcount};
use harness::corpus::{HOT, WIDE, ZIPF, ZIPF_TIMES_TEN};
use harness::measure::{self, median};

pub fn run(section: &str) -> anyhow::Result<()> {
    let (corpus, third) = match section {
        "zipf" => (ZIPF, Contender::readme_pipeline()?),
        "wide" => (WIDE, Contender::leister_compacted()),
        "scaling" => return scaling(),
        "start" => return start(),
        "peers" => return crate::peers::compare(),
        _ => bail!("there is no section `{section}`; see the top of benches/wordcount/main.rs"),
    };
    let contenders = [Contender::plain_loop(), Contender::leister("Leister", 2), third];
    hold(&corpus, &contenders)?;
    verify(&corpus, &contenders)
}

fn scaling() -> anyhow::Result<()> {
    let by_workers =
        || [1, 2, 16].map(|workers| Contender::leister(&format!("Leister, {workers} worker(s)"), workers));
    let once = &hold(&ZIPF, &by_workers())?[1];
    hold(&HOT, &by_workers())?;
    let tenfold = &hold(&ZIPF_TIMES_TEN, &[Contender::plain_loop(), Contender::leister("Leister", 2)])?[1];
    println!(
        "ten times the input takes {:.1} times the time, {:.2} times the memory and {:.2} times the disk",
        tenfold.run.seconds / once.run.seconds,
        tenfold.run.peak_megabytes / once.run.peak_megabytes,
        tenfold.disk_megabytes / once.disk_megabytes
    );
    Ok(())
}

/// From the start of the process to its first answer.
fn start() -> anyhow::Result<()> {
    let scratch = || tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"));
    let nothing = scratch()?;
    let wide = folder_of(&WIDE)?;
    let filled = scratch()?;
    let task = Task { input: &wide, scratch: filled.path(), top: 1 };
    measure::run(&mut leister(&task, 2))?;

    let mut seconds = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..5 {
        seconds[0].push(first_answer(nothing.path(), scratch()?.path())?);
        seconds[1].push(first_answer(&wide, filled.path())?);
        seconds[2].push((Contender::plain_loop().count)(&task)?.seconds);
    }
    let [empty, full, counting] = seconds.map(median);
    println!("\nfirst answer on an empty store: {:.0} ms", 1e3 * empty);
    println!(
        "first answer on wide's state: {:.0} ms, {:.2} of the plain loop's time to count it",
        1e3 * full,
        full / counting
    );
    Ok(())
}

fn first_answer(input: &Path, data_dir: &Path) -> anyhow::Result<f64> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = wordcount(input, data_dir, 2);
    command.args(["--serve", "--thrift", "off", "--http", &address.to_string()]).stderr(Stdio::null());
    let began = Instant::now();
    let mut server = command.spawn()?;
    while !answers(address).unwrap_or(false) && began.elapsed() < Duration::from_secs(60) {
        ensure!(server.try_wait()?.is_none(), "{command:?} ended without answering");
        std::thread::sleep(Duration::from_micros(500));
    }
    let seconds = began.elapsed().as_secs_f64();
    server.kill()?;
    server.wait()?;
    ensure!(seconds < 60.0, "the server did not answer");
    Ok(seconds)
}

fn answers(address: SocketAddr) -> std::io::Result<bool> {
    let mut socket = TcpStream::connect(address)?;
    let mut status = String::new();
    socket.write_all(b"GET /drpc/words/cat HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    BufReader::new(socket).read_line(&mut status)?;
    Ok(status.contains("200"))
}
