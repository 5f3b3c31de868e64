//! A child that keeps to the protocol.

use std::collections::BTreeMap;
use std::time::Duration;

use leister::prelude::*;
use leister::testing::collect_with;
use leister::time::{EventTime, Timestamp};
use leister::{Data, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{assert_says, child, config, orders, run};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    page: String,
    count: u64,
}

fn through<T: Data + Clone + Sync, U: Data + Clone>(flag: &str, tuple: T) -> U {
    collect_with(config(1), [[tuple]], |tuples| tuples.shell_bolt(child().args([flag])).0).unwrap().remove(0)
}

#[test]
fn a_rust_tuple_is_several_values_and_anything_else_is_one() {
    let visit = Visit { page: "/".into(), count: u64::MAX };
    assert_eq!(through::<_, String>("--mirror", (1, 'a', None::<u8>)), r#"[1, "a", null]"#);
    assert_eq!(through::<_, String>("--mirror", vec![1, 2]), "[[1, 2]]");
    assert_eq!(
        through::<_, String>("--mirror", visit.clone()),
        r#"[{"page": "/", "count": 18446744073709551615}]"#
    );

    assert_eq!(through::<_, Visit>("--echo", visit.clone()), visit);
    assert_eq!(through::<_, Visit>("--echo", ('/', u64::MAX)), visit);
    assert_eq!(through::<_, (Vec<u8>,)>("--echo", (vec![1],)), (vec![1],));
    assert_eq!(through::<_, Vec<Vec<u8>>>("--echo", Vec::<u8>::new()), Vec::<Vec<u8>>::new());
    let awkward = ("\nend\n\"é🦀\0".to_owned(), 0.1 + 0.2);
    assert_eq!(through::<_, (String, f64)>("--echo", awkward.clone()), awkward);
}

#[test]
fn the_handshake_describes_the_task_and_no_shell_reads_the_arguments() {
    let args = ["two words", "$HOME; exit 3", "*", "'"];
    let bolt = child().args(args).env("GREETING", "hello").conf("limit", 3).fields(["order", "text"]);
    let rows = collect_with(config(2), [orders(&[("setup", "")])], |orders| {
        orders
            .map(|(_, text)| text)
            .global()
            .map(|text| ("setup", text))
            .shell_bolt::<String>(bolt)
            .0
            .name("greeter")
    });
    let setup: Value = serde_json::from_str(&rows.unwrap()[0]).unwrap();
    assert_eq!((&setup["args"], &setup["env"]), (&json!(args), &json!("hello")));
    assert_eq!(
        setup["conf"],
        json!({"limit": 3, "topology.name": "collect", "topology.message.timeout.secs": 120})
    );
    let context = json!({
        "taskid": 1,
        "componentid": "greeter",
        "task->component": {"0": "input", "1": "greeter", "2": "greeter"},
        "streams": ["default"],
        "source->stream->fields": {"input": {"default": ["order", "text"]}},
    });
    assert_eq!(setup["context"], context);
}

#[test]
fn many_tuples_are_in_flight_and_the_output_keeps_their_order() {
    let texts: Vec<_> = (0..200).map(|number| number.to_string()).collect();
    let batch: Vec<_> = texts.iter().map(|text| ("hold", &**text)).chain([("release", "")]).collect();
    assert_eq!(run(child(), &batch).unwrap(), [texts.clone(), vec!["200 held".into()]].concat());
}

#[test]
fn no_more_than_max_in_flight_are_sent() {
    let batch = [("hold", "a"), ("hold", "b"), ("release", "")];
    assert_eq!(run(child().max_in_flight(3), &batch).unwrap(), ["a", "b", "2 held"]);
    let error = run(child().max_in_flight(2).timeout(Duration::from_secs(1)), &batch).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
}

#[test]
fn no_pipe_fills_up_for_good() {
    let text = "x".repeat(100_000);
    let batch = [("split", &*text), ("ask", &text), ("chatter", &text)].repeat(10);
    assert!(run(child(), &batch).unwrap() == vec![text.clone(); 30]);
}

#[test]
fn a_failed_tuple_is_rejected_without_what_was_emitted_for_it() {
    let batch = [("unanchored", "a"), ("fail", "why"), ("unanchored", "b"), ("fail", ""), ("split", "c d")];
    let expected = ["a", "b", "c", "d", "why is rejected: why", " is rejected: the child failed the tuple"];
    assert_eq!(run(child(), &batch).unwrap(), expected);

    let unread = collect_with(config(1), [orders(&batch)], |orders| orders.shell_bolt::<String>(child()).0);
    let error = unread.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_says(&error, &["why; to carry on past it, read the rejected stream of `shell_bolt`"]);
}

#[test]
fn a_tuple_that_cannot_be_sent_is_rejected() {
    let rows = run(child(), &[("split", "a"), ("split", &"x".repeat(16 << 20)), ("split", "b")]).unwrap();
    assert_eq!(rows, ["a", "b", "xxxxxxxxx is rejected: as JSON, the tuple is over the limit of 16 MiB"]);

    let causes = collect_with(config(1), [[BTreeMap::from([((1, 2), 3)])]], |maps| {
        maps.shell_bolt::<String>(child()).1.map(|bad| bad.cause)
    });
    assert!(causes.unwrap()[0].starts_with("the tuple is not JSON"));
}

#[test]
fn output_has_the_time_of_its_tuple() {
    let batch =
        [(1, "hold", "a"), (2, "unanchored", "b"), (3, "hold", "c"), (4, "release", ""), (5, "split", "d e")];
    let rows = collect_with(config(1), [batch], |tuples| {
        let (timed, _) =
            tuples.event_time(EventTime::lateness(Duration::ZERO), |it| Timestamp::from_millis(it.0));
        let (made, _) = timed.map(|(_, order, text)| (order, text)).shell_bolt::<String>(child());
        made.into_stream().map(|(time, text)| format!("{} {text}", time.as_millis()))
    });
    assert_eq!(rows.unwrap(), ["1 a", "2 b", "3 c", "4 2 held", "5 d", "5 e"]);
}

#[test]
fn event_time_can_come_from_a_child() {
    let rows = collect_with(config(2), [0..500_i64, 500..1000], |numbers| {
        let (numbers, _) = numbers.shell_bolt::<i64>(child().args(["--echo"]));
        let (timed, _) =
            numbers.event_time(EventTime::lateness(Duration::ZERO), |&it| Timestamp::from_millis(it));
        let windows = leister::time::Windows::tumbling(Duration::from_millis(250));
        timed.window("counts", Opaque::memory(), windows, Count).closed.map(|closed| closed.value)
    });
    assert_eq!(rows.unwrap(), [250; 4]);
}
