//! A three-word query over HTTP, against a durable word count on two workers.
//!
//! - `cargo bench --bench queries`: latency when idle and during ingest, and the request rate.
//! - `cargo bench --bench queries -- soak SECONDS`: ingest, queries and 1,000 idle connections, with memory
//!   over time and a check of every count. It needs `ulimit -n 4096`.
//!
//! The clients are threads of this process, and share the cores with the server.

#[path = "../tests/server/job.rs"]
mod job;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use leister::server::ServerConfig;
use leister::{Config, Running, Start};

use self::job::{Cycle, word_count};
use harness::eventually;
use harness::http::Client;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUERY: &str = "/drpc/words/w1%20w20%20w300";
const LINES: u64 = 100_000;
const WORDS_PER_LINE: usize = 10;
const VOCABULARY: f64 = 100_000.0;
const RATE_CLIENTS: usize = 16;
const IDLE_CONNECTIONS: usize = 1000;

fn main() -> Result<()> {
    let mut args: Vec<_> = std::env::args().skip(1).collect();
    // Only `cargo bench` passes this. `cargo test --benches` gets a brief run.
    let timed = args.extract_if(.., |arg| arg == "--bench").count() > 0;
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => measure(Duration::from_millis(if timed { 10_000 } else { 500 })),
        ["soak", seconds] => soak(Duration::from_secs(seconds.parse().context("SECONDS")?)),
        _ => bail!("usage: cargo bench --bench queries [-- soak SECONDS]"),
    }
}

fn measure(phase: Duration) -> Result<()> {
    let job = Job::start()?;
    report("idle", latencies(job.addr, QUERY, phase, Duration::ZERO));

    let mut rates: Vec<_> = (0..5)
        .map(|_| (request_rate(job.addr, QUERY, phase / 5), request_rate(job.addr, "/healthz", phase / 5)))
        .collect();
    rates.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (queries, health) = rates[rates.len() / 2];
    println!(
        "{RATE_CLIENTS} clients: {queries:.0} queries/s, {health:.0} /healthz/s, ratio {:.2} (median of 5)",
        queries / health
    );

    job.input.flow_until(u64::MAX);
    eventually("ingest is under way", || job.committed_lines() > LINES);
    let before = job.committed_lines();
    let began = Instant::now();
    // Without a pause, most queries would fall in the moments when the workers happen to be free.
    report("during ingest", latencies(job.addr, QUERY, phase, Duration::from_millis(1)));
    let words = (job.committed_lines() - before) as f64 * WORDS_PER_LINE as f64;
    println!("ingest meanwhile: {:.1} M words/s", words / began.elapsed().as_secs_f64() / 1e6);
    job.verify()
}

fn soak(duration: Duration) -> Result<()> {
    const REPORTS: u32 = 20;
    let job = Job::start()?;
    let mut idle: Vec<_> = (0..IDLE_CONNECTIONS).map(|_| Client::new(job.addr)).collect();
    job.input.flow_until(u64::MAX);
    let began = Instant::now();
    let mut memory = Vec::new();
    for _ in 0..REPORTS {
        let times = latencies(job.addr, QUERY, duration / REPORTS, Duration::from_millis(1));
        let resident = resident_megabytes()?;
        let elapsed = began.elapsed().as_secs();
        let lines = job.committed_lines();
        report(&format!("{elapsed:4} s, {resident:5.1} MB, {lines:11} lines"), times);
        memory.push(resident);
    }
    let peaks: Vec<_> =
        memory.chunks(memory.len() / 4).map(|part| part.iter().fold(0.0, |a, &b| b.max(a))).collect();
    println!("most memory by quarter: {peaks:.1?} MB; last over second: {:.2}", peaks[3] / peaks[1]);
    ensure!(idle.iter_mut().all(|client| client.get(QUERY).status == 200), "an idle connection failed");
    println!("all {IDLE_CONNECTIONS} idle connections still answer");
    job.verify()
}

