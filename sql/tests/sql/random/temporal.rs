//! The operators that follow a watermark, each with its meaning in ordinary SQL.

use super::query::{ALL, Query, View};

const VALUES: [&str; 5] = ["k", "v", "s", "f", "d"];

/// In seconds.
pub enum Window {
    Hop { slide: i64, size: i64, offset: i64 },
    Cumulate { step: i64, size: i64, offset: i64 },
    Session { gap: i64, by_key: bool },
}

impl Query {
    /// A view whose `t` has a watermark, for an operator that follows it, and so leaves out the late rows.
    fn timed(&mut self, depth: u8) -> View {
        let Some(depth) = depth.checked_sub(1) else { return self.timed_table("") };
        let choice = self.rng.u8(..12);
        if choice >= 6 {
            return self.closing(depth, true);
        }
        let input = self.timed(depth);
        let name = input.name.clone();
        match choice {
            0 => self.calc(input),
            1 => self.unnest(input),
            2 => {
                let text =
                    format!("SELECT k, v, s, f, d, t {} AS t FROM {name}", self.pick(&["+ [2s]", "- [3s]"]));
                self.add_same("shift", View { lags: true, ..input }, &text)
            }
            3 if input.unique && !input.lags => {
                let ours = format!(
                    "SELECT {ALL} FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY t) AS n FROM {name}) WHERE n = 1"
                );
                let view = View { unfinished: true, ..self.closed(&input) };
                self.add("first", view, &ours, &format!("{ours} AND t < watermark()"))
            }
            _ => {
                let other = self.timed(depth.min(1));
                let text = format!("SELECT {ALL} FROM {name} UNION ALL SELECT {ALL} FROM {}", other.name);
                self.add_same("union", input.and(&other), &text)
            }
        }
    }

    fn timed_table(&mut self, more: &str) -> View {
        let unique = self.shape.unique;
        let view =
            View { appends: true, clocked: true, prompt: true, unique, unfinished: true, ..View::default() };
        let ours = format!("SELECT {ALL}{more} FROM {} WHERE NOT beat", self.pick(&["a", "b"]));
        self.add("table", view, &ours, &format!("{ours} AND NOT late"))
    }

    /// After an operator that waits for the watermark.
    fn closed(&self, input: &View) -> View {
        View { prompt: input.prompt && !input.lags && self.shape.aligned, unfinished: false, ..input.clone() }
    }

    /// With `timed`, its own `t` has a watermark.
    pub fn closing(&mut self, depth: u8, timed: bool) -> View {
        let choice = self.rng.u8(..12);
        if choice == 11 && !timed {
            return self.join_until(depth);
        }
        let input = self.timed(depth);
        match choice {
            0 | 1 if self.joins > 0 => self.interval_join(&input, depth, timed),
            2 if self.joins > 0 => self.window_join(&input, timed),
            3 => self.join_as_of(&input),
            4 => self.window_top(&input),
            5 | 6 if !timed && !input.lags => self.over_in_time(&input),
            _ => self.window_aggregate(&input),
        }
    }

    pub fn window(&mut self, or_session: bool) -> Window {
        let (length, offset) = (self.rng.i64(1..4), self.rng.i64(0..6).min(self.rng.i64(0..2) * 6));
        match self.rng.u8(..if or_session { 4 } else { 3 }) {
            0 => Window::Hop { slide: length + 1, size: length + 1, offset },
            1 => Window::Hop { slide: length, size: length + self.rng.i64(1..4), offset },
            2 => Window::Cumulate { step: length, size: length * self.rng.i64(1..4), offset },
            _ => Window::Session { gap: length, by_key: !self.chance(3) },
        }
    }

    /// Each row for each of its windows.
    pub fn windows(&mut self, input: &View, window: &Window) -> View {
        let name = &input.name;
        let repeated = |start: String, end: String, last: i64| {
            let rows = format!(
                "SELECT {ALL}, i, {start} AS window_start FROM {name}, (VALUES (0), (1), (2), (3)) n(i)"
            );
            format!(
                "SELECT {ALL}, window_start, {end} AS window_end FROM ({rows}) WHERE {end} > t AND i <= {last}"
            )
        };
        let (function, lengths, batch) = match *window {
            Window::Hop { slide, size, offset } => {
                let start = format!("t - (t - [{offset}s]) % [{slide}s] - i * [{slide}s]");
                let batch = repeated(start, format!("window_start + [{size}s]"), 3);
                match slide == size {
                    true => ("TUMBLE", format!("[{size}s], [{offset}s]"), batch),
                    false => ("HOP", format!("[{slide}s], [{size}s], [{offset}s]"), batch),
                }
            }
            Window::Cumulate { step, size, offset } => {
                let (start, end) = (
                    format!("t - (t - [{offset}s]) % [{size}s]"),
                    format!("window_start + (i + 1) * [{step}s]"),
                );
                (
                    "CUMULATE",
                    format!("[{step}s], [{size}s], [{offset}s]"),
                    repeated(start, end, size / step - 1),
                )
            }
            Window::Session { gap, by_key } => {
                let key = if by_key { "k" } else { "t - t" };
                let order = format!("OVER (PARTITION BY {key} ORDER BY t)");
                let begins = format!(
                    "SELECT {ALL}, CASE WHEN t - LAG(t) {order} < [{gap}s] THEN 0 ELSE 1 END AS begins FROM {name}"
                );
                let numbered = format!("SELECT {ALL}, SUM(begins) {order} AS n FROM ({begins})");
                let all = format!("OVER (PARTITION BY {key}, n)");
                let bounds = format!("MIN(t) {all} AS window_start, MAX(t) {all} + [{gap}s] AS window_end");
                ("SESSION", format!("[{gap}s]"), format!("SELECT {ALL}, {bounds} FROM ({numbered})"))
            }
        };
        let partition =
            if let Window::Session { by_key: true, .. } = window { " PARTITION BY k" } else { "" };
        let ours =
            format!("SELECT * FROM TABLE({function}(TABLE {name}{partition}, DESCRIPTOR(t), {lengths}))");
        let batch = format!("SELECT *, window_end - 1 AS window_time FROM ({batch})");
        self.add(function, View { unique: false, unfinished: true, ..input.clone() }, &ours, &batch)
    }

