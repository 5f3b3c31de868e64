//! Runs the peer in `benches/peers/flink-sql`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use harness::measure::run;

pub struct Flink {
    classpath: std::ffi::OsString,
}

impl Flink {
    pub fn build(root: &Path) -> anyhow::Result<Self> {
        let mut maven = Command::new("mvn");
        maven
            .args(["--batch-mode", "--quiet", "--file", "benches/peers/flink-sql/pom.xml", "compile"])
            .current_dir(root);
        ensure!(maven.status().context("is Maven installed?")?.success(), "{maven:?} failed");
        let built = root.join("target/peers/flink-sql");
        let jars = std::fs::read_to_string(built.join("classpath"))?;
        Ok(Self {
            classpath: std::env::join_paths(std::env::split_paths(&jars).chain([built.join("classes")]))?,
        })
    }

    /// Runs the jobs in turn in one JVM, and gives its peak in megabytes. For each `JOB.sql` it writes `JOB.sql.out`: the
    /// seconds that an `INSERT` took by Flink's own account, or the rows of a `SELECT`.
    pub fn run(&self, backend: &str, scratch: &Path, jobs: &[PathBuf]) -> anyhow::Result<f64> {
        let mut java = Command::new("java");
        java.env("CLASSPATH", &self.classpath).args(["-XX:+UseParallelGC", "-Xmx6g", "-Duser.timezone=UTC"]);
        java.arg(format!("-Djava.io.tmpdir={}", scratch.display())).args(["leister.peers.Jobs", backend]);
        Ok(run(java.arg(scratch).args(jobs))?.peak_megabytes)
    }
}

pub fn result_of(job: &Path) -> anyhow::Result<String> {
    Ok(std::fs::read_to_string(job.with_added_extension("out"))?)
}
