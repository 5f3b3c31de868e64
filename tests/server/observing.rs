//! What an operator sees of a job's data, and only when the job allows it.

use std::time::Duration;

use leister::metrics::Metrics;
use leister::spout::{LagUnit, Pusher};
use leister::time::{EventTime, Timestamp, Windows, Within};
use serde_json::{Value, json};

use crate::*;

type Event = (String, i64);

/// A state of every kind, over events that are rejected if their time is negative.
fn job(adjust: impl FnOnce(Config) -> Config) -> (Serving, Pusher<Event>) {
    let topology = Topology::new("events");
    let (spout, pusher) = PushSpout::<Event>::bounded(10_000);
    let (events, bad) = topology.new_stream("events", spout).try_map(|event| match event {
        (user, ..0) => Err(format!("the time of `{user}` is negative")),
        event => Ok(event.clone()),
    });
    bad.map(|_| ()).persistent_aggregate("bad", Opaque::with_log(), Count);
    let counts = events.clone().group_by_key().persistent_aggregate("counts", Opaque::with_log(), Count);
    #[cfg(feature = "views")]
    let _ = counts.view().materialize("view");
    let _ = (counts, topology.new_static_state("static", 1));
    let by_user = events.clone().group_by_key();
    let _ = by_user.persistent_rows::<_, _, ()>("rows", Opaque::with_log(), |_, rows, time: i64, _| {
        rows.insert(&(time, "x".to_owned()), &u128::MAX);
    });
    let rule = EventTime::lateness(Duration::from_secs(60));
    let (timed, _) = events.event_time(rule, |&(_, time)| Timestamp::from_millis(time));
    let by_user = || timed.clone().group_by(|(user, _)| user.clone());
    let _ = by_user().window("seconds", Opaque::with_log(), Windows::tumbling(Duration::from_secs(1)), Count);
    let within = Within::interval(Duration::ZERO, Duration::ZERO);
    let _ = by_user().join("pairs", Opaque::with_log(), by_user().map(|(_, time)| time), within);
    (serve(topology, adjust), pusher)
}

fn push(pusher: &Pusher<Event>, events: impl IntoIterator<Item = (impl ToString, i64)>) {
    let receipts =
        Vec::from_iter(events.into_iter().map(|(user, time)| pusher.send((user.to_string(), time))));
    receipts.into_iter().for_each(|receipt| _ = receipt.wait().unwrap());
}

/// The entries of every page.
fn browse(serving: &Serving, query: &str) -> Vec<Value> {
    let (mut entries, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let reply = get(serving.addr, &format!("/dashboard/state.json?{query}&cursor={next}"));
        let page: Value = serde_json::from_str(reply.ok()).unwrap();
        entries.extend(page["entries"].as_array().unwrap().clone());
        cursor = page["next"].as_str().map(Into::into);
    }
    entries
}

fn lines(entries: &[Value]) -> Vec<&str> {
    entries
        .iter()
        .flat_map(|entry| entry["lines"].as_array().unwrap())
        .map(|line| line.as_str().unwrap())
        .collect()
}

fn state<'a>(metrics: &'a Metrics, name: &str) -> &'a leister::metrics::StateMetrics {
    metrics.states.iter().find(|state| state.name == name).unwrap()
}

#[test]
fn by_default_no_key_or_text_is_shown() {
    let (serving, pusher) = job(|config| config);
    push(&pusher, [("secret", 100_000), ("secret", -1)]);
    push(&pusher, [("secret", 1)]);
    let shown = serving.running.client().metrics().recent_set_aside;
    assert_eq!(shown[0].cause, "the time of … is negative");
    assert!(shown.last().unwrap().late, "{shown:?}");
    for path in ["/metrics", "/dashboard/metrics.json"] {
        assert!(!get(serving.addr, path).ok().contains("secret"));
    }
    let refusal = get(serving.addr, "/dashboard/state.json?state=counts");
    refusal.assert_failed(403, "403 Forbidden", "only its declared queries");
}

