//! A random query, as views over one another. Each has the columns `k, v, s, f, d, t`, so any can follow any other.

use std::fmt::Write as _;

use fastrand::Rng;

use super::input::Shape;

pub const ALL: &str = "k, v, s, f, d, t";

/// What is known about a view.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub name: String,
    /// It takes no row back.
    pub appends: bool,
    /// It may have a watermark.
    pub clocked: bool,
    /// Its rows show when the batch query says, and not just by the next pause.
    pub prompt: bool,
    /// Its watermark is not the tables'.
    pub lags: bool,
    /// No two rows agree in `k` and `t`.
    pub unique: bool,
    /// The batch query has left out late rows, which the job leaves to a later view.
    pub unfinished: bool,
}

pub struct Step {
    pub view: View,
    /// The operator, for the count of what was covered.
    pub kind: &'static str,
    materialized: bool,
    ours: String,
    batch: String,
}

pub struct Query {
    pub rng: Rng,
    pub shape: Shape,
    pub steps: Vec<Step>,
    /// How many more joins there may be. Each multiplies the rows.
    pub joins: u8,
    /// It reads only `c`, so that all of its rows can go.
    pub only_changing: bool,
}

/// `[3s]` is an interval in a job, and milliseconds for the batch engine.
fn with_intervals(text: &str, interval: fn(i64) -> String) -> String {
    (0..=12).fold(text.to_owned(), |text, seconds| text.replace(&format!("[{seconds}s]"), &interval(seconds)))
}

impl Query {
    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn chance(&mut self, one_in: u8) -> bool {
        self.rng.u8(..one_in) == 0
    }

    pub fn add(&mut self, kind: &'static str, view: View, ours: &str, batch: &str) -> View {
        let view = View { name: format!("r{}", self.steps.len()), ..view };
        let materialized = self.chance(8);
        let ours = with_intervals(ours, |seconds| format!("INTERVAL '{seconds}' SECOND"));
        let batch = with_intervals(batch, |seconds| format!("{}", seconds * 1000));
        self.steps.push(Step { view: view.clone(), kind, materialized, ours, batch });
        view
    }

    pub fn add_same(&mut self, kind: &'static str, view: View, text: &str) -> View {
        self.add(kind, view, text, text)
    }

    /// The job that keeps some columns of a step as the view `result`, and the batch query for the same.
    pub fn texts(&self, last: usize, columns: &str) -> (String, String) {
        let (mut job, mut parts) = (String::new(), Vec::new());
        for Step { view, materialized, ours, batch, .. } in &self.steps[..=last] {
            let kind = if *materialized { "MATERIALIZED VIEW" } else { "VIEW" };
            writeln!(job, "CREATE {kind} {} AS {ours};", view.name).unwrap();
            parts.push(format!("{} AS ({batch})", view.name));
        }
        let result = format!("SELECT {columns} FROM r{last}");
        (
            job + &format!("CREATE MATERIALIZED VIEW result AS {result};"),
            format!("WITH {}\n{result}", parts.join(",\n")),
        )
    }

    /// Often only some, so that the others are pruned, and rows become equal.
    pub fn result_columns(&mut self) -> String {
        let mut columns = vec![
            "k",
            "v",
            "s",
            "CAST(f * 4 AS BIGINT) AS quarters",
            "CAST(d * 100 AS BIGINT) AS cents",
            "CAST(t AS BIGINT) AS ms",
        ];
        if self.chance(3) {
            self.rng.shuffle(&mut columns);
            columns.truncate(self.rng.usize(1..4));
        }
        columns.join(", ")
    }

