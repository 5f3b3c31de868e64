//! `pause`, `resume`, `backup`, and `inspect` of a running job.

use harness::events::Events;
use harness::programs::{Folder, Run, eventually};
use serde_json::Value;

const JOB: &str = "wordcount in --data-dir data --serve --http 127.0.0.1:0 --thrift off";

#[test]
fn a_job_is_paused_backed_up_and_resumed() {
    let folder = Folder::new();
    folder.append("in/text", "one\n");
    folder.append("token", "t");
    let mut job = folder.leister(&format!("{JOB} --allow-control --token-file token")).start();
    let url = job.url();
    let order = |args: &str| folder.leister(&format!("{args} --url {url} --token-file token"));
    eventually("[[1]]\n", || order("query words one").ok());

    for args in ["pause", "resume", "backup copy"] {
        folder.leister(&format!("{args} --url {url}")).refused("401");
    }
    assert!(order("pause").ok().starts_with("paused after batch "));
    folder.append("in/text", "one\n");
    assert!(order("inspect").ok().contains(r#""status": "paused""#));
    assert!(order("backup copy").ok().ends_with("/copy\"\n"));
    assert_eq!(order("resume").ok(), "resumed\n");
    eventually("[[2]]\n", || order("query words one").ok());

    for taken in ["copy", "data", "in"] {
        order(&format!("backup {taken}")).refused("is not empty");
    }
    order("backup in/text").refused("is not a folder");
    order("backup").arg("").refused("a folder's path");
    order("backup").arg("x".repeat(5000)).refused("413");
    assert_eq!(folder.leister("inspect copy counts one").ok(), "1\n");
    assert_eq!(std::fs::read(folder.path("in/text")).unwrap(), b"one\none\n");
}

#[test]
fn orders_are_off_by_default_and_need_a_token() {
    let folder = Folder::new();
    folder.append("in/text", "one\n");
    folder.leister(&format!("{JOB} --allow-control --allow-unauthenticated")).refused("need a token");
    folder.leister("wordcount in --allow-control").refused("--serve");
    assert!(!folder.path("data").exists());

    let mut job = folder.leister(JOB).env("LEISTER_TOKEN", "t").start();
    let url = job.url();
    for args in ["pause", "resume", "backup copy"] {
        folder.leister(&format!("{args} --url {url}")).env("LEISTER_TOKEN", "t").refused("--allow-control");
    }
    assert!(!folder.path("copy").exists());
}

#[test]
fn inspect_shows_a_running_job_as_it_shows_its_folder() {
    let folder = Folder::new();
    folder.append("in/text", "tea 7 tea a&b=%20/?\n\"tea\"\n");
    let mut job = folder.leister(JOB).start();
    let url = job.url();
    let inspect = |args: &str| folder.leister(&format!("inspect --url {url} {args}"));
    eventually("[[1]]\n", || folder.leister(&format!("query words \"tea\" --url {url}")).ok());
    inspect("counts cola").refused("no key cola");
    inspect("cuonts").refused("counts");

    let live: Value = inspect("").ok().parse().unwrap();
    assert_eq!((&live["topology"], &live["states"]["counts"]["keys"]), (&"wordcount".into(), &4.into()));
    assert!(live["spouts"]["files"].to_string().contains("text"), "{live}");
    let reads = ["counts", "counts tea", "counts 7", "counts \"tea\"", "counts a&b=%20/?"];
    let shown = reads.map(|args| inspect(args).ok());
    drop(job);
    assert_eq!(shown, reads.map(|args| folder.leister(&format!("inspect data {args}")).ok()));
}

#[test]
fn the_examples_show_their_states_on_loopback() {
    let folder = Folder::new();
    let mut job = folder.example("access_log", "--serve --http 127.0.0.1:0").start();
    let url = job.url();
    let inspect = format!("inspect --url {url} targets /style.css");
    eventually("[2,830]\n", || folder.leister(&inspect).feed(b"").stdout);
    let addr = url.trim_start_matches("http://").parse().unwrap();
    let snapshot = Events::open(addr, "/events/targets", "").unwrap().next().unwrap();
    assert!(snapshot.data.to_string().contains(r#"{"key":"/style.css","value":[2,830]}"#), "{snapshot:?}");

    let mut service = folder.example("service", "").start();
    let overview = folder.leister(&format!("inspect --url {}/leister", service.url())).ok();
    assert!(overview.contains(r#""topology": "service""#), "{overview}");
}
