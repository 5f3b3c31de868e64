//! Runs several word counts in turn, checks that they agree, and prints their medians.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use harness::corpus::Corpus;
use harness::measure::{Run, folder_megabytes, median, median_run, run};

const ROUNDS: usize = 5;
const TOP: usize = 10;

/// What a word count is run on.
pub struct Task<'a> {
    pub input: &'a Path,
    /// An empty folder.
    pub scratch: &'a Path,
    /// How many of the most frequent words to print.
    pub top: usize,
}

type Count = Box<dyn Fn(&Task<'_>) -> anyhow::Result<Run>>;

pub struct Contender {
    pub name: String,
    pub count: Count,
    /// It sits out the later rounds if this is less than `ROUNDS`.
    pub rounds: usize,
}

pub struct Standing {
    pub run: Run,
    pub disk_megabytes: f64,
}

pub fn this_program() -> anyhow::Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}

pub fn folder_of(corpus: &Corpus) -> anyhow::Result<PathBuf> {
    Ok(run(this_program()?.args(["--corpus", corpus.name]))?.stdout.into())
}

/// `leister wordcount`, with durable opaque state.
pub fn wordcount(input: &Path, data_dir: &Path, workers: usize) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_leister"));
    command.arg("wordcount").arg(input).arg("--data-dir").arg(data_dir);
    command.args(["--workers", &workers.to_string()]);
    command
}

pub fn leister(task: &Task<'_>, workers: usize) -> Command {
    let mut command = wordcount(task.input, task.scratch, workers);
    command.args(["--top", &task.top.to_string()]);
    command
}

/// Cargo, without the variables that describe this package. Some build scripts watch them, and would run again.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

impl Contender {
    pub fn new(name: &str, count: impl Fn(&Task<'_>) -> anyhow::Result<Run> + 'static) -> Self {
        Self { name: name.to_owned(), count: Box::new(count), rounds: ROUNDS }
    }

    pub fn plain_loop() -> Self {
        Self::new("plain loop", |task| {
            run(this_program()?.arg("--plain-loop").arg(task.input).arg(task.top.to_string()))
        })
    }

    pub fn leister(name: &str, workers: usize) -> Self {
        Self::new(name, move |task| run(&mut leister(task, workers)))
    }

    pub fn leister_compacted() -> Self {
        Self::new("Leister, then compacted", |task| {
            let counted = run(&mut leister(task, 2))?;
            let compacted = run(this_program()?.arg("--compact").arg(task.scratch))?;
            let seconds = counted.seconds + compacted.seconds;
            let cpu_seconds = counted.cpu_seconds + compacted.cpu_seconds;
            Ok(Run {
                seconds,
                cpu_seconds,
                peak_megabytes: counted.peak_megabytes.max(compacted.peak_megabytes),
                ..counted
            })
        })
    }

    /// It is a program of its own, since it must not have this one's allocator.
    pub fn readme_pipeline() -> anyhow::Result<Self> {
        let mut build = cargo();
        build.args([
            "build",
            "--quiet",
            "--release",
            "--all-features",
            "--bench",
            "readme_pipeline",
            "--message-format",
            "json",
        ]);
        let built = build.stderr(Stdio::inherit()).output()?;
        let program = serde_json::Deserializer::from_slice(&built.stdout)
            .into_iter::<serde_json::Value>()
            .flatten()
            .filter(|message| message["target"]["name"] == "readme_pipeline")
            .find_map(|message| message["executable"].as_str().map(PathBuf::from))
            .context("the README's pipeline did not build")?;
        Ok(Self::new("the README's pipeline", move |task| {
            run(Command::new(&program).arg(task.input).arg(task.scratch).arg(task.top.to_string()))
        }))
    }

    fn once(&self, input: &Path, top: usize) -> anyhow::Result<Standing> {
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let run = (self.count)(&Task { input, scratch: scratch.path(), top })?;
        Ok(Standing { run, disk_megabytes: folder_megabytes(scratch.path())? })
    }
}

/// Each contender's runs, taken in turn. Their results must be those of the first contender.
pub fn alternate(corpus: &Corpus, contenders: &[Contender]) -> anyhow::Result<Vec<Vec<Standing>>> {
    let input = folder_of(corpus)?;
    let mut expected = None;
    let mut results: Vec<Vec<Standing>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..ROUNDS {
        for (contender, runs) in contenders.iter().zip(&mut results) {
            if round < contender.rounds {
                let standing = contender.once(&input, TOP)?;
                let counts = standing.run.digest;
                ensure!(*expected.get_or_insert(counts) == counts, "{} has other counts", contender.name);
                runs.push(standing);
            }
        }
    }
    Ok(results)
}

pub fn median_standing(rounds: &[Standing]) -> Standing {
    Standing {
        run: median_run(&rounds.iter().map(|round| round.run.clone()).collect::<Vec<_>>()),
        disk_megabytes: median(rounds.iter().map(|round| round.disk_megabytes).collect()),
    }
}

/// The others are compared with the first contender, in results and in speed.
pub fn hold(corpus: &Corpus, contenders: &[Contender]) -> anyhow::Result<Vec<Standing>> {
    let standings: Vec<Standing> =
        alternate(corpus, contenders)?.iter().map(|rounds| median_standing(rounds)).collect();
    println!("\n{:28} Mwords/s   ratio  seconds   CPU s  peak MB  disk MB", corpus.name);
    for (contender, Standing { run, disk_megabytes }) in contenders.iter().zip(&standings) {
        let speed = corpus.words() as f64 / run.seconds / 1e6;
        let ratio = standings[0].run.seconds / run.seconds;
        println!(
            "{:28} {speed:8.2} {ratio:7.2} {:8.2} {:7.2} {:8.0} {disk_megabytes:8.1}",
            contender.name, run.seconds, run.cpu_seconds, run.peak_megabytes
        );
    }
    Ok(standings)
}

/// Compares every count, not only the first ten.
pub fn verify(corpus: &Corpus, contenders: &[Contender]) -> anyhow::Result<()> {
    let input = folder_of(corpus)?;
    let mut expected = None;
    for contender in contenders {
        let counts = contender.once(&input, corpus.vocabulary)?.run.digest;
        ensure!(*expected.get_or_insert(counts) == counts, "{} has other counts", contender.name);
    }
    println!("every count agrees");
    Ok(())
}
