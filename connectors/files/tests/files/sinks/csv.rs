use std::collections::BTreeMap;

use harness::sinks::{Log, assert_fails};
use leister::sink::{FileSink, Sink};
use leister::{ErrorKind, Rejected};
use serde::Serialize;
use serde_json::json;

use super::texts;

#[derive(Serialize)]
struct Ride {
    rider: &'static str,
    fare: Option<i128>,
}

/// The files that come of these commits.
fn written<T: Serialize + 'static>(
    options: fn(FileSink<T>) -> FileSink<T>,
    commits: Vec<Vec<T>>,
) -> anyhow::Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    let mut log = Log::new();
    let mut sink = options(FileSink::csv(folder.path()));
    log.recover(&mut sink)?;
    commits.into_iter().try_for_each(|rows| log.write(&mut sink, rows))?;
    sink.close(&Default::default())?;
    Ok(texts(folder.path()))
}

#[test]
fn each_file_has_one_header_in_the_order_of_the_fields() {
    let commits = || {
        vec![vec![Ride { rider: "a,\"b\"\nc", fare: Some(i128::MIN) }], vec![Ride { rider: "d", fare: None }]]
    };
    let first = format!("rider,fare\n\"a,\"\"b\"\"\nc\",{}\n", i128::MIN);
    assert_eq!(written(|sink| sink, commits()).unwrap(), [format!("{first}d,\n")]);
    assert_eq!(written(|sink| sink.roll_at_bytes(1), commits()).unwrap(), [&first, "rider,fare\nd,\n"]);
}

#[test]
fn formulas_stay_text_unless_allowed() {
    let cells = || vec![vec!["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\tx", "-1.50", "a=b", ""]];
    let defused = "'=1+1\n'+1\n'-1+1\n'@SUM(A1)\n' =1\n'\tx\n-1.50\na=b\n\"\"\n";
    assert_eq!(written(|sink| sink, cells()).unwrap(), [defused]);
    assert_eq!(written(FileSink::allow_formulas, cells()).unwrap(), [defused.replace('\'', "")]);
    assert_eq!(written(|sink| sink, vec![vec![json!({"=x": -1e-7})]]).unwrap(), ["'=x\n-1e-7\n"]);
}

#[test]
fn dead_letters_keep_their_tuple_as_json() {
    let letter = Rejected::new(Ride { rider: "a", fare: None }, "no fare").at("rides.csv", 3);
    let expected =
        "tuple,cause,source,line\n\"{\"\"rider\"\":\"\"a\"\",\"\"fare\"\":null}\",no fare,rides.csv,3\n";
    assert_eq!(written(|sink| sink, vec![vec![letter]]).unwrap(), [expected]);
}

#[test]
fn a_new_column_starts_a_new_file() {
    let commits =
        vec![vec![json!({"b": 1})], vec![json!({"b": 2}), json!({"a": 3})], vec![json!({"a": 4, "b": 5})]];
    assert_eq!(written(|sink| sink, commits).unwrap(), ["b\n1\n", "b,a\n2,\n,3\n5,4\n"]);
}

#[test]
fn rows_that_fit_no_table_are_refused() {
    let mixed = written(|sink| sink, vec![vec![json!({"a": 1}), json!([1])]]);
    assert_fails(mixed, ErrorKind::Input, &["named fields"]);
    let wide = written(|sink| sink, vec![vec![vec![0; 16_385]]]);
    assert_fails(wide, ErrorKind::Input, &["16384 columns"]);
    let keyed_by_pairs = written(|sink| sink, vec![vec![BTreeMap::from([((1, 2), 3)])]]);
    assert_fails(keyed_by_pairs, ErrorKind::Input, &["key must be a string"]);
}
