//! Prometheus's text format, version 0.0.4.
//!
//! Not `prometheus-client`: this prints a snapshot, and so needs no registry.

use std::fmt::{Display, Write};
use std::time::Duration;

use super::{Histogram, Metrics, Status, WatermarkMetrics};
use crate::spout::LagUnit;
use crate::time::Timestamp;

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
        page.single("standby", "1 while it waits for another run to stop, else 0.", u8::from(self.standby));
        let age = self.since_commit.unwrap_or(self.uptime).as_secs_f64();
        page.single("last_commit_age_seconds", "Time since the last commit, or else the start.", age);
        let writing = self.writing_for.unwrap_or_default().as_secs_f64();
        page.single("write_age_seconds", "How long the write that is under way has taken.", writing);
        for &(name, help, value) in self.totals().iter().chain(further) {
            page.single(name, help, value);
        }
        let outcomes = [("answered", self.queries_answered), ("failed", self.queries_failed)];
        page.by("outcome", "queries_total", "Queries, by how they ended.", outcomes);
        self.write_parts(&mut page);
        self.write_watermarks(&mut page);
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

    fn totals(&self) -> [(&'static str, &'static str, u64); 9] {
        let coordinates = self.members.first().is_some_and(|member| member.is_own);
        [
            ("workers", "Worker threads.", self.workers as u64),
            ("committed_txid", "The last committed batch.", self.committed),
            ("batches_in_flight", "Batches that are open and not yet committed.", self.batches_in_flight),
            ("replays_total", "Times that batches were discarded and tried again.", self.replays),
            ("rejected_total", "Records, tuples and keys that were set aside.", self.rejected),
            ("late_tuples_total", "Tuples that came after their window had closed.", self.late),
            ("cluster_sent_bytes_total", "Bytes sent to the other processes of a cluster.", self.bytes_sent),
            ("cluster_members", "The processes of its cluster's last attempt.", self.members.len() as u64),
            (
                "cluster_coordinator",
                "1 if this process coordinated that attempt, else 0.",
                coordinates.into(),
            ),
        ]
    }

    fn write_parts(&self, page: &mut Page) {
        let records = self.spouts.iter().map(|spout| (&spout.name, spout.records));
        page.by("spout", "spout_records_total", "Records in committed batches.", records);
        let bytes = self.spouts.iter().map(|spout| (&spout.name, spout.bytes));
        page.by("spout", "spout_bytes_total", "Bytes in committed batches.", bytes);
        let lag = self.spouts.iter().filter_map(|spout| Some((&spout.name, spout.lag?)));
        page.by("spout", "spout_lag", "Input that has not committed: bytes for files, else records.", lag);
        for (name, unit) in [("spout_lag_bytes", LagUnit::Bytes), ("spout_lag_records", LagUnit::Records)] {
            let spouts = self.spouts.iter().filter(|spout| spout.lag_unit == unit);
            let lag = spouts.filter_map(|spout| Some((&spout.name, spout.lag?)));
            page.by("spout", name, "The lag of the spouts that count it in this unit.", lag);
        }
        let warnings = self.spouts.iter().map(|spout| (&spout.name, spout.warnings.len()));
        page.by("spout", "spout_warnings", "Causes that keep input from being read.", warnings);
        let keys = self.states.iter().map(|state| (&state.name, state.keys));
        page.by("state", "state_keys", "Keys that a state holds.", keys);
        let cache = self.states.iter().map(|state| (&state.name, state.cache_bytes));
        page.by("state", "state_cache_bytes", "Estimated memory of a state's cache.", cache);
        let tuples = self.operator_tuples.iter().copied().enumerate();
        page.by("operator", "operator_tuples_total", "Tuples into an operator, by its index.", tuples);
        let disk = self.states.iter().filter_map(|state| Some((&state.name, state.disk_bytes?)));
        page.by("state", "state_disk_bytes", "What a state takes on disk.", disk);
        let hot = self
            .states
            .iter()
            .flat_map(|state| state.hot_keys.iter().map(|hot| (&*state.name, &*hot.key, hot.share)));
        page.by_state("key", "hot_key_share", "A key's share of a state's recent tuples.", hot);
        let tuples = self.by_worker.iter().map(|worker| (worker.index, worker.tuples));
        page.by("worker", "worker_tuples_total", "Tuples into a worker's operators.", tuples);
        let busy = self.by_worker.iter().map(|worker| (worker.index, worker.busy.as_secs_f64()));
        page.by("worker", "worker_busy_seconds_total", "Time that a worker has spent on batches.", busy);
    }

    fn write_watermarks(&self, page: &mut Page) {
        fn seconds(time: Timestamp) -> f64 {
            time.as_millis() as f64 / 1000.0
        }
        let timed = || self.states.iter().filter_map(|state| Some((&*state.name, state.watermark.as_ref()?)));
        let mut write = |name, help, figure: fn(&WatermarkMetrics) -> Option<f64>| {
            page.by("state", name, help, timed().filter_map(|(state, it)| Some((state, figure(it)?))));
        };
        write("watermark_seconds", "A state's watermark, since 1970.", |it| it.time.map(seconds));
        write("next_close_seconds", "The watermark at which something is next due.", |it| {
            it.next_close.map(seconds)
        });
        write("watermark_stuck_seconds", "How long a quiet partition has kept windows open.", |it| {
            Some(it.stuck_for.unwrap_or_default().as_secs_f64())
        });
        write("idle_partitions", "Partitions that a watermark does not wait for.", |it| {
            Some(it.idle_count as f64)
        });
        let holders = timed().filter_map(|(state, it)| Some((state, it.held_by.as_deref()?, 1.0)));
        page.by_state("partition", "watermark_holder", "1 for what a watermark waits for.", holders);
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
        rows: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        self.describe(name, kind_of(name), help);
        for (key, value) in rows {
            self.sample(name, &format!(",{label}=\"{}\"", escape(&key.to_string())), value);
        }
    }

    /// Each row is a state, the value of `label`, and the figure.
    fn by_state<'a>(
        &mut self,
        label: &str,
        name: &str,
        help: &str,
        rows: impl Iterator<Item = (&'a str, &'a str, f64)>,
    ) {
        self.describe(name, kind_of(name), help);
        for (state, key, value) in rows {
            self.sample(name, &format!(",state=\"{}\",{label}=\"{}\"", escape(state), escape(key)), value);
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
