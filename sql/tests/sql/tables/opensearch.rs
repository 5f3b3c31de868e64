//! OpenSearch as a sink, against a real server.

use serde_json::{Value, json};
use test_opensearch::OpenSearch;

use super::job::{ALL_TYPES, Job, all_types, files, sorted};
use super::writing::copy;

fn options(connector: &str, index: &str) -> String {
    let url = OpenSearch::shared().url();
    format!("'connector' = '{connector}', 'hosts' = '{url};{url}', 'index' = '{index}'")
}

fn sources(index: &str) -> Vec<Value> {
    sorted(OpenSearch::shared().documents(index).into_iter().map(|(_, source)| source).collect())
}

#[test]
#[ignore = "needs OpenSearch: run .ci/test opensearch"]
fn every_type_is_appended() {
    // No numeric field takes an infinity.
    let mappings = json!({ "properties": { "ratio": { "type": "keyword" } } });
    OpenSearch::shared().call("PUT", "things", json!({ "mappings": mappings }));
    Job::new().write_rows("in", &all_types()).run(&copy(ALL_TYPES, &options("opensearch", "things")), &[]);
    assert_eq!(sources("things"), sorted(all_types()));
}

#[test]
#[ignore = "needs OpenSearch: run .ci/test opensearch"]
fn an_index_is_kept_equal_by_its_primary_key() {
    let job = Job::new();
    let words = format!("CREATE TABLE t (word VARCHAR) WITH ({})", files("in", "raw"));
    let rare = options("elasticsearch", "rare");
    let sql = format!(
        "{words}; CREATE VIEW totals AS SELECT word, COUNT(*) AS n FROM t GROUP BY word;
        CREATE TABLE rare (shop BIGINT, word VARCHAR, n BIGINT, PRIMARY KEY (shop, word) NOT ENFORCED)
        WITH ({rare}, 'document-id.key-delimiter' = '/');
        INSERT INTO rare SELECT 7, word, n FROM totals WHERE n < 3"
    );
    job.write("in/1", "a\na\nb\nc\n").run(&sql, &["--data-dir", "data"]);
    job.write("in/2", "b\na\n").run(&sql, &["--data-dir", "data", "--batch-lines", "1"]);
    let document = |word, n| (format!("7/{word}"), json!({ "shop": 7, "word": word, "n": n }));
    assert_eq!(OpenSearch::shared().documents("rare"), [document("b", 2), document("c", 1)]);

    let failure = job.failure(&format!(
        "{words}; CREATE TABLE o (n BIGINT) WITH ({rare});\nINSERT INTO o SELECT COUNT(*) FROM t"
    ));
    assert!(failure.contains("job.sql:2:") && failure.contains("give the table a PRIMARY KEY"), "{failure}");
}

#[test]
#[ignore = "needs OpenSearch: run .ci/test opensearch"]
fn a_row_that_the_mapping_refuses_is_set_aside() {
    let mappings = json!({ "properties": { "n": { "type": "long" } } });
    OpenSearch::shared().call("PUT", "numbers", json!({ "mappings": mappings }));
    let table = options("opensearch", "numbers") + ", 'sink.dead-letter-index' = 'refused'";
    let rows = [json!({ "n": "1" }), json!({ "n": "two" })];
    Job::new().write_rows("in", &rows).run(&copy("n VARCHAR", &table), &[]);
    assert_eq!(sources("numbers"), rows[..1]);
    let letters = sources("refused");
    assert_eq!(Vec::from_iter(letters.iter().map(|it| it["record"].as_str().unwrap())), [r#"{"n":"two"}"#]);
}

#[test]
#[ignore = "needs OpenSearch: run .ci/test opensearch"]
fn wrong_options_are_mistakes() {
    let cases = [
        (options("opensearch", "logs-{day}"), "cannot depend on the row"),
        (options("opensearch", "logs") + ", 'username' = 'job'", "needs the option 'password'"),
        (
            options("opensearch", "logs") + ", 'username' = 'a', 'password' = 'b', 'api-key' = 'c'",
            "give either",
        ),
    ];
    for (table, words) in cases {
        let failure = Job::new().write("in", "").failure(&copy("n INT", &table));
        assert!(failure.contains(words), "{failure}");
    }
}
