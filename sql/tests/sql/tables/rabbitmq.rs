//! Tables in RabbitMQ, against a real broker.

use std::sync::LazyLock;

use serde_json::json;
use test_rabbitmq::{Queue, Rabbit};

use super::job::{ALL_TYPES, Job, all_types, files};
use super::writing::copy;

static RABBIT: LazyLock<Rabbit> = LazyLock::new(Rabbit::start);

fn options(stream: &Queue, format: &str) -> String {
    let (url, name) = (RABBIT.stream_url(), &stream.name);
    format!("'connector' = 'rabbitmq', 'url' = '{url}', 'stream' = '{name}', 'format' = '{format}'")
}

#[test]
#[ignore = "needs RabbitMQ: run .ci/test rabbitmq"]
fn every_type_reads_back_equal_from_every_format() {
    for format in ["json", "csv"] {
        let (job, options) = (Job::new(), options(&RABBIT.stream(&format!("types-{format}")), format));
        job.write_rows("in", &all_types()).run(&copy(ALL_TYPES, &options), &[]);
        job.read(ALL_TYPES, &options).is(&all_types());
        job.read(ALL_TYPES, &format!("{options}, 'scan.startup.mode' = 'latest-offset'")).is(&[]);
    }
}

#[test]
#[ignore = "needs RabbitMQ: run .ci/test rabbitmq"]
fn a_later_run_copies_only_what_is_new() {
    let (job, from, to) = (Job::new(), RABBIT.stream("from"), RABBIT.stream("to"));
    let sql = format!(
        "CREATE TABLE t (word VARCHAR) WITH ({}); CREATE TABLE o (word VARCHAR) WITH ({});
        INSERT INTO o SELECT UPPER(word) FROM t",
        options(&from, "raw"),
        options(&to, "raw")
    );
    for word in ["a", "b"] {
        from.write([word]);
        job.run(&sql, &["--data-dir", "data"]);
    }
    assert_eq!(to.bodies(), ["A", "B"]);
}

#[test]
#[ignore = "needs RabbitMQ: run .ci/test rabbitmq"]
fn a_message_that_cannot_be_read_is_a_dead_letter() {
    let stream = RABBIT.stream("mixed");
    stream.write([r#"{"id": 1}"#, "rubbish"]);
    let read = Job::new().read("id INT", &options(&stream, "json"));
    assert_eq!(read.rows, [json!({"id": 1})]);
    assert!(matches!(&read.rejected[..], [only] if only.starts_with("mixed")), "{:?}", read.rejected);
}

#[test]
#[ignore = "needs RabbitMQ: run .ci/test rabbitmq"]
fn rows_that_change_cannot_be_written() {
    let sql = format!(
        "CREATE TABLE t (word VARCHAR) WITH ({}); CREATE TABLE o (word VARCHAR, n BIGINT) WITH ({});
        INSERT INTO o SELECT word, COUNT(*) FROM t GROUP BY word",
        files("in", "raw"),
        options(&RABBIT.stream("counts"), "json")
    );
    let failure = Job::new().failure(&sql);
    assert!(failure.contains("write to a table that takes changes"), "{failure}");
}

#[test]
#[ignore = "needs RabbitMQ: run .ci/test rabbitmq"]
fn a_queue_is_read_once_repeats_are_accepted() {
    let (job, queue) = (Job::new(), RABBIT.declare("orders", "classic", &[]));
    queue.write(["a", "b", "a"]);
    let sql = |more| {
        format!(
            "CREATE TABLE t (word VARCHAR) WITH (
                'connector' = 'rabbitmq', 'url' = '{}', 'queue' = 'orders', 'format' = 'raw'{more});
            SELECT word, COUNT(*) AS n FROM t GROUP BY word",
            RABBIT.amqp_url()
        )
    };
    let failure = job.failure(&sql(""));
    assert!(failure.contains("'scan.delivery-guarantee' = 'at-least-once'"), "{failure}");
    let counts = job.run(&sql(", 'scan.delivery-guarantee' = 'at-least-once'"), &["--format", "json"]);
    assert_eq!(counts, super::job::sorted(vec![json!({"word": "a", "n": 2}), json!({"word": "b", "n": 1})]));
    assert_eq!(queue.counts(), (0, 0));
}
