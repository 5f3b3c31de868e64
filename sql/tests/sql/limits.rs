//! A text past a limit is refused, and one at the limit runs. A test's thread has as small a stack as a worker's.

use crate::logic::Database;

fn database() -> Database {
    let mut database = Database::default();
    database.statement("CREATE TABLE t (x BIGINT, s VARCHAR)").unwrap();
    database.statement("FEED t\n{\"x\": 1, \"s\": \"a\"}").unwrap();
    database
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

/// Each step reads the one before it as `#`.
fn steps(step: &str, count: usize) -> String {
    let steps = (1..=count).map(|at| format!(", w{at} AS ({})", step.replace('#', &format!("w{}", at - 1))));
    format!("WITH w0 AS (SELECT x FROM t){} SELECT x FROM w{count} WHERE x > 0", String::from_iter(steps))
}

fn views(kind: &str, step: &str, count: usize) -> String {
    let view = |at| format!("CREATE {kind} w{at} AS {};", step.replace('#', &format!("w{}", at - 1)));
    format!("CREATE VIEW w0 AS SELECT x FROM t; {}", String::from_iter((1..=count).map(view)))
}

#[test]
fn a_text_past_a_limit_is_refused() {
    let select = |expression: String| format!("SELECT {expression} FROM t");
    let cases = [
        (select(format!("'{}'", "a".repeat(1 << 20))), "longer than 1 MiB"),
        (select(format!("x IN (0{})", ", 1".repeat(30_000))), "more than 50000 words"),
        (select(nested("(", "x", ")", 20_000)), "nested more than 64 deep"),
        (select(nested("ARRAY[", "x", "]", 10_000)), "nested more than 64 deep"),
        (select(nested("", "x", " + x", 20_000)), "more than 200 operators deep"),
        (select(nested("", "x", "::BIGINT", 20_000)), "more than 200 operators deep"),
        (select(nested("NOT ", "TRUE", "", 40_000)), "deep"),
        (select(nested("- ", "x", "", 40_000)), "deep"),
        (select(nested("CASE WHEN x > 0 THEN ", "x", " END", 5000)), "deep"),
        (select(nested("CASE ", "x", "", 5000)), "deep"),
        (select(nested("INTERVAL ", "x", "", 5000)), ""),
        (select(nested("CAST(", "x +", ")", 60)), "Expected"),
        (select(nested("POSITION(", "x +", ")", 60)), "Expected"),
        (format!("SELECT * FROM {}", nested("(", "t +", ")", 60)), "Expected"),
        (select(nested("COALESCE(", "x", ", x)", 60)), "more than 100000 parts"),
        (select(nested("TIMESTAMPDIFF(MONTH, x, ", "x", ")", 60)), "more than 100000 expressions"),
        (select(format!("CAST(NULL AS {})", nested("ARRAY<", "INT", " >", 10_000))), "deep"),
        (select(format!("CAST(NULL AS {})", nested("", "INT", "[]", 20_000))), "deep"),
        (select(nested("", "x", ".x", 20_000)), "deeper than any type"),
        (select(nested("", "x", "[1].x", 9000)), "deeper than any type"),
        (select(nested("ARRAY[", "x", "]", 40)), "nested more than 32 deep"),
        (nested("", "SELECT 1", " UNION SELECT 1", 10_000), "more than 200 SELECTs"),
        (nested("", "VALUES (1)", " UNION VALUES (1)", 5000), "more than 200 SELECTs"),
        (format!("SELECT 1 FROM t{}", ", t".repeat(20_000)), "more than 200 tables"),
        (steps("SELECT x FROM # UNION ALL SELECT x FROM #", 60), "more than 2000 operators"),
        (steps("SELECT x + x AS x FROM #", 60), "more than 100000 parts"),
        (steps("SELECT x + 1 + 1 + 1 + 1 AS x FROM #", 100), "more than 200 operators deep"),
        (views("VIEW", "SELECT x FROM # UNION ALL SELECT x FROM #", 60), "more than 2000 operators"),
        (views("MATERIALIZED VIEW", "SELECT x + 1 AS x FROM #", 5000), "one after another"),
        (
            String::from_iter((1..60).map(|at| {
                let inner = if at == 1 { "abs".to_owned() } else { format!("f{}", at - 1) };
                format!("CREATE FUNCTION f{at}(a BIGINT) RETURN {inner}(a) + {inner}(a);")
            })),
            "more than 100000 expressions",
        ),
    ];
    let wrong = cases.iter().filter_map(|(text, reason)| {
        println!("{text:.70}");
        let message = database().statement(text).err().map(|error| error.to_string());
        (!message.as_ref().is_some_and(|it| it.contains(reason)))
            .then(|| format!("{text:.70}: {message:.300?}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn a_text_at_a_limit_runs() {
    let select = |expression: String| format!("SELECT {expression} FROM t");
    let cases = [
        (select(nested("", "x", " + x", 199)), "200"),
        (select(format!("LENGTH({})", nested("", "s", " || s", 198))), "199"),
        (select(nested("CASE WHEN x > 0 THEN ", "x", " ELSE 1 / x END", 64)), "1"),
        (select(nested("ABS(", "x", ")", 63)), "1"),
        (select(format!("x IN (0{})", String::from_iter((1..5000).map(|it| format!(", {it}"))))), "true"),
        (
            format!(
                "SELECT CARDINALITY(a) FROM (SELECT DISTINCT {} AS a FROM t)",
                nested("ARRAY[", "x", "]", 32)
            ),
            "1",
        ),
        (format!("SELECT COUNT(*) FROM (VALUES (0){})", ", (1)".repeat(4999)), "5000"),
        (
            format!(
                "SELECT COUNT(*) FROM ({})",
                nested("", "SELECT x FROM t", " UNION ALL SELECT x FROM t", 198)
            ),
            "199",
        ),
        (steps("SELECT u AS x FROM #, UNNEST(ARRAY[x]) AS u", 60), "1"),
    ];
    for (text, result) in cases {
        println!("{text:.70}");
        assert_eq!(database().query(&text, 1).unwrap(), [[result]], "{text:.70}");
    }
}

#[test]
fn a_long_chain_of_views_runs() {
    let mut database = database();
    database.statement(&views("MATERIALIZED VIEW", "SELECT x + 1 AS x FROM #", 195)).unwrap();
    assert_eq!(database.query("SELECT x FROM w195", 1).unwrap(), [["196"]]);
}
