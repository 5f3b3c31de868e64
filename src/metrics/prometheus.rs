//! Prometheus's text format, version 0.0.4.

use std::fmt::{Display, Write};
use std::time::Duration;

use super::{Histogram, Metrics, Status};

impl Status {
    const ALL: [Self; 6] =
        [Self::Starting, Self::Running, Self::Paused, Self::Finished, Self::Failing, Self::Stopped];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Finished => "finished",
            Self::Failing => "failing",
            Self::Stopped => "stopped",
        }
    }
}

impl Metrics {
    /// These figures in Prometheus's text format, for a program that has a metrics page of its own.
    ///
    /// ```
    /// let mut metrics = leister::metrics::Metrics::default();
    /// metrics.topology = "wordcount".into();
    /// metrics.replays = 2;
    /// assert!(metrics.to_prometheus().contains("leister_replays_total{topology=\"wordcount\"} 2\n"));
    /// ```
    pub fn to_prometheus(&self) -> String {
        self.to_prometheus_with(&[])
    }

    /// With further figures, each a name, its help and its value.
    pub(crate) fn to_prometheus_with(&self, further: &[(&str, &str, u64)]) -> String {
        let mut page = Page { text: String::new(), topology: escape(&self.topology) };
        let statuses = Status::ALL.map(|status| (status.as_str(), u64::from(status == self.status)));
        page.by("status", "status", "1 for what the topology is doing, else 0.", statuses);
        page.single("uptime_seconds", "Time since the topology started.", self.uptime.as_secs_f64());
        for &(name, help, value) in self.totals().iter().chain(further) {
            page.single(name, help, value);
        }
        let outcomes = [("answered", self.queries_answered), ("failed", self.queries_failed)];
        page.by("outcome", "queries_total", "Queries, by how they ended.", outcomes);
        self.write_parts(&mut page);
        page.histogram(
            "batch_duration_seconds",
            "From a batch's opening to its commit.",
            &self.batch_latency,
        );
        page.histogram("commit_duration_seconds", "Time in the stores, per commit.", &self.commit_latency);
        page.histogram(
            "query_duration_seconds",
            "From a query's arrival to its answer.",
            &self.query_latency,
        );
        page.text
    }

    fn totals(&self) -> [(&'static str, &'static str, u64); 7] {
        [
            ("workers", "Worker threads.", self.workers as u64),
            ("committed_txid", "The last committed batch.", self.committed),
            ("batches_in_flight", "Batches that are open and not yet committed.", self.batches_in_flight),
            ("replays_total", "Times that batches were discarded and tried again.", self.replays),
            ("rejected_total", "Records, tuples and keys that were set aside.", self.rejected),
            ("late_tuples_total", "Tuples that came after their window had closed.", self.late),
            ("cluster_sent_bytes_total", "Bytes sent to the other processes of a cluster.", self.bytes_sent),
        ]
    }

    fn write_parts(&self, page: &mut Page) {
        let records = self.spouts.iter().map(|spout| (&spout.name, spout.records));
        page.by("spout", "spout_records_total", "Records in committed batches.", records);
        let bytes = self.spouts.iter().map(|spout| (&spout.name, spout.bytes));
        page.by("spout", "spout_bytes_total", "Bytes in committed batches.", bytes);
        let lag = self.spouts.iter().filter_map(|spout| Some((&spout.name, spout.backlog?)));
        page.by("spout", "spout_lag", "Input not yet in a batch: bytes for files, else records.", lag);
        let keys = self.states.iter().map(|state| (&state.name, state.keys));
        page.by("state", "state_keys", "Keys that a state holds.", keys);
        let cache = self.states.iter().map(|state| (&state.name, state.cache_bytes));
        page.by("state", "state_cache_bytes", "Estimated memory of a state's cache.", cache);
        let tuples = self.operator_tuples.iter().copied().enumerate();
        page.by("operator", "operator_tuples_total", "Tuples into an operator, by its index.", tuples);
    }
}

struct Page {
    text: String,
    topology: String,
}

impl Page {
    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.describe(name, kind_of(name), help);
        self.sample(name, "", value);
    }

    fn by(
        &mut self,
        label: &str,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (impl Display, u64)>,
    ) {
        self.describe(name, kind_of(name), help);
        for (key, value) in rows {
            self.sample(name, &format!(",{label}=\"{}\"", escape(&key.to_string())), value);
        }
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.describe(name, "histogram", help);
        let mut total = 0;
        for (bound, count) in histogram.buckets() {
            total += count;
            let bound = if bound == Duration::MAX { "+Inf".into() } else { bound.as_secs_f64().to_string() };
            self.sample(format_args!("{name}_bucket"), &format!(",le=\"{bound}\""), total);
        }
        self.sample(format_args!("{name}_sum"), "", histogram.sum().as_secs_f64());
        self.sample(format_args!("{name}_count"), "", total);
    }

    fn describe(&mut self, name: &str, kind: &str, help: &str) {
        _ = writeln!(self.text, "# HELP leister_{name} {help}\n# TYPE leister_{name} {kind}");
    }

    fn sample(&mut self, name: impl Display, labels: &str, value: impl Display) {
        _ = writeln!(self.text, "leister_{name}{{topology=\"{}\"{labels}}} {value}", self.topology);
    }
}

fn kind_of(name: &str) -> &'static str {
    if name.ends_with("_total") { "counter" } else { "gauge" }
}

fn escape(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::SpoutMetrics;

    #[test]
    fn buckets_are_cumulative_and_end_at_infinity() {
        let mut metrics = Metrics { topology: "t".into(), ..Metrics::default() };
        for millis in [1, 2, 60_000] {
            metrics.query_latency.record(Duration::from_millis(millis));
        }
        let page = metrics.to_prometheus();
        for sample in [
            r#"bucket{topology="t",le="0.0005"} 0"#,
            r#"bucket{topology="t",le="0.001"} 1"#,
            r#"bucket{topology="t",le="30"} 2"#,
            r#"bucket{topology="t",le="+Inf"} 3"#,
            r#"sum{topology="t"} 60.003"#,
            r#"count{topology="t"} 3"#,
        ] {
            assert!(page.contains(&format!("leister_query_duration_seconds_{sample}\n")), "{sample}: {page}");
        }
    }

    #[test]
    fn names_stay_inside_their_labels_and_an_unknown_lag_is_left_out() {
        let spout = SpoutMetrics { name: "a\"} 1\nb\\".into(), records: 7, ..SpoutMetrics::default() };
        let page = Metrics { spouts: vec![spout], ..Metrics::default() }.to_prometheus();
        assert!(page.contains(r#"leister_spout_records_total{topology="",spout="a\"} 1\nb\\"} 7"#), "{page}");
        assert!(!page.contains("leister_spout_lag{"), "{page}");
    }
}
