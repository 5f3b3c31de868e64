//! What a query may take.

use super::Shop;

/// Its view `every` takes more than a query's memory, so any scan of it fails.
pub(super) fn too_large_to_scan() -> Shop {
    Shop::with(4000, "--query-memory 1 --query-rows 100")
}

#[test]
fn a_filter_on_the_key_does_not_scan() {
    let shop = too_large_to_scan();
    let query = |filter| format!("SELECT SUM(length(note)) FROM every WHERE {filter}");
    shop.refuses(&query("cents = 7"), "needs more than 1 MiB");
    shop.answers(&query("id = 7"), "[[400]]");
    shop.answers(&query("id IN (7, 8, 7, -1) AND cents > 7"), "[[400]]");
    shop.answers(&query("id IN (1, 2, 3, 4, 5, 6, NULL) OR id = 3 + 4"), "[[2800]]");
    shop.answers("SELECT length(note) FROM every LIMIT 2", "[[400],[400]]");
    shop.answers("SELECT * FROM every WHERE 1 = 0", "[]");
    shop.answers("SELECT COUNT(*) FROM every", "[[4000]]");

    for (filter, read, count) in [
        ("shop = 1", "look up 1 key", 3),
        ("item IN ('a', 'b', 'z') AND shop IN (1, 2)", "look up 6 keys", 4),
        ("shop = 1 OR item = 'a'", "scan", 7),
        ("item = 'a'", "scan", 5),
    ] {
        let query = format!("SELECT COUNT(*) FROM by_shop WHERE {filter}");
        let plan = shop.ask(&format!("EXPLAIN {query}")).body;
        assert!(plan.starts_with(&format!("[[\"{read}")), "{filter}: {plan}");
        shop.answers(&query, &format!("[[{count}]]"));
    }
}

#[test]
fn what_is_too_large_or_too_deep_is_refused_and_the_job_goes_on() {
    let shop = too_large_to_scan();
    let doubled = (0..12).fold("SELECT note AS t FROM every WHERE id = 1".to_owned(), |query, _| {
        format!("SELECT t || t AS t FROM ({query})")
    });
    for (query, cause) in [
        ("SELECT id FROM every", "more than 100 rows"),
        ("SELECT a.id FROM every a, every b ORDER BY a.id + b.id", "more than 1 MiB"),
        ("SELECT cardinality(ARRAY_AGG(a.id + b.id)) FROM every a, every b", "more than 1 MiB"),
        (
            "SELECT length(STRING_AGG(CAST(a.id + b.id AS TEXT), ',')) FROM every a, every b",
            "more than 1 MiB",
        ),
        ("SELECT repeat('x', 2000000000)", "more than 1 MiB"),
        ("SELECT rpad(item, 500000000) FROM totals", "more than 1 MiB"),
        ("SELECT range(10000000000)", "more than 1 MiB"),
        (&doubled, "more than 1 MiB"),
        (&format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "nested"),
        (&format!("SELECT 1{}", "+1".repeat(20_000)), "deep"),
    ] {
        shop.refuses(query, cause);
    }
    shop.answers(&format!("SELECT n{} FROM totals WHERE item = 'b'", "+1".repeat(100)), "[[1433]]");
}

#[cfg(target_os = "linux")]
#[test]
fn a_query_that_takes_too_long_stops_working() {
    let shop = Shop::with(3000, "--query-timeout 2");
    // The job's processor time, in hundredths of a second.
    let ticks = || -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", shop.job.child.id())).unwrap();
        stat.rsplit_once(')')
            .unwrap()
            .1
            .split(' ')
            .skip(12)
            .take(2)
            .map(|it| it.parse::<u64>().unwrap())
            .sum()
    };
    for query in [
        "SELECT MAX(a.id + b.id + c.id) FROM every a, every b, every c",
        "SELECT 1 FROM every a, every b, every c WHERE a.id + b.id + c.id < 0",
    ] {
        shop.refuses(query, "more than 2s");
        harness::eventually("the job is idle", || {
            let before = ticks();
            std::thread::sleep(std::time::Duration::from_millis(500));
            ticks() - before < 3
        });
    }
}
