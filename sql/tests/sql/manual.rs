//! The README's job and the tutorial's steps do what they say.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use harness::programs::{Folder, Run, eventually};

use crate::job_folder::run;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const TUTORIAL: &str = "sql/docs/sql-tutorial.md";
const SAMPLE: &str = include_str!("../../examples/orders.csv");

fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0.to_owned())
        .collect()
}

fn with_the_sample() -> Folder {
    let folder = Folder::new();
    folder.append("sql/examples/orders.csv", SAMPLE);
    folder
}

#[test]
fn the_readme_shows_its_job_and_what_that_prints() {
    let job = include_str!("../../examples/orders.sql");
    assert_eq!(blocks("README.md", "sql"), [job]);
    assert!(blocks("README.md", "text").contains(&run(&with_the_sample(), job, "--format table").ok()));
}

#[test]
fn each_step_of_the_tutorial_prints_what_it_shows() {
    let (folder, steps, shown) = (with_the_sample(), blocks(TUTORIAL, "sql"), blocks(TUTORIAL, "text"));
    let [table, views, window, dead_letters, edit] = &steps[..] else {
        panic!("the tutorial has other steps")
    };
    let prints = |job: &str| run(&folder, job, "--data-dir data --resumable --format table").ok();
    let (view, _) = views.split_once("\nSELECT * FROM").unwrap();
    assert_eq!(prints(&format!("{table}{views}")), shown[0]);
    assert_eq!(prints(&format!("{table}{view}{window}")), shown[1]);
    folder.append("sql/examples/orders.csv", "2026-03-01 12:00:00,tea,DE,much\n");
    let kept = format!("{table}{}", window.split_once("\nSELECT * FROM").unwrap().0);
    run(&folder, &format!("{kept}{view}"), "--data-dir data --resumable").refused("orders.csv:42: ");
    prints(&format!("{kept}{view}{dead_letters}"));
    let written = folder
        .path("rejected")
        .read_dir()
        .unwrap()
        .filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
    assert!(String::from_iter(written).contains("much"));
    let undeclared = edit.replace("ALTER VIEW items VERSION 1 REBUILD;", "");
    run(&folder, &format!("{kept}{dead_letters}{undeclared}"), "--data-dir data --resumable")
        .refused("ALTER");
    let job = format!("{kept}{dead_letters}{edit}");
    assert_eq!(prints(&job), shown[2]);
    serves(&folder, &job);
}

/// The tutorial's two commands, on free ports.
fn serves(folder: &Folder, job: &str) {
    let commands = blocks(TUTORIAL, "sh").concat();
    let (serve, psql) = commands.trim_end().split_once(" &\n").unwrap();
    let flags = serve.strip_prefix("leister-sql run job.sql ").unwrap();
    let mut serving = run(folder, job, &format!("{flags} --http 127.0.0.1:0 --pg 127.0.0.1:0")).start();
    let (dashboard, postgres) = (serving.url(), serving.url());
    let psql = psql.replace("3775", postgres.rsplit_once(':').unwrap().1) + " -XAtw";
    let ask = || {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(&psql).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let outcome = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).feed(b"");
        if outcome.code == Some(0) { outcome.stdout } else { outcome.stderr }
    };
    eventually("5950\n", ask);
    folder.append("sql/examples/orders.csv", "2026-03-01 12:01:00,tea,DE,50\n");
    eventually("6000\n", ask);
    let dashboard = dashboard.strip_prefix("http://").unwrap().parse().unwrap();
    assert_eq!(harness::http::get(dashboard, "/").status, 200);
}

#[test]
fn the_tutorials_job_counts_nothing_twice_whenever_it_is_killed() {
    let (folder, job) = (with_the_sample(), blocks(TUTORIAL, "sql")[..2].concat());
    let (_, lines) = SAMPLE.split_once('\n').unwrap();
    for round in 0..8 {
        folder.append("sql/examples/orders.csv", lines.repeat(100));
        let running = run(&folder, &job, "--data-dir data --resumable").start();
        // Any moment will do.
        std::thread::sleep(Duration::from_millis(5 << round));
        drop(running);
    }
    let rows = [("coffee", 13020), ("cake", 12180), ("tea", 10150)]
        .map(|(item, cents)| format!("{item},{},3\n", cents * 801));
    assert_eq!(
        run(&folder, &job, "--data-dir data --resumable").ok(),
        format!("item,cents,countries\n{}", rows.concat())
    );
}
