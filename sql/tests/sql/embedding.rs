//! SQL over a program's own streams and functions.

use leister::Change;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister_sql::Job;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize)]
struct Reading {
    sensor: Option<&'static str>,
    value: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Named {
    name: Option<String>,
}

/// The names that the view `result` gets, in order.
fn names(sql: &str) -> Result<Vec<Option<String>>, leister::Error> {
    let topology = Topology::new("sensors");
    let readings = [(Some("a"), 1.5), (None, f64::NAN), (Some("b"), -4.0)]
        .map(|(sensor, value)| Reading { sensor, value });
    let mut job = Job::new(&topology)?;
    job.table(
        "readings",
        "sensor VARCHAR, value DOUBLE",
        topology.new_stream("readings", FixedBatchSpout::new(3, readings)),
    )?;
    job.function("Twice", |text: String, times: i64| text.repeat(2 * times as usize));
    job.function("or_none", |text: Option<String>| text.unwrap_or_else(|| "none".to_owned()));
    job.function("root", |value: f64| if value < 0.0 { Err("it is negative") } else { Ok(value.sqrt()) });
    job.execute(sql)?;
    let sink = CollectSink::<Change<Named>>::new();
    job.build()?.changes("Result")?.sink("result", sink.clone());
    topology.start(Config::new())?.wait()?;
    let mut names = Vec::from_iter(sink.rows().iter().map(|change| change.row().name.clone()));
    names.sort();
    Ok(names)
}

fn view(name: &str) -> String {
    format!("CREATE MATERIALIZED VIEW result AS SELECT {name} AS name FROM readings")
}

#[test]
fn a_closure_gets_a_null_only_if_it_takes_an_option() {
    let some = |name: &str| Some(name.to_owned());
    assert_eq!(names(&view("twice(sensor, 1)")).unwrap(), [None, some("aa"), some("bb")]);
    assert_eq!(names(&view("or_none(sensor)")).unwrap(), [some("a"), some("b"), some("none")]);
}

#[test]
fn a_nan_in_a_tuple_stays_one() {
    assert_eq!(
        names(&view("CAST(value AS VARCHAR)")).unwrap(),
        ["-4.0", "1.5", "NaN"].map(|it| Some(it.to_owned()))
    );
}

#[test]
fn the_error_of_a_closure_is_a_dead_letter_or_stops_the_job() {
    let roots = "CREATE MATERIALIZED VIEW roots AS SELECT root(value) FROM readings;";
    let causes =
        names(&format!("{roots} CREATE MATERIALIZED VIEW result AS SELECT cause AS name FROM dead_letters"))
            .unwrap();
    assert_eq!(causes, [Some("root: it is negative, in roots".to_owned())]);
    let error = names(&format!("{roots}{}", view("sensor"))).unwrap_err().to_string();
    assert!(error.contains("it is negative") && error.contains("value = -4.0"), "{error}");
}

#[test]
fn a_mistake_has_the_line_of_its_own_text() {
    let error = names(&format!("\n{}", view("sensr"))).unwrap_err().to_string();
    assert!(error.starts_with("sql:2:43: ") && error.contains("^^^^^"), "{error}");
}

#[test]
fn a_row_that_does_not_fit_its_type_stops_the_job() {
    let error = names(&view("value")).unwrap_err().to_string();
    assert!(error.contains("a row of Result is no"), "{error}");
}

#[test]
fn a_program_queries_its_views() {
    let topology = Topology::new("sensors");
    let readings =
        [("a", 1.5), ("b", 2.0), ("a", 4.0)].map(|(sensor, value)| Reading { sensor: Some(sensor), value });
    let mut job = Job::new(&topology).unwrap();
    job.table(
        "readings",
        "sensor VARCHAR, value DOUBLE",
        topology.new_stream("readings", FixedBatchSpout::new(1, readings)),
    )
    .unwrap();
    job.execute(
        "CREATE MATERIALIZED VIEW sums AS SELECT sensor, SUM(value) AS total FROM readings GROUP BY sensor",
    )
    .unwrap();
    let views = job.build().unwrap();
    let running = topology.start(Config::new()).unwrap();
    running.client().drained().wait().unwrap();
    assert_eq!(
        views.select(&running.client(), "SELECT * FROM sums WHERE sensor = 'a'").unwrap().value,
        r#"[["a",5.5]]"#
    );
}