    /// No two of them contradict each other, which would leave a view with no table, and so with no watermark.
    pub fn condition(&mut self) -> &'static str {
        self.pick(&[
            "v > 0",
            "v % 2 = 0",
            "k <> 1",
            "s LIKE 'a%' OR v < 3",
            "f >= -0.5",
            "d < 2 OR d IS NULL",
            "k + v < 6",
            "COALESCE(k, 0) < 2",
            "v NOT IN (1, 4)",
            "v IS DISTINCT FROM k",
        ])
    }

    /// All but `t`, each as it is or computed.
    pub fn projection(&mut self) -> String {
        let k = self.pick(&["k", "k", "k", "v % 3", "COALESCE(k, 1)", "NULLIF(k, 2)"]);
        let v = self.pick(&["v", "v", "k", "v + k", "-v", "v / 2", "CASE WHEN k <> 0 THEN 6 / k ELSE v END"]);
        let s = self.pick(&["s", "s", "UPPER(s)", "s || 'x'", "SUBSTR(s, 1, 1)", "CAST(v AS VARCHAR)"]);
        let f = self.pick(&["f", "f", "f * 2", "f + v", "ABS(f)"]);
        let d = self.pick(&["d", "d", "CAST(d * 1.5 AS DECIMAL(12, 2))", "CAST(d + k AS DECIMAL(12, 2))"]);
        format!("{k} AS k, {v} AS v, {s} AS s, {f} AS f, {d} AS d")
    }

    /// `columns` in any order and directions.
    pub fn order(&mut self, columns: &[&str]) -> String {
        let mut columns = columns.to_vec();
        self.rng.shuffle(&mut columns);
        let directions = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"];
        Vec::from_iter(columns.iter().map(|column| format!("{column}{}", self.pick(&directions)))).join(", ")
    }

    /// An aggregate of the column's type. With `over`, it is a window function.
    pub fn aggregate(&mut self, column: &str, over: &str) -> String {
        let call = match column {
            "k" | "v" => self.pick(&[
                "COUNT(*)",
                "COUNT(s)",
                "SUM(v)",
                "MIN(v)",
                "MAX(v + k)",
                "COUNT(DISTINCT v)",
                "COUNT(DISTINCT s)",
                "SUM(DISTINCT v)",
                "BOOL_OR(v > 2)",
                "BOOL_AND(v > 0)",
            ]),
            "s" => self.pick(&[
                "MIN(s)",
                "MAX(s)",
                "FIRST_VALUE(s ORDER BY v DESC, s)",
                "LAST_VALUE(s ORDER BY f, s)",
            ]),
            "f" => self.pick(&["SUM(f)", "MIN(f)", "MAX(f)", "AVG(f)", "AVG(v)", "VAR_POP(v)", "STDDEV(f)"]),
            "d" => self.pick(&["SUM(d)", "AVG(d)", "MAX(d)", "SUM(DISTINCT d)"]),
            _ => self.pick(&["MIN(t)", "MAX(t)"]),
        };
        // The batch engine's variance of a sliding frame drifts.
        if !over.is_empty()
            && ["DISTINCT", "ORDER", "VAR", "STDDEV", "BOOL"].iter().any(|word| call.contains(word))
        {
            return self.aggregate(column, over);
        }
        let filter =
            if self.chance(4) { format!(" FILTER (WHERE {})", self.condition()) } else { String::new() };
        match column {
            "k" | "v" => format!("CAST({call}{filter}{over} AS BIGINT)"),
            "f" => format!("FLOOR({call}{filter}{over} * 4 + 0.001) / 4"),
            "d" => format!("CAST({call}{filter}{over} AS DECIMAL(12, 2))"),
            _ => format!("{call}{filter}{over}"),
        }
    }

    /// Each of `columns`, as a key or as an aggregate.
    pub fn grouped(&mut self, columns: &[&str], keys: &[&str]) -> String {
        let column = |column: &&str| match keys.contains(column) {
            true => (*column).to_owned(),
            false => format!("{} AS {column}", self.aggregate(column, "")),
        };
        Vec::from_iter(columns.iter().map(column)).join(", ")
    }

    /// All but `t`, each from either side of a join.
    pub fn either_side(&mut self) -> String {
        let column = |column| {
            format!("{} AS {column}", self.pick(&["l.#", "r.#", "COALESCE(l.#, r.#)"]).replace('#', column))
        };
        ["k", "v", "s", "f", "d"].map(column).join(", ")
    }

    /// Window functions over `window`, in the place of some columns. `by_rows` needs an order without ties.
    pub fn over(&mut self, window: &str, by_rows: bool, ranges: &[&str], looks_ahead: bool) -> String {
        let mut frames = Vec::from_iter(ranges.iter().map(|frame| format!("RANGE BETWEEN {frame}")));
        frames.push(String::new());
        let mut rows = vec![
            "UNBOUNDED PRECEDING AND CURRENT ROW",
            "UNBOUNDED PRECEDING AND 2 PRECEDING",
            "2 PRECEDING AND CURRENT ROW",
            "3 PRECEDING AND 1 PRECEDING",
            "CURRENT ROW AND CURRENT ROW",
        ];
        if looks_ahead {
            frames.push("RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING".to_owned());
            frames.push("ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING".to_owned());
            rows.extend(["1 PRECEDING AND 1 FOLLOWING", "1 FOLLOWING AND 3 FOLLOWING"]);
            rows.extend(["UNBOUNDED PRECEDING AND 1 FOLLOWING", "1 PRECEDING AND UNBOUNDED FOLLOWING"]);
        }
        frames.extend(rows.iter().filter(|_| by_rows).map(|frame| format!("ROWS BETWEEN {frame}")));
        let surely = self.pick(&["v", "s", "f", "d"]);
        let column = |column: &str| {
            let frame = frames[self.rng.usize(..frames.len())].clone();
            let framed = format!(" OVER ({window} {frame})");
            let call = match self.rng.u8(..6) {
                _ if column != surely && self.rng.bool() => column.to_owned(),
                0 if by_rows => {
                    let call = self.pick(
                        &["LAG(#)", "LAG(#, 3)", "LEAD(#)", "LEAD(#, 2)"][..if looks_ahead { 4 } else { 2 }],
                    );
                    format!("{} OVER ({window})", call.replace('#', column))
                }
                1 if by_rows => {
                    let (edge, nulls) = (self.pick(&["FIRST", "LAST"]), self.pick(&["", " IGNORE NULLS"]));
                    format!("{edge}_VALUE({column}){nulls}{framed}")
                }
                2 | 3 if column == "v" => {
                    let call = self.pick(
                        &["RANK()", "DENSE_RANK()", "ROW_NUMBER()", "LAG(v, 2, 7)"]
                            [..if by_rows { 4 } else { 2 }],
                    );
                    format!("CAST({call} OVER ({window}) AS BIGINT)")
                }
                _ => self.aggregate(column, &framed),
            };
            format!("{call} AS {column}")
        };
        format!("k, {}, t", ["v", "s", "f", "d"].map(column).join(", "))
    }
}

impl View {
    /// What two views have in common.
    pub fn and(&self, other: &Self) -> Self {
        Self {
            name: String::new(),
            appends: self.appends && other.appends,
            clocked: self.clocked || other.clocked,
            prompt: self.prompt && other.prompt,
            lags: self.lags || other.lags,
            unique: false,
            unfinished: self.unfinished || other.unfinished,
        }
    }

    /// After an operator that takes rows back.
    pub fn changing(&self) -> Self {
        Self { appends: false, unique: false, ..self.clone() }
    }
}
