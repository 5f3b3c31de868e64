//! A job survives an edit.

use std::cell::Cell;

use harness::programs::{Folder, Run};

use crate::job_folder::run;

const SALES: &str = "CREATE TABLE sales (item VARCHAR, cents BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = 'sales', 'format' = 'json');";
const TOTALS: &str =
    "CREATE MATERIALIZED VIEW totals AS SELECT item, SUM(cents) AS total FROM sales GROUP BY item;";
const DEAR: &str = "CREATE MATERIALIZED VIEW totals AS SELECT item, SUM(cents) AS total FROM sales WHERE cents > 5 GROUP BY item;";
const SHOW: &str = "SELECT * FROM totals;";

struct Shop {
    folder: Folder,
    store: String,
    rounds: Cell<u32>,
}

impl Shop {
    /// It has run `views` over a first round.
    fn in_store(store: &str, views: &str) -> Self {
        let folder = Folder::new();
        let store = store.replace("{}", folder.path("kept").to_str().unwrap());
        let shop = Self { folder, store, rounds: Cell::new(0) };
        shop.sell().prints(views);
        shop
    }

    fn with(views: &str) -> Self {
        Self::in_store("--data-dir {}", views)
    }

    /// A round is a minute, in which `a` is sold for 1 and for 10, and `b` for 100.
    fn sell(&self) -> &Self {
        let minute = self.rounds.replace(self.rounds.get() + 1);
        let sale = |(item, cents)| {
            format!("{{\"item\":\"{item}\",\"cents\":{cents},\"ts\":\"2026-03-01 00:0{minute}:00\"}}\n")
        };
        self.folder
            .append(&format!("sales/{minute}.jsonl"), [("a", 1), ("a", 10), ("b", 100)].map(sale).concat());
        self
    }

    /// The rows, without their header.
    #[track_caller]
    fn prints(&self, statements: &str) -> String {
        let printed =
            run(&self.folder, &format!("{SALES}{statements}"), &format!("--resumable {}", self.store)).ok();
        Vec::from_iter(printed.lines().skip(1)).join(" ")
    }

    #[track_caller]
    fn refuses(&self, statements: &str, cause: &str) -> String {
        run(&self.folder, &format!("{SALES}{statements}"), &self.store).refused(cause)
    }

    fn lose_history(&self) {
        std::fs::remove_dir_all(self.folder.path("sales")).unwrap();
    }
}

#[test]
fn what_follows_the_last_state_changes_freely() {
    let shop = Shop::with(TOTALS);
    shop.lose_history();
    let edited = "CREATE MATERIALIZED VIEW totals AS
        SELECT UPPER(s.item) AS name, 2 * SUM(cents) FROM sales s GROUP BY s.item HAVING SUM(cents) < 50;";
    assert_eq!(shop.sell().prints(&format!("{edited}{SHOW}")), "A,44");
    assert_eq!(shop.prints(&format!("{TOTALS}{SHOW}")), "a,22 b,200");
}

#[test]
fn a_table_gains_a_column_that_nothing_reads() {
    let shop = Shop::with(TOTALS);
    let job = format!("{}{TOTALS}{SHOW}", SALES.replace("(item", "(shop INT, item"));
    assert_eq!(run(&shop.sell().folder, &job, &shop.store).ok(), "item,total\na,22\nb,200\n");
}

#[test]
fn an_edit_ahead_of_a_state_is_refused_until_it_is_declared() {
    for store in ["--data-dir {}", "--checkpoints file://{}"] {
        let shop = Shop::in_store(store, TOTALS);
        let message = shop.sell().refuses(DEAR, "job.sql:2:");
        for part in
            ["totals-groups would get other rows", "VIEW totals VERSION 1 REBUILD;", "VERSION 1 FROM NOW ON;"]
        {
            assert!(message.contains(part), "{message}");
        }
        let declared = format!("{DEAR} ALTER VIEW totals VERSION 1 FROM NOW ON; {SHOW}");
        assert_eq!(shop.prints(&declared), "a,21 b,200");
        assert_eq!(shop.sell().prints(&declared), "a,31 b,300");
        shop.refuses(&declared.replace("> 5", "> 6"), "VERSION 2 REBUILD");
    }
}

#[test]
fn a_rebuild_reads_the_input_again_for_its_view_alone() {
    let count = "CREATE MATERIALIZED VIEW sold AS SELECT COUNT(*) AS n FROM sales;";
    let shop = Shop::with(&format!("{count}{TOTALS}"));
    let job = format!("{count}{DEAR} ALTER VIEW totals VERSION 1 REBUILD; SELECT * FROM totals, sold;");
    assert_eq!(shop.sell().prints(&job), "a,20,6 b,200,6");
    shop.lose_history();
    assert_eq!(shop.sell().prints(&job), "a,30,9 b,300,9");
}

