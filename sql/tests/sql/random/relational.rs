//! The operators that need no watermark.

use super::query::{ALL, Query, View};

const COLUMNS: [&str; 6] = ["k", "v", "s", "f", "d", "t"];

impl Query {
    /// Operators of any kind, up to `depth` of them one after another.
    pub fn any(&mut self, depth: u8) -> View {
        let Some(depth) = depth.checked_sub(1) else { return self.table() };
        let choice = self.rng.u8(..if self.only_changing { 16 } else { 28 });
        if choice >= 16 {
            return self.closing(depth, false);
        }
        let input = self.any(depth);
        match choice {
            0 => self.calc(input),
            1 | 2 => self.group(&input),
            3..6 if self.joins > 0 => self.join(&input, depth),
            3..8 => self.subquery(&input, depth),
            8 => self.set_operation(&input, depth),
            9 | 10 => self.top(&input),
            11 => self.unnest(input),
            12 if !input.clocked => self.updating_windows(&input),
            _ => self.updating_over(&input),
        }
    }

    fn table(&mut self) -> View {
        let name = if self.only_changing { "c" } else { self.pick(&["a", "b", "c"]) };
        let view = View { appends: name != "c", clocked: name != "c", prompt: true, ..View::default() };
        if !self.chance(8) {
            return self.add_same("table", view, &format!("SELECT {ALL} FROM {name} WHERE NOT beat"));
        }
        let (from, items) = match self.rng.u8(..3) {
            0 => (", UNNEST(x.items) AS u(item)", "items"),
            1 => (" CROSS JOIN UNNEST(items) AS u(item)", "items"),
            _ => (
                " LEFT JOIN UNNEST(x.items) AS u(item) ON TRUE",
                "CASE WHEN CARDINALITY(items) > 0 THEN items ELSE [CAST(NULL AS BIGINT)] END",
            ),
        };
        let ours = format!("SELECT item AS k, v, s, f, d, t FROM {name} x{from} WHERE NOT beat");
        self.add(
            "unnest",
            view,
            &ours,
            &format!("SELECT UNNEST({items}) AS k, v, s, f, d, t FROM {name} WHERE NOT beat"),
        )
    }

    pub fn calc(&mut self, input: View) -> View {
        let text = format!("SELECT {}, t FROM {} WHERE {}", self.projection(), input.name, self.condition());
        self.add_same("filter", View { unique: false, ..input }, &text)
    }

    pub fn unnest(&mut self, input: View) -> View {
        let name = &input.name;
        let ours = format!(
            "SELECT k, u.x AS v, s, f, d, t FROM {name} o CROSS JOIN UNNEST(ARRAY[o.k, o.v]) AS u(x)"
        );
        let batch = format!("SELECT k, k AS v, s, f, d, t FROM {name} UNION ALL SELECT {ALL} FROM {name}");
        self.add("unnest", View { unique: false, ..input }, &ours, &batch)
    }

    fn group(&mut self, input: &View) -> View {
        let name = &input.name;
        if self.chance(6) {
            let text = format!("SELECT DISTINCT {}, t FROM {name}", self.projection());
            return self.add_same("distinct", input.changing(), &text);
        }
        let keys = Vec::from_iter(
            COLUMNS.into_iter().filter(|&column| self.chance(if column == "k" { 2 } else { 6 })),
        );
        let by = if keys.is_empty() { String::new() } else { format!(" GROUP BY {}", keys.join(", ")) };
        let having = self.pick(&["", "", " HAVING COUNT(*) > 1", " HAVING SUM(x.v) < 5"]);
        let text = format!("SELECT {} FROM {name} x{by}{having}", self.grouped(&COLUMNS, &keys));
        let clocked = input.clocked && keys.contains(&"t");
        self.add_same("group", View { clocked, ..input.changing() }, &text)
    }

    /// Now and then the same view again.
    fn other(&mut self, input: &View, depth: u8) -> View {
        let depth = self.rng.u8(..=depth.min(2));
        if self.chance(5) { input.clone() } else { self.any(depth) }
    }

    fn on(&mut self) -> String {
        let keys =
            ["l.k = r.k", "l.k = r.k", "l.k = r.v", "l.k = r.k AND l.s = r.s", "l.k + 1 = r.k", "l.d = r.d"];
        let others = ["l.f = r.f", "l.k IS NOT DISTINCT FROM r.k", "l.v < r.k", "(l.v = r.v OR l.f = r.f)"];
        let more = ["", "", " AND l.v < r.v", " AND r.v > 0", " AND l.f < 1", " AND l.s <> r.s"];
        format!("{}{}", self.pick(&[&keys[..], &others].concat()), self.pick(&more))
    }