    fn window_aggregate(&mut self, input: &View) -> View {
        let window = self.window(true);
        let keys: &[&str] = [&["k"][..], &["k"], &[], &["k", "s"]][self.rng.usize(..4)];
        let (columns, by) =
            (self.grouped(&VALUES, keys), String::from_iter(keys.iter().map(|key| format!("{key}, "))));
        let time = self.pick(&["window_time", "window_time", "window_time", "window_end", "window_start"]);
        let time =
            if matches!(window, Window::Hop { .. }) || time != "window_start" { time } else { "window_time" };
        let filter = if self.chance(4) { self.condition() } else { "TRUE" };
        let windows = self.windows(input, &window).name;
        let text = |closed: &str| {
            let by = format!("{by}window_start, window_end, window_time");
            format!("SELECT {columns}, {time} AS t FROM {windows} WHERE ({filter}){closed} GROUP BY {by}")
        };
        let older = match window {
            Window::Hop { slide, size, offset: 0 } if slide == size => Some(("TUMBLE", format!("[{size}s]"))),
            Window::Hop { slide, size, offset: 0 } => Some(("HOP", format!("[{slide}s], [{size}s]"))),
            Window::Session { gap, by_key: true } if keys == ["k"] && filter == "TRUE" => {
                Some(("SESSION", format!("[{gap}s]")))
            }
            _ => None,
        };
        let ours = older.filter(|_| self.chance(3)).map_or(text(""), |(function, lengths)| {
            let bound = time.replace("window_", "").replace("time", "rowtime");
            let from =
                format!("FROM {} x WHERE {filter} GROUP BY {by}{function}(x.t, {lengths})", input.name);
            format!("SELECT {columns}, {function}_{bound}(x.t, {lengths}) AS t {from}")
        });
        let unique = keys == ["k"] || keys.is_empty() && !matches!(window, Window::Session { .. });
        let view = View { unique, lags: input.lags || time != "window_time", ..self.closed(input) };
        self.add("window aggregate", view, &ours, &text(" AND window_end <= watermark()"))
    }

    fn window_top(&mut self, input: &View) -> View {
        let window = self.window(true);
        let (windows, order) = (self.windows(input, &window).name, self.order(&VALUES));
        let partition = format!("PARTITION BY window_start, window_end{}", self.pick(&["", ", k"]));
        let numbered =
            format!("SELECT *, ROW_NUMBER() OVER ({partition} ORDER BY {order}) AS n FROM {windows}");
        let (v, count) = (self.pick(&["v", "CAST(n AS BIGINT)"]), self.rng.u8(1..4));
        let ours =
            format!("SELECT k, {v} AS v, s, f, d, window_time AS t FROM ({numbered}) WHERE n <= {count}");
        let view = View { unique: false, ..self.closed(input) };
        self.add("window top", view, &ours, &format!("{ours} AND window_end <= watermark()"))
    }

    fn over_in_time(&mut self, input: &View) -> View {
        let partition = self.pick(&["PARTITION BY k", "PARTITION BY k", ""]);
        let ranges = [
            "[2s] PRECEDING AND CURRENT ROW",
            "[5s] PRECEDING AND [1s] PRECEDING",
            "CURRENT ROW AND CURRENT ROW",
        ];
        let columns = self.over(
            &format!("{partition} ORDER BY t"),
            input.unique && !partition.is_empty(),
            &ranges,
            false,
        );
        let ours = format!("SELECT {columns} FROM {}", input.name);
        // Where the result is not used, no operator is left to drop the late rows. So it always is.
        let ours = format!("SELECT * FROM ({ours}) WHERE CONCAT(v, s, f, d) <> '?'");
        let view = View { clocked: false, ..self.closed(input) };
        self.add("over in time", view, &ours, &format!("{ours} AND t < watermark()"))
    }