#[test]
fn a_state_that_would_hold_something_else_can_only_be_rebuilt() {
    let shop = Shop::with(TOTALS);
    let edited = TOTALS.replace("SUM", "MAX");
    assert!(!shop.refuses(&edited, "would hold something else").contains("FROM NOW ON"));
    shop.refuses(&format!("{edited} ALTER VIEW totals VERSION 1 FROM NOW ON;"), "VERSION 1 REBUILD");
    assert_eq!(shop.prints(&format!("{edited} ALTER VIEW totals VERSION 1 REBUILD; {SHOW}")), "a,10 b,100");
}

#[test]
fn an_over_cannot_come_to_go_by_arrival_from_now_on() {
    let ranks = |time| {
        format!(
            "CREATE MATERIALIZED VIEW ranks AS
             SELECT cents, RANK() OVER (ORDER BY x DESC) AS n FROM (SELECT cents, {time} AS x FROM sales);"
        )
    };
    let shop = Shop::with(&ranks("ts"));
    shop.refuses(
        &format!("{} ALTER VIEW ranks VERSION 1 FROM NOW ON;", ranks("PROCTIME()")),
        "VERSION 1 REBUILD",
    );
}

#[test]
fn an_edit_of_rows_that_change_cannot_apply_from_now_on() {
    let sum = |filter| {
        format!("{TOTALS} CREATE MATERIALIZED VIEW large AS SELECT SUM(total) FROM totals WHERE {filter};")
    };
    let shop = Shop::with(&sum("total > 0"));
    shop.refuses(
        &format!("{} ALTER VIEW large VERSION 1 FROM NOW ON;", sum("total > 50")),
        "cannot take its edit",
    );
    let rebuilt = format!("{} ALTER VIEW large VERSION 1 REBUILD; SELECT * FROM large;", sum("total > 50"));
    assert_eq!(shop.sell().prints(&rebuilt), "200");
}

#[test]
fn a_view_over_an_edited_one_follows_it_or_is_rebuilt_with_it() {
    let over = "CREATE MATERIALIZED VIEW overall AS SELECT SUM(total) FROM totals; SELECT * FROM overall;";
    let shop = Shop::with(&format!("{TOTALS}{over}"));
    assert_eq!(shop.sell().prints(&format!("{DEAR}{over} ALTER VIEW totals VERSION 1 FROM NOW ON;")), "221");
    let rebuilt = format!("{DEAR}{over} ALTER VIEW totals VERSION 2 REBUILD;");
    shop.refuses(&rebuilt, "ALTER VIEW overall VERSION 1 REBUILD");
    assert_eq!(shop.prints(&format!("{rebuilt} ALTER VIEW overall VERSION 1 REBUILD;")), "220");
}

