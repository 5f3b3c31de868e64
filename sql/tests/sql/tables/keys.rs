//! Which columns are taken for unique. An upsert trusts them, and a view is stored by them, or else by its first column.

use super::job::{Job, files};

fn found_by(query: &str) -> String {
    let input = files("in", "json");
    let sql = format!(
        "CREATE TABLE t (k INT, v INT, pt AS PROCTIME()) WITH ({input});
        CREATE TABLE keyed (k INT, v INT, pt AS PROCTIME(), PRIMARY KEY (k) NOT ENFORCED) WITH ({input});
        CREATE MATERIALIZED VIEW m AS {query}"
    );
    let job = Job::new();
    let output = job.write("in", "").command("explain", &sql).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_once("found without a scan by: ").unwrap().1.trim().to_owned()
}

#[test]
fn a_full_join_has_no_key() {
    let join = |kind: &str| {
        found_by(&format!(
            "SELECT * FROM (SELECT MIN(v) AS a FROM t) x {kind} JOIN (SELECT MAX(v) AS b FROM t) y ON a = b"
        ))
    };
    assert_eq!(join("LEFT"), "nothing");
    assert_eq!(join("FULL"), "a");
}

#[test]
fn a_lookup_keeps_its_key_only_if_it_finds_one_row() {
    let lookup = |table: &str, column: &str| {
        found_by(&format!(
            "SELECT r.v, l.k FROM keyed l JOIN {table} FOR SYSTEM_TIME AS OF l.pt AS r ON l.v = r.{column}"
        ))
    };
    assert_eq!(lookup("keyed", "k"), "k");
    assert_eq!(lookup("keyed", "v"), "v");
    assert_eq!(lookup("t", "k"), "v");
}
