//! A job that an earlier version stopped halfway must carry on, whatever has become of DataFusion and Arrow.
//!
//! The archive holds the job and its data, with every kind of state.

mod edited;

use std::ops::Range;

use harness::fixtures::{unpacked, written};
use harness::programs::{Folder, Run};
use serde_json::json;

use crate::job_folder::run;

fn feed(folder: &Folder, ids: Range<i64>) {
    let row = |id: i64| {
        let (k, tags) = (
            [Some("a"), Some("Ünï"), None, Some("")][(id * id % 7 % 4) as usize],
            &["x", "y"][..(id % 3) as usize],
        );
        let (price, ts) =
            (format!("{}.50", id % 4), format!("2026-03-01 00:{:02}:{:02}", id * 3 / 60, id * 3 % 60));
        format!(
            "{}\n",
            json!({"id": id, "k": k, "n": id % 5, "price": price, "ratio": (id - 20) as f64 / 7.0, "tags": tags, "ts": ts})
        )
    };
    folder.append(&format!("input/{}.jsonl", ids.start), String::from_iter(ids.map(row)));
}

fn carries_on(stopped: &Folder) {
    let whole = Folder::new();
    feed(stopped, 30..60);
    feed(&whole, 0..60);
    let job = std::fs::read_to_string(stopped.path("job.sql")).unwrap();
    let expected = run(&whole, &job, "--workers 1").ok();
    assert!(expected.lines().count() > 400, "{expected}");
    assert_eq!(run(stopped, &job, "--data-dir data --workers 3").ok(), expected);
}

#[test]
fn a_job_of_format_1_carries_on() {
    carries_on(&unpacked("tests/sql/stored/v1.tar.gz"));
}

#[test]
fn a_job_of_todays_format_carries_on() {
    carries_on(&written("v1", |folder| {
        feed(folder, 0..30);
        run(folder, include_str!("job.sql"), "--data-dir data --workers 2 --resumable").ok();
        std::fs::remove_dir_all(folder.path("input")).unwrap();
    }));
}