struct Job {
    running: Running,
    addr: SocketAddr,
    input: Cycle,
    _data: tempfile::TempDir,
}

impl Job {
    /// Returns once every line has been counted once.
    fn start() -> Result<Self> {
        let input = Cycle::new(corpus());
        let data = tempfile::tempdir()?;
        let server = ServerConfig::new().http("127.0.0.1:0").idle_timeout(Duration::MAX);
        let running =
            word_count(&input).start(Config::new().data_dir(data.path()).workers(2).server(server))?;
        let job = Self { addr: running.http_addr().context("no HTTP port")?, running, input, _data: data };
        job.input.flow_until(LINES);
        eventually("the corpus is counted", || job.committed_lines() == LINES);
        Ok(job)
    }

    fn committed_lines(&self) -> u64 {
        self.running.client().metrics().spouts.iter().map(|spout| spout.records).sum()
    }

    /// Stops the input, and compares every word's count with one worked out from the number of lines.
    fn verify(self) -> Result<()> {
        let lines = self.input.flow_until(0);
        eventually("the last batch commits", || self.committed_lines() == lines);
        let corpus = corpus();
        let mut expected = HashMap::<&str, u64>::new();
        for (line, index) in corpus.iter().zip(0..) {
            let times = lines / LINES + u64::from(index < lines % LINES);
            line.split(' ').for_each(|word| *expected.entry(word).or_default() += times);
        }
        let mut client = Client::new(self.addr);
        for words in expected.keys().copied().collect::<Vec<_>>().chunks(1000) {
            let reply = client.post("/drpc/counts", words.join(" "));
            let counts: HashMap<_, _> =
                serde_json::from_str::<Vec<(&str, u64)>>(reply.ok())?.into_iter().collect();
            for word in words {
                let got = counts.get(word);
                let expected = expected.get(word);
                ensure!(got == expected, "{word} has the count {got:?}, and not {expected:?}");
            }
        }
        println!("all {} counts are exact after {lines} lines", expected.len());
        Ok(())
    }
}

/// Words whose frequency falls with their rank, as in real text.
fn corpus() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(3774);
    let mut line =
        || [(); WORDS_PER_LINE].map(|()| format!("w{}", VOCABULARY.powf(random.f64()) as u32)).join(" ");
    (0..LINES).map(|_| line()).collect()
}

/// Asks over one connection, one request at a time.
fn latencies(addr: SocketAddr, path: &str, duration: Duration, pause: Duration) -> Vec<Duration> {
    let mut client = Client::new(addr);
    let mut times = Vec::new();
    let end = Instant::now() + duration;
    loop {
        let began = Instant::now();
        client.get(path).ok();
        times.push(began.elapsed());
        if began >= end {
            return times;
        }
        std::thread::sleep(pause);
    }
}

fn request_rate(addr: SocketAddr, path: &str, duration: Duration) -> f64 {
    let began = Instant::now();
    let requests: usize = std::thread::scope(|scope| {
        let clients =
            [(); RATE_CLIENTS].map(|()| scope.spawn(|| latencies(addr, path, duration, Duration::ZERO)));
        clients.into_iter().map(|client| client.join().expect("a request failed").len()).sum()
    });
    requests as f64 / began.elapsed().as_secs_f64()
}

fn report(label: &str, mut times: Vec<Duration>) {
    times.sort();
    let [p50, p99, most] =
        [50, 99, 100].map(|rank| times[(times.len() - 1) * rank / 100].as_secs_f64() * 1e3);
    println!("{label}: p50 {p50:.3} ms, p99 {p99:.3} ms, max {most:.3} ms ({} queries)", times.len());
}

fn resident_megabytes() -> Result<f64> {
    let status =
        std::fs::read_to_string("/proc/self/status").context("the soak reads its memory from /proc")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kibibytes.context("/proc gives no VmRSS")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}
