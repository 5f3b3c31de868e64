//! The time from the death of one of three processes to the next commit of the other two.
//!
//! `cargo bench --bench failover [-- KEYS [ROUNDS]]`

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use harness::measure::median;
use harness::{eventually, free_address};
use leister::metrics::Status;
use leister::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PROCESSES: usize = 3;

/// A name for the table, the process in the order of joining, and the signal. A frozen process stands for a lost
/// machine, since neither closes its connections.
const DEATHS: [(&str, usize, &str); 4] = [
    ("A process is killed", 1, "KILL"),
    ("The coordinator is killed", 0, "KILL"),
    ("A process freezes", 1, "STOP"),
    ("The coordinator freezes", 0, "STOP"),
];

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [folder, name, address] = &args[..] {
        return live(Path::new(folder), name, address);
    }
    let keys = args.first().map_or(Ok(1_000_000), |keys| keys.parse())?;
    let rounds = args.get(1).map_or(Ok(3), |rounds| rounds.parse())?;
    println!("| With {keys} keys | Seconds to the next commit |\n|---|---|");
    for (name, victim, signal) in DEATHS {
        let seconds = (0..rounds).map(|_| round(keys, victim, signal)).collect::<anyhow::Result<_>>()?;
        println!("| {name} | {:.1} |", median(seconds));
    }
    Ok(())
}

fn round(keys: u64, victim: usize, signal: &str) -> anyhow::Result<f64> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut members = Vec::new();
    for count in 1..=PROCESSES {
        members.push(Member::start(folder.path(), count)?);
        for member in &mut members {
            member.ask(&format!("await {count}"))?;
        }
    }
    let survivor = PROCESSES - 1;
    members[survivor].ask(&format!("push {keys}"))?;

    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" "$1""#, signal, &members[victim].child.id().to_string()]);
    let began = Instant::now();
    ensure!(kill.status()?.success(), "the signal was not sent");
    members[survivor].ask("push 1")?;
    let seconds = began.elapsed().as_secs_f64();

    let found = members[survivor].ask("total")?;
    ensure!(found == format!("{keys} {}", keys + 1), "the keys and their total are {found}");
    Ok(seconds)
}

struct Member {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Member {
    fn start(folder: &Path, number: usize) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(folder).args([format!("disk-{number}"), free_address()]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { answers: BufReader::new(child.stdout.take().context("no pipe")?), child })
    }

    fn ask(&mut self, order: &str) -> anyhow::Result<String> {
        writeln!(self.child.stdin.as_ref().context("no pipe")?, "{order}")?;
        let mut answer = String::new();
        ensure!(self.answers.read_line(&mut answer)? > 0, "a process has ended at `{order}`");
        Ok(answer.trim().to_owned())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// One process. It carries out each line of its input, and then prints a line.
fn live(folder: &Path, disk: &str, address: &str) -> anyhow::Result<()> {
    let topology = Topology::new("bench");
    let (spout, pusher) = PushSpout::<(u64, u64)>::bounded(64);
    let keys = topology.new_stream("ranges", spout).flat_map(|(start, end)| start..end);
    let counts =
        keys.group_by(|key| format!("key-{key}")).persistent_aggregate("counts", Opaque::with_log(), Count);
    let config = Config::new()
        .workers(1)
        .data_dir(folder.join(disk))
        .checkpoints(folder.join("kept").to_string_lossy());
    let running = topology.start(config.join(address).cluster_secret("only on loopback"))?;
    let client = running.client();
    for line in std::io::stdin().lines() {
        match line?.split_once(' ') {
            Some(("await", count)) => {
                let count: usize = count.parse()?;
                eventually("all have joined", || {
                    client.metrics().members.len() == count && client.status() == Status::Running
                });
            }
            Some(("push", keys)) => {
                let keys: u64 = keys.parse()?;
                for start in (0..keys).step_by(50_000) {
                    pusher.send((start, keys.min(start + 50_000))).wait()?;
                }
            }
            _ => {
                let rows = client.scan(&counts).wait()?.value;
                print!("{} {}", rows.len(), rows.iter().map(|(_, count)| count).sum::<u64>());
            }
        }
        println!();
    }
    Ok(())
}