    fn join(&mut self, left: &View, depth: u8) -> View {
        self.joins -= 1;
        let (right, kind) = (self.other(left, depth), self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]));
        let (columns, time) = (self.either_side(), self.pick(&["l.t", "r.t"]));
        let filter =
            self.pick(&["", "", " WHERE r.v > 0", " WHERE l.v IS NULL OR r.k = 1", " WHERE r.k IS NULL"]);
        let text = format!(
            "SELECT {columns}, {time} AS t FROM {} l {kind} JOIN {} r ON {}{filter}",
            left.name,
            right.name,
            self.on()
        );
        let both = View { clocked: false, ..left.and(&right) };
        self.add_same("join", if kind == "INNER" { both } else { both.changing() }, &text)
    }

    fn subquery(&mut self, left: &View, depth: u8) -> View {
        let right = self.other(left, depth);
        let (from, on) = (format!("FROM {} r", right.name), self.on());
        let scope = self.pick(&["r.v > 1", "r.v > 4", "r.k = 1", "r.k = l.k"]);
        let (choice, not) = (self.rng.u8(..8), self.pick(&["", "NOT "]));
        let same = |text: String| (text.clone(), text);
        let (ours, batch) = match choice {
            0..3 => same(format!("{not}EXISTS (SELECT 1 {from} WHERE {on})")),
            3..6 => {
                let unknown = if not.is_empty() { "" } else { " OR r.v IS NULL OR l.v IS NULL" };
                (
                    format!("l.v {not}IN (SELECT r.v {from} WHERE {scope})"),
                    format!("{not}EXISTS (SELECT 1 {from} WHERE {scope} AND (r.v = l.v{unknown}))"),
                )
            }
            6 => same(format!(
                "l.v <= (SELECT {}(r.v) {from} WHERE {scope})",
                self.pick(&["MAX", "AVG", "COUNT"])
            )),
            _ => same(format!("l.v >= (SELECT COUNT(*) {from} WHERE r.k = l.k)")),
        };
        let or = self.pick(&["", "", " OR l.f > 0"]);
        let [ours, batch] =
            [ours, batch].map(|it| format!("SELECT {ALL} FROM {} l WHERE {it}{or}", left.name));
        let both = View { clocked: false, ..left.and(&right) };
        let is_semi = choice < 6 && not.is_empty() && or.is_empty();
        self.add("subquery", if is_semi { both } else { both.changing() }, &ours, &batch)
    }

    fn set_operation(&mut self, left: &View, depth: u8) -> View {
        let (right, how) =
            (self.other(left, depth), self.pick(&["UNION ALL", "UNION", "INTERSECT", "EXCEPT"]));
        let both = left.and(&right);
        if how.starts_with("UNION") {
            let text = format!("SELECT {ALL} FROM {} {how} SELECT {ALL} FROM {}", left.name, right.name);
            return self.add_same("union", if how == "UNION" { both.changing() } else { both }, &text);
        }
        let pairs = format!("SELECT k, v FROM {} {how} SELECT k, v FROM {}", left.name, right.name);
        let rest = "CAST(k AS VARCHAR) AS s, CAST(v AS DOUBLE) AS f, CAST(v AS DECIMAL(12, 2)) AS d";
        let text = |time| format!("SELECT k, v, {rest}, {time} AS t FROM ({pairs})");
        let view = View { clocked: false, ..both.changing() };
        self.add("except", view, &text("TO_TIMESTAMP_LTZ(100 + k, 0)"), &text("(100 + k) * 1000"))
    }

    fn top(&mut self, input: &View) -> View {
        let (name, order, count) =
            (&input.name, self.order(&COLUMNS), self.pick(&["0", "1", "1", "2", "3", "40"]));
        let partition = self.pick(&["", "PARTITION BY k", "PARTITION BY s, v % 2"]);
        let text = match self.rng.u8(..6) {
            0 => format!("SELECT {ALL} FROM {name} ORDER BY {order} LIMIT {count}"),
            1 => format!("SELECT {ALL} FROM {name} ORDER BY {order} LIMIT 3 OFFSET 2"),
            2 => {
                format!("SELECT DISTINCT ON (k) {ALL} FROM {name} ORDER BY k, {}", self.order(&COLUMNS[1..]))
            }
            _ => {
                let number = format!("CAST(ROW_NUMBER() OVER ({partition} ORDER BY {order}) AS BIGINT)");
                let (v, limit) = (
                    self.pick(&["v", "n"]),
                    self.pick(&["n <= #", "n <= #", "n = #", "n < # + 2", "# >= n"]),
                );
                let limit = limit.replace('#', count);
                format!(
                    "SELECT k, {v} AS v, s, f, d, t FROM (SELECT *, {number} AS n FROM {name}) WHERE {limit}"
                )
            }
        };
        self.add_same("top", View { clocked: false, ..input.changing() }, &text)
    }

    fn updating_over(&mut self, input: &View) -> View {
        let partition = self.pick(&["", "PARTITION BY k", "PARTITION BY k", "PARTITION BY v % 2, k"]);
        let ranges = [
            "2 PRECEDING AND CURRENT ROW",
            "1 PRECEDING AND 1 FOLLOWING",
            "3 PRECEDING AND 1 PRECEDING",
            "1 FOLLOWING AND 2 FOLLOWING",
            "UNBOUNDED PRECEDING AND 1 FOLLOWING",
            "CURRENT ROW AND CURRENT ROW",
        ];
        let times = ["[2s] PRECEDING AND CURRENT ROW", "[3s] PRECEDING AND [1s] FOLLOWING"];
        let (order, ranges): (&[&str], &[&str]) = match self.rng.u8(..6) {
            0 | 1 => (&["v"], &ranges),
            2 if !input.clocked => (&["t"], &times),
            _ => (&COLUMNS, &[]),
        };
        let window = format!("{partition} ORDER BY {}", self.order(order));
        let text =
            format!("SELECT {} FROM {}", self.over(&window, order.len() > 1, ranges, true), input.name);
        self.add_same("over", View { clocked: false, ..input.changing() }, &text)
    }

    /// Without a watermark, windows are groups like any others.
    fn updating_windows(&mut self, input: &View) -> View {
        let window = self.window(false);
        let windows = self.windows(input, &window);
        let columns = self.grouped(&COLUMNS[..5], &["k"]);
        let text = format!(
            "SELECT {columns}, window_end AS t FROM {} GROUP BY k, window_start, window_end",
            windows.name
        );
        self.add_same("updating windows", input.changing(), &text)
    }
}