    /// Only an inner join's rows all show at once.
    fn join_in_time(
        &mut self,
        label: &'static str,
        [left, right]: [&View; 2],
        on: &str,
        time: &str,
        timed: bool,
    ) -> View {
        self.joins = self.joins.saturating_sub(1);
        let kind =
            self.pick(&["INNER", "INNER", "LEFT", "ANTI", "RIGHT", "FULL"][..if timed { 4 } else { 6 }]);
        let key = self.pick(&["l.k = r.k AND ", "l.k = r.k AND ", "l.k = r.v AND ", ""]);
        let more = if kind == "INNER" { self.pick(&["", " AND l.v < r.v"]) } else { "" };
        let (sides, on) = ([&left.name, &right.name], format!("{key}{on}{more}"));
        let (columns, side) =
            (self.either_side(), if kind == "INNER" { self.pick(&["l", "r"]) } else { "l" });
        let text = match kind {
            "ANTI" => format!(
                "SELECT k, v, s, f, d, {time} AS t FROM {} l WHERE NOT EXISTS (SELECT 1 FROM {} r WHERE {on})",
                sides[0], sides[1]
            ),
            _ => format!(
                "SELECT {columns}, {side}.{time} AS t FROM {} l {kind} JOIN {} r ON {on}",
                sides[0], sides[1]
            ),
        };
        let both = left.and(right);
        self.add_same(
            label,
            View { prompt: both.prompt && kind == "INNER", lags: true, unfinished: false, ..both },
            &text,
        )
    }

    fn interval_join(&mut self, left: &View, depth: u8, timed: bool) -> View {
        let right = if self.chance(4) { left.clone() } else { self.timed(depth.min(1)) };
        let on = self.pick(&[
            "r.t BETWEEN l.t - [2s] AND l.t + [1s]",
            "r.t > l.t AND r.t < l.t + [4s]",
            "l.t BETWEEN r.t + [1s] AND r.t + [3s]",
            "r.t - [2s] >= l.t AND l.t + [5s] > r.t",
            "l.t = r.t",
        ]);
        self.join_in_time("interval join", [left, &right], on, "t", timed)
    }

    /// The bound is a column of one side.
    fn join_until(&mut self, depth: u8) -> View {
        let (rows, other) = (self.timed_table(", due"), self.timed(depth.min(1)));
        let on = self.pick(&["r.t BETWEEN l.t AND l.due", "r.t > l.t - [1s] AND r.t < l.due + [1s]"]);
        View { clocked: false, ..self.join_in_time("join until", [&rows, &other], on, "t", false) }
    }

    fn window_join(&mut self, left: &View, timed: bool) -> View {
        let (window, right) = (self.window(false), self.timed(0));
        let sides = [left, &right].map(|side| self.windows(side, &window));
        let on = "l.window_start = r.window_start AND l.window_end = r.window_end";
        // The starts of cumulating windows do not follow the watermark exactly, but their ends do.
        self.join_in_time("window join", [&sides[0], &sides[1]], on, "window_time", timed)
    }

    fn join_as_of(&mut self, left: &View) -> View {
        // A late version counts for the rows that still wait, so there are none.
        let rows = format!("FROM {} WHERE NOT beat AND NOT late", self.pick(&["a", "b"]));
        let table = View { appends: true, clocked: true, prompt: true, unique: true, ..View::default() };
        let mut versions = self.add_same("table", table, &format!("SELECT {ALL} {rows}"));
        if !self.shape.unique {
            let windows = self.windows(&versions, &Window::Hop { slide: 2, size: 2, offset: 0 }).name;
            let columns = self.grouped(&VALUES, &["k"]);
            let text = format!("SELECT {columns}, window_time AS t FROM {windows} GROUP BY k, window_time");
            versions = self.add_same("window aggregate", View { unfinished: true, ..versions }, &text);
        }
        let (kind, more) =
            (self.pick(&["INNER", "LEFT"]), self.pick(&["", "", " AND r.v > 0", " AND l.v <> r.v"]));
        let (from, name) =
            (format!("SELECT {}, l.t FROM {} l", self.either_side(), left.name), &versions.name);
        let ours = match kind == "LEFT" && more.is_empty() && self.rng.bool() {
            true => format!("{from} ASOF JOIN {name} r MATCH_CONDITION (l.t >= r.t) ON l.k = r.k"),
            false => format!("{from} {kind} JOIN {name} FOR SYSTEM_TIME AS OF l.t AS r ON l.k = r.k{more}"),
        };
        let periods = format!("SELECT *, LEAD(t) OVER (PARTITION BY k ORDER BY t) AS next FROM {name}");
        let on = format!("l.k = r.k AND r.t <= l.t AND (r.next IS NULL OR l.t < r.next){more}");
        let batch = format!("{from} {kind} JOIN ({periods}) r ON {on} WHERE l.t < watermark()");
        self.add("as of", View { unique: false, ..self.closed(left) }, &ours, &batch)
    }
}
