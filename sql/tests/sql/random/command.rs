//! The same queries through the command, which prints the rows that a view has stored.

use std::process::Command;

use anyhow::ensure;
use fastrand::Rng;
use leister::Change;

use super::input::{self, COLUMNS, LATENESS, Record, Shape};
use super::oracle::{Answer, Oracle};

/// The command cuts its own batches, so the files have no late rows. `c` has only the rows that come.
pub fn check(
    oracle: &Oracle,
    (job, sql): &(String, String),
    shape: Shape,
    seed: u64,
) -> anyhow::Result<usize> {
    let (rng, mut tables) = (&mut Rng::with_seed(seed), [const { Vec::<Record>::new() }; 3]);
    for batch in input::batches(rng, shape) {
        tables
            .iter_mut()
            .zip(batch.appended)
            .for_each(|(table, rows)| table.extend(rows.into_iter().filter(|row| !row.late)));
        tables[2].extend(
            batch
                .changes
                .into_iter()
                .filter_map(|it| if let Change::Insert(row) = it { Some(row) } else { None }),
        );
    }
    let (folder, mut text) = (tempfile::tempdir()?, String::new());
    for (name, rows) in ["a", "b", "c"].into_iter().zip(&tables) {
        let lines = rows.iter().map(|row| serde_json::to_string(row).unwrap() + "\n");
        std::fs::write(folder.path().join(format!("{name}.jsonl")), String::from_iter(lines))?;
        let watermark = format!(", WATERMARK FOR t AS t - INTERVAL '{LATENESS}' MILLISECOND");
        let options = format!("'connector' = 'filesystem', 'path' = '{name}.jsonl', 'format' = 'json'");
        text += &format!(
            "CREATE TABLE {name} ({COLUMNS}{}) WITH ({options});\n",
            if name == "c" { "" } else { &watermark }
        );
    }
    std::fs::write(folder.path().join("job.sql"), format!("{text}{job}\nSELECT * FROM result;"))?;
    let output = Command::new(env!("CARGO_BIN_EXE_leister-sql"))
        .args([
            "run",
            "job.sql",
            "--format",
            "json",
            "--batch-lines",
            "7",
            "--workers",
            &rng.u8(1..=3).to_string(),
        ])
        .current_dir(folder.path())
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut rows: Vec<Answer> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?;
    rows.sort();
    let expected = oracle.run(&oracle.plan(sql)?, &tables, i64::MAX)?;
    ensure!(rows == expected, "the view has {rows:?}, and not {expected:?}");
    Ok(rows.len())
}