#[test]
fn an_added_view_is_filled_from_history_unless_it_begins_now() {
    let shop = Shop::with(TOTALS);
    let added = |name| {
        format!(
            "CREATE MATERIALIZED VIEW {name} AS SELECT MINUTE(window_start) AS at, COUNT(*) AS n
             FROM TABLE(TUMBLE(TABLE sales, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;"
        )
    };
    let job =
        format!("{TOTALS}{}{} ALTER VIEW recent VERSION 1 FROM NOW ON;", added("ever"), added("recent"));
    assert_eq!(shop.sell().sell().prints(&format!("{job} SELECT * FROM ever;")), "0,3 1,3");
    assert_eq!(shop.prints(&format!("{job} SELECT * FROM recent;")), "1,3");
    assert_eq!(shop.prints(&format!("{job}{SHOW}")), "a,33 b,300");
}

#[test]
fn a_view_goes_only_when_it_is_dropped() {
    let (shop, other) = (Shop::with(TOTALS), TOTALS.replace("totals", "totls"));
    shop.refuses(&other, "add `DROP VIEW totals;`");
    shop.refuses(&format!("{TOTALS} DROP VIEW totals;"), "dropped, and still in the job");
    shop.prints(&format!("{other} DROP VIEW totals;"));
    shop.lose_history();
    assert_eq!(shop.sell().prints(&format!("{other}{TOTALS}{SHOW}")), "a,11 b,100");
}

#[test]
fn a_bare_select_over_a_table_needs_no_declaration() {
    let shop = Shop::with("SELECT COUNT(*) FROM sales;");
    assert_eq!(shop.sell().prints("SELECT MAX(cents), COUNT(*) FROM sales;"), "100,6");
    shop.lose_history();
    assert_eq!(shop.sell().prints("SELECT MAX(cents), COUNT(*) FROM sales;"), "100,9");
}

#[test]
fn input_that_cannot_be_read_again_fills_no_new_view() {
    let (folder, table) = (
        Folder::new(),
        "CREATE TABLE sales (item VARCHAR, cents BIGINT) WITH ('connector' = 'stdin', 'format' = 'json');",
    );
    let feed = |job: &str| {
        run(&folder, &format!("{table}{TOTALS}{job}"), "--data-dir data")
            .feed(b"{\"item\":\"a\",\"cents\":2}\n")
    };
    assert_eq!(feed("").code, Some(0));
    let added =
        "CREATE MATERIALIZED VIEW sold AS SELECT COUNT(*) AS n FROM sales; SELECT * FROM totals, sold;";
    run(&folder, &format!("{table}{TOTALS}{added}"), "--data-dir data")
        .refused("ALTER VIEW sold VERSION 1 FROM NOW ON");
    assert_eq!(
        feed(&format!("{added} ALTER VIEW sold VERSION 1 FROM NOW ON;")).stdout,
        "item,total,n\na,4,1\n"
    );
}

#[test]
fn a_job_keeps_to_the_data_of_its_name() {
    let shop = Shop::in_store("--topology shop --data-dir {}", TOTALS);
    run(&shop.folder, &format!("{SALES}{TOTALS}"), &shop.store.replace("shop", "other"))
        .refused("belongs to topology \"shop\"");
}

const OUT: &str = "CREATE TABLE out (item VARCHAR, cents BIGINT) WITH ('connector' = 'print');";

#[test]
fn a_free_edit_that_makes_a_stored_row_fail_is_an_error() {
    let shop = Shop::with(TOTALS);
    let message =
        shop.refuses(&format!("{}{SHOW}", TOTALS.replace("SUM(cents)", "1 / (SUM(cents) - 100)")), "zero");
    assert!(message.contains("item = 'b'"), "{message}");
}

#[test]
fn a_further_insert_is_declared() {
    let insert = |item| format!("INSERT INTO out SELECT item, cents FROM sales WHERE item = '{item}';");
    let shop = Shop::with(&format!("{OUT}{}", insert("a")));
    shop.refuses(&format!("{OUT}{}{}", insert("a"), insert("b")), "ALTER TABLE out VERSION 1 FROM NOW ON");
}

#[test]
fn a_sink_is_not_made_to_take_back_what_it_never_got() {
    let job = format!("{OUT} INSERT INTO out SELECT item, SUM(cents) FROM sales GROUP BY item;");
    Shop::with(&job)
        .refuses(&job.replace("SUM(cents)", "10 * SUM(cents)"), "take back rows that it has not written");
}

#[test]
fn files_take_back_whole_rows_though_their_table_has_a_key() {
    let job = "CREATE TABLE out (item VARCHAR, total BIGINT, PRIMARY KEY (item) NOT ENFORCED)
        WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');
        INSERT INTO out SELECT item, SUM(cents) FROM sales GROUP BY item;";
    Shop::with(job)
        .refuses(&job.replace("SUM(cents)", "10 * SUM(cents)"), "take back rows that it has not written");
}

#[test]
fn a_new_reader_of_dead_letters_takes_none_from_an_older_one() {
    let view =
        |name| format!("CREATE MATERIALIZED VIEW {name} AS SELECT COUNT(*) AS {name} FROM dead_letters;");
    let shop = Shop::with(&format!("{TOTALS}{}", view("older")));
    shop.folder.append("sales/bad.jsonl", "{\"cents\":\"much\"}\n");
    assert_eq!(
        shop.prints(&format!("{TOTALS}{}{} SELECT * FROM older, newer;", view("newer"), view("older"))),
        "1,1"
    );
}

#[test]
fn a_bare_select_follows_a_view_that_is_rebuilt() {
    let job = format!("{TOTALS} SELECT COUNT(*) FROM sales JOIN totals ON sales.item = totals.item;");
    let shop = Shop::with(&job);
    let rebuilt = format!("{job} ALTER VIEW totals VERSION 1 REBUILD;");
    assert_eq!(shop.sell().prints(&rebuilt), "6");
    assert_eq!(shop.sell().prints(&rebuilt), "9");
}

#[test]
fn a_view_cannot_begin_now_between_two_readings() {
    let other = SALES.replace("TABLE sales", "TABLE other")
        + "CREATE MATERIALIZED VIEW b AS SELECT COUNT(*) FROM other;";
    let shop = Shop::with(TOTALS);
    shop.prints(&format!("{TOTALS}{other}"));
    let both = "CREATE MATERIALIZED VIEW c AS SELECT item FROM sales UNION ALL SELECT item FROM other;";
    shop.refuses(
        &format!("{TOTALS}{other}{both} ALTER VIEW c VERSION 1 FROM NOW ON;"),
        "no one place to begin",
    );
}
