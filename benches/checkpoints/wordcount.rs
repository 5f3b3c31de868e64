//! The command's word count, with and without checkpoints.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use harness::corpus::{Corpus, WIDE, ZIPF, ZIPF_TIMES_TEN};
use harness::free_address;
use harness::measure::{self, Run, median};
use harness::s3::{MockS3, use_endpoint};

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Nowhere,
    Folder,
    S3(&'a MockS3),
}

/// Runs a cluster from empty stores, and gives what each process took.
pub fn count(input: &Path, place: Place<'_>, processes: usize, flags: &[&str]) -> anyhow::Result<Vec<Run>> {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let addresses = Vec::from_iter((0..processes).map(|_| free_address())).join(",");
    if let Place::S3(s3) = place {
        s3.bucket.lock().expect("no panic").objects.clear();
        s3.requests();
    }
    let member = |index: usize| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leister"));
        command.current_dir(&dir).arg("wordcount").arg(input).args([
            "--top",
            "100",
            "--data-dir",
            &format!("data{index}"),
        ]);
        match place {
            Place::Nowhere => &mut command,
            Place::Folder => command.args(["--checkpoints", "kept"]),
            Place::S3(s3) => use_endpoint(&mut command, s3.address).args(["--checkpoints", "s3://bucket"]),
        };
        if processes > 1 {
            command.args(["--cluster", &addresses, "--process", &index.to_string()]);
        }
        measure::run(command.args(flags).env("LEISTER_CLUSTER_SECRET", "only on loopback"))
    };
    std::thread::scope(|scope| {
        let members = Vec::from_iter((0..processes).map(|index| scope.spawn(move || member(index))));
        members.into_iter().map(|member| member.join().expect("no panic")).collect()
    })
}

pub fn speed(shrink: usize) -> anyhow::Result<()> {
    let [near, far] = [MockS3::start(), MockS3::start()];
    far.bucket.lock().expect("no panic").delay = Duration::from_millis(50);
    // Each with its number of processes, and the row that it is compared with.
    let rows = [
        ("No checkpoints", Place::Nowhere, 1, 0),
        ("In a folder", Place::Folder, 1, 0),
        ("In a folder, two processes", Place::Folder, 2, 1),
        ("In S3 on loopback", Place::S3(&near), 1, 0),
        ("In S3 50 ms away", Place::S3(&far), 1, 3),
        ("In S3 50 ms away, two processes", Place::S3(&far), 2, 4),
    ];
    let mut columns = Vec::new();
    for corpus in [ZIPF, WIDE, ZIPF_TIMES_TEN] {
        let corpus = Corpus { lines: corpus.lines / shrink, ..corpus };
        let input = corpus.folder(env!("CARGO_TARGET_TMPDIR"))?;
        let mut seconds = rows.map(|_| Vec::new());
        let mut digest = None;
        for _ in 0..if shrink > 1 { 1 } else { 3 } {
            for (&(name, place, processes, _), seconds) in rows.iter().zip(&mut seconds) {
                let runs = count(&input, place, processes, &["--workers", &(2 / processes).to_string()])?;
                ensure!(*digest.get_or_insert(runs[0].digest) == runs[0].digest, "{name}: the counts differ");
                seconds.push(runs[0].seconds);
            }
        }
        columns.push(seconds.map(|seconds| corpus.words() as f64 / median(seconds) / 1e6));
    }
    println!("| Checkpoints | Against | `zipf` | `wide` | `zipf-x10` |\n|---|---|---|---|---|");
    for (row, (name, _, _, base)) in rows.into_iter().enumerate() {
        let cells =
            columns.iter().map(|speeds| format!("{:.1} ({:.2})", speeds[row], speeds[row] / speeds[base]));
        println!("| {name} | {} | {} |", rows[base].0, Vec::from_iter(cells).join(" | "));
    }
    Ok(())
}