#[test]
fn every_kind_of_state_is_paged_and_looked_up() {
    let (serving, pusher) = job(|config| config.browse_states(true).encode_exchanges(true));
    push(&pusher, (0..120).map(|user| (user, 0)).chain((1..60).map(|second| (7, second * 1000))));
    let views = cfg!(feature = "views").then_some(("view", 120));
    for (name, count) in
        [("counts", 120), ("rows", 120), ("pairs", 120), ("seconds", 179)].into_iter().chain(views)
    {
        assert_eq!(browse(&serving, &format!("state={name}")).len(), count, "{name}");
        assert!(browse(&serving, &format!("state={name}&key=nobody")).is_empty(), "{name}");
    }
    assert_eq!(
        browse(&serving, "state=counts&key=%227%22"),
        [json!({ "key": "\"7\"", "lines": ["60"], "rows": null })]
    );
    let rows = Vec::from_iter((0..60).map(|second| format!("[{},\"x\"]: {}", second * 1000, u128::MAX)));
    assert_eq!(lines(&browse(&serving, "state=rows&key=7")), rows);
    let cells =
        Vec::from_iter((0..60).map(|second| format!("from 1970-01-01T00:00:{second:02}Z: {{\"value\":1}}")));
    assert_eq!(lines(&browse(&serving, "state=seconds&key=7")), cells);
    let waiting = [r#"left, at 1970-01-01T00:00:00Z: ["8",0]"#, "right, at 1970-01-01T00:00:00Z: 0"];
    assert_eq!(lines(&browse(&serving, "state=pairs&key=8")), waiting);

    for (query, status, saying) in [
        ("state=static", 404, "there are: bad, counts"),
        ("state=bad&key=x", 400, "is no key of this state"),
        ("state=rows&key=7&cursor=AA", 400, "cursor"),
        ("state=counts&cursor=!", 400, "cursor"),
    ] {
        let reply = get(serving.addr, &format!("/dashboard/state.json?{query}"));
        assert!(reply.status == status && reply.body.contains(saying), "{reply:?}");
    }
}

#[test]
fn the_hot_key_the_workers_and_the_sizes_show() {
    let (serving, pusher) = job(|config| config.hot_keys(true));
    let client = serving.running.client();
    push(&pusher, (0..4000).map(|at| (if at % 2 == 0 { "h\"ot".to_owned() } else { at.to_string() }, at)));
    let metrics = client.metrics();
    for name in ["counts", "rows", "seconds", "pairs"] {
        let hottest = &state(&metrics, name).hot_keys[0];
        assert!(hottest.key == r#""h\"ot""# && (0.3..0.7).contains(&hottest.share), "{name}: {hottest:?}");
    }
    assert!(
        metrics.to_prometheus().contains(r#"share{topology="events",state="rows",key="\"h\\\"ot\""} 0."#)
    );
    assert!(metrics.by_worker.iter().all(|worker| worker.tuples > 1000 && !worker.busy.is_zero()));
    let tuples: u64 = metrics.by_worker.iter().map(|worker| worker.tuples).sum();
    assert_eq!((metrics.by_worker.len(), tuples), (2, metrics.operator_tuples.iter().sum()));
    eventually("the state has a size", || state(&client.metrics(), "counts").disk_bytes > Some(2000 * 5));
}

#[test]
fn lag_climbs_in_a_pause() {
    let (serving, pusher) = job(|config| config);
    let client = serving.running.client();
    push(&pusher, [("a", 0)]);
    client.pause().wait().unwrap();
    for lag in [1, 2, 3] {
        pusher.send(("a".into(), 0));
        eventually("the lag climbs", || client.metrics().spouts[0].lag == Some(lag));
    }
    let metrics = client.metrics();
    assert!(metrics.spouts[0].lag_unit == LagUnit::Records && metrics.since_commit.is_some());
    assert!(metrics.diagnosis.unwrap().contains("paused"));
    client.resume();
    eventually("the lag is gone", || client.metrics().spouts[0].lag == Some(0));
}

#[test]
fn an_idle_partition_is_named_and_a_later_state_waits_for_the_earlier() {
    let topology = Topology::new("idle");
    let timed = |name, idle_after| {
        let (spout, pusher) = PushSpout::<i64>::bounded(10);
        let rule = EventTime::lateness(Duration::ZERO).idle_after(idle_after);
        (topology.new_stream(name, spout).event_time(rule, |&time| Timestamp::from_millis(time)).0, pusher)
    };
    let (quiet, _quiet) = timed("quiet", Duration::from_millis(1));
    let (busy, pusher) = timed("busy", 10 * PATIENCE);
    let windows = |seconds| Windows::tumbling(Duration::from_secs(seconds));
    let first = quiet.merge(busy).window("first", Opaque::with_log(), windows(1), Count);
    let _ = first.closed_timed.window("second", Opaque::with_log(), windows(60), Count);
    let serving = serve(topology, |config| config);
    let watermark = |name| state(&serving.running.client().metrics(), name).watermark.clone().unwrap();
    eventually("the quiet spout is idle", || {
        pusher.send(2500).wait().unwrap();
        watermark("first").idle == ["quiet/pushed"]
    });
    let first = watermark("first");
    assert_eq!([first.time, first.next_close], [2500, 3000].map(|time| Some(Timestamp::from_millis(time))));
    assert_eq!(
        [first.held_by, watermark("second").held_by],
        ["busy/pushed", "state first"].map(|it| Some(it.into()))
    );
    assert!(
        get(serving.addr, "/metrics").ok().contains("idle_partitions{topology=\"idle\",state=\"first\"} 1\n")
    );
}
