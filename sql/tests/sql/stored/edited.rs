//! A job with sinks and a lookup join, which has been run, edited and run again.

use std::fs;

use harness::fixtures::{unpacked, written};
use harness::programs::{Folder, Run};

use crate::job_folder::run;

const FLAGS: &str = "--data-dir data --workers 2 --resumable";

const EDITS: &str = "ALTER VIEW kept VERSION 1 FROM NOW ON;
ALTER VIEW rebuilt VERSION 3 REBUILD;
CREATE MATERIALIZED VIEW added AS SELECT COUNT(*) AS n FROM sales;
SELECT kept.item, total, dear, n FROM kept JOIN rebuilt ON kept.item = rebuilt.item, added;
";

/// In each round, `a` is sold for the round's number and for ten times that.
fn sell(folder: &Folder, round: u32) {
    let sale = |cents| format!("{{\"item\":\"a\",\"cents\":{cents}}}\n");
    folder.append(&format!("sales/{round}.jsonl"), sale(round) + &sale(10 * round));
}

fn edit(folder: &Folder) {
    let job = include_str!("edited.sql");
    folder.append("names/1.jsonl", "{\"item\":\"a\",\"name\":\"apple\"}\n");
    sell(folder, 1);
    run(folder, job, FLAGS).ok();
    sell(folder, 2);
    run(folder, &(job.replace("cents > 0", "cents > 5") + EDITS), FLAGS).ok();
    // What is not stored cannot be worked out again.
    for input in ["names/1.jsonl", "sales/1.jsonl", "sales/2.jsonl"] {
        fs::remove_file(folder.path(input)).unwrap();
    }
}

/// The sorted lines of the files that show.
fn rows(folder: &Folder, path: &str) -> Vec<String> {
    let files = fs::read_dir(folder.path(path)).unwrap().map(|entry| entry.unwrap().path());
    let text = String::from_iter(files.filter(|it| it.is_file()).map(|it| fs::read_to_string(it).unwrap()));
    let mut rows = Vec::from_iter(text.lines().map(str::to_owned));
    rows.sort();
    rows
}

fn carries_on(folder: &Folder) {
    sell(folder, 3);
    let job = fs::read_to_string(folder.path("job.sql")).unwrap();
    run(folder, &job.replace("cents > 5", "cents > 6"), FLAGS).refused("VERSION 2 FROM NOW ON");
    assert_eq!(run(folder, &job, "--data-dir data --workers 3").ok(), "item,total,dear,n\na,61,60,6\n");
    assert_eq!(
        rows(folder, "named/name=apple"),
        [10, 1, 20, 2, 30, 3].map(|it| format!("{{\"cents\":{it}}}"))
    );
    let changes = [("insert", 2), ("insert", 4), ("insert", 6), ("retract", 2), ("retract", 4)];
    assert_eq!(
        rows(folder, "counts"),
        changes.map(|(op, n)| format!(r#"{{"_op":"{op}","item":"a","n":{n}}}"#))
    );
}

#[test]
fn a_job_of_format_1_carries_on() {
    carries_on(&unpacked("tests/sql/stored/v1-edited.tar.gz"));
}

#[test]
fn a_job_of_todays_format_carries_on() {
    carries_on(&written("v1-edited", edit));
}
