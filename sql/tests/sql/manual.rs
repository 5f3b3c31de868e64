//! The README's job and the tutorial's steps do what they say.

use std::path::Path;

use harness::programs::{Folder, Run};

use crate::job_folder::run;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0.to_owned())
        .collect()
}

fn with_the_sample() -> Folder {
    let folder = Folder::new();
    folder.append("sql/examples/orders.csv", include_str!("../../examples/orders.csv"));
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
    let (folder, page) = (with_the_sample(), "sql/docs/sql-tutorial.md");
    let (steps, shown) = (blocks(page, "sql"), blocks(page, "text"));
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
    assert_eq!(prints(&format!("{kept}{dead_letters}{edit}")), shown[2]);
}
