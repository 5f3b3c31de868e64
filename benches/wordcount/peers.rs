//! Leister and the plain loop beside Flink and Renoir, whose programs are in `benches/peers`.

use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::chart::{self, Bar, Panel};
use crate::contest::{Contender, Task, alternate, cargo, median_standing, verify};
use harness::corpus::{Corpus, WIDE, ZIPF};
use harness::measure::{Run, run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FLINK_ROUNDS: usize = 3;
/// Later jobs find the JVM warm, as a long-running one would.
const JOBS_IN_A_WARM_JVM: usize = 4;
const JVM_OPTIONS: [&str; 6] = [
    "-XX:+UseParallelGC",
    "-Xms3g",
    "-Xmx3g",
    "-Xmn2g",
    "-XX:MetaspaceSize=256m",
    "-XX:+UseTransparentHugePages",
];

/// Flink's own account of a job, which leaves out starting the JVM and the cluster.
#[derive(Deserialize)]
struct FlinkJob {
    seconds: f64,
    cpu_seconds: f64,
    checkpoints: usize,
}

/// The fastest job of each Flink process, with the peak megabytes of that process.
type FlinkJobs = Rc<RefCell<Vec<(FlinkJob, f64)>>>;

struct Row {
    name: &'static str,
    /// What survives a crash.
    durability: &'static str,
    run: Run,
}

pub fn compare() -> anyhow::Result<()> {
    build()?;
    let panels = [contest(&ZIPF, "frequent words")?, contest(&WIDE, "many different words")?];
    let path = Path::new(ROOT).join("docs/speed.svg");
    std::fs::write(&path, chart::svg("Word count on two threads, in millions of words a second", &panels))?;
    println!("\ndrew {}", path.display());
    Ok(())
}

fn build() -> anyhow::Result<()> {
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "--quiet", "--file", "benches/peers/flink/pom.xml", "compile"]);
    let mut cargo = cargo();
    cargo.args(["build", "--release", "--locked", "--manifest-path", "benches/peers/renoir/Cargo.toml"]);
    cargo.args(["--target-dir", "target/peers/renoir"]);
    for mut command in [maven, cargo] {
        let status = command.current_dir(ROOT).status();
        let status = status.with_context(|| format!("is {:?} installed?", command.get_program()))?;
        ensure!(status.success(), "{command:?} failed");
    }
    Ok(())
}

fn contest(corpus: &Corpus, description: &str) -> anyhow::Result<Panel> {
    let jobs = FlinkJobs::default();
    let contenders = [
        Contender::plain_loop(),
        Contender::leister("Leister", 2),
        renoir(),
        Contender { rounds: FLINK_ROUNDS, ..flink(1, &jobs) },
        Contender { rounds: 1, ..flink(JOBS_IN_A_WARM_JVM, &jobs) },
    ];
    let results = alternate(corpus, &contenders)?;
    let median = |contender: usize| median_standing(&results[contender]).run;
    let fastest = jobs.take().into_iter().min_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds));
    let (job, peak_megabytes) = fastest.context("Flink ran no job")?;
    let best_job = Run { seconds: job.seconds, cpu_seconds: job.cpu_seconds, peak_megabytes, ..median(3) };

    let rows = [
        Row { name: "Leister", durability: "exactly-once", run: median(1) },
        Row { name: "plain loop", durability: "stores nothing", run: median(0) },
        Row { name: "Renoir", durability: "stores nothing", run: median(2) },
        Row { name: "Flink, best job time", durability: "exactly-once", run: best_job },
        Row { name: "Flink, whole process", durability: "exactly-once", run: median(3) },
    ];
    print_table(corpus, &rows);
    println!("Flink's best job completed {} checkpoint(s)", job.checkpoints);
    // The warm JVM runs the same job as the cold one.
    verify(corpus, &contenders[..4])?;

    let bar = |(index, row): (usize, &Row)| Bar {
        label: row.name,
        note: row.durability,
        value: speed(corpus, &row.run),
        highlighted: index == 0,
    };
    let title = format!("{}: {description}", corpus.name);
    Ok(Panel { title, bars: rows.iter().enumerate().map(bar).collect() })
}

fn speed(corpus: &Corpus, run: &Run) -> f64 {
    corpus.words() as f64 / run.seconds / 1e6
}

/// The first row is Leister's.
fn print_table(corpus: &Corpus, rows: &[Row]) {
    println!("\n{:22} Mwords/s  seconds   CPU s  peak MB  Leister's speed / this", corpus.name);
    for Row { name, run, .. } in rows {
        let speed = speed(corpus, run);
        let ratio = run.seconds / rows[0].run.seconds;
        println!(
            "{name:22} {speed:8.2} {:8.2} {:7.2} {:8.0} {ratio:23.2}",
            run.seconds, run.cpu_seconds, run.peak_megabytes
        );
    }
}

fn renoir() -> Contender {
    let program = Path::new(ROOT).join("target/peers/renoir/release/renoir-wordcount");
    Contender::new("Renoir", move |task| {
        run(Command::new(&program).arg(task.input).arg(task.top.to_string()))
    })
}

fn flink(jobs_per_process: usize, jobs: &FlinkJobs) -> Contender {
    let jobs = Rc::clone(jobs);
    Contender::new("Flink", move |task| {
        let process = run(&mut java(task, jobs_per_process)?)?;
        let job: FlinkJob = serde_json::from_slice(&std::fs::read(task.scratch.join("job.json"))?)?;
        ensure!(job.checkpoints > 0, "Flink completed no checkpoint");
        jobs.borrow_mut().push((job, process.peak_megabytes));
        Ok(process)
    })
}

fn java(task: &Task<'_>, jobs: usize) -> anyhow::Result<Command> {
    let built = Path::new(ROOT).join("target/peers/flink");
    let jars = std::fs::read_to_string(built.join("classpath"))?;
    let classpath = std::env::join_paths(std::env::split_paths(&jars).chain([built.join("classes")]))?;
    let mut java = Command::new("java");
    java.env("CLASSPATH", classpath).args(JVM_OPTIONS);
    // The JVM's warnings would otherwise be mixed into the counts.
    java.args(["-Xlog:disable", "-Xlog:all=warning:stderr"]);
    java.arg(format!("-Djava.io.tmpdir={}", task.scratch.display())).arg("leister.peers.WordCount");
    java.arg(task.input).arg(task.scratch).args([task.top.to_string(), jobs.to_string()]);
    Ok(java)
}
