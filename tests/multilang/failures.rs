//! A child that dies, hangs or prints rubbish.

use std::collections::BTreeMap;
use std::time::Duration;

use leister::prelude::*;
use leister::testing::collect_with;
use leister::{ErrorKind, ShellBolt};

use crate::support::{assert_says, child, config, orders, run};

#[test]
fn a_death_fails_the_batch_with_the_end_of_stderr() {
    for order in ["die", "die, leaving a child", "fail and die"] {
        let error = run(child(), &[("split", "a"), (order, "")]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_says(
            &error,
            &["`shell_bolt` at ", "the child `python3` has ended (exit status: 1)", "last words"],
        );
        assert!(error.to_string().len() < 10_000 && !error.to_string().contains("early words"));
    }
    let error = run(ShellBolt::new("python3").args(["absent.py"]), &[("split", "a")]).unwrap_err();
    assert_says(&error, &["has ended", "absent.py"]);
}

#[test]
fn a_failed_tuple_and_a_death_fail_the_batch_although_the_rejected_stream_is_unread() {
    let batch = orders(&[("fail and die", "")]);
    let error =
        collect_with(config(1), [batch], |orders| orders.shell_bolt::<String>(child()).0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_says(&error, &["last words"]);
}

#[test]
fn a_hang_fails_the_batch_with_stderr() {
    // On a busy machine, the time can run out before the child has started.
    let mut timeout = Duration::from_millis(250);
    let mut until_started = |order| loop {
        let error = run(child().timeout(timeout), &[(order, ""), ("split", "a")]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
        let text = error.to_string();
        if text.contains("has not acked or failed any of 2 tuples")
            && (order != "hang" || text.contains("last words"))
        {
            break;
        }
        timeout *= 2;
        assert!(timeout < harness::PATIENCE, "{error}");
    };
    until_started("hang");
    until_started("babble");

    let mute = ShellBolt::new("sleep").args(["300"]).timeout(Duration::from_millis(50));
    assert_says(
        &run(mute, &[("split", "a")]).unwrap_err(),
        &["has not answered the handshake within its `timeout`"],
    );
}

#[test]
fn rubbish_fails_the_batch_with_stderr() {
    for (printed, cause) in [
        ("hello", "printed `hello`: it is not a JSON object"),
        ("{oops\nend", "printed `{oops`: key must be a string"),
        (r#"{"command": "dance"}"#, "it is no command of a bolt"),
        (r#"{"command": "ack"}"#, "it has no id"),
        (r#"{"command": "ack", "id": "99"}"#, "acked tuple 99, which"),
        (r#"{"command": "ack", "id": "ID"}"#, "acked tuple 1, which it has answered already"),
        (r#"{"command": "emit", "tuple": "a"}"#, "its `tuple` is not an array"),
        (r#"{"command": "emit", "tuple": [7]}"#, "emitted `[7]`, which is not a `alloc::string::String`"),
        (r#"{"command": "emit", "tuple": ["a"], "anchors": ["99"]}"#, "anchored to tuple 99"),
        (r#"{"command": "emit", "tuple": ["a"], "stream": "other"}"#, "only the default stream"),
        (r#"{"command": "emit", "tuple": ["a"], "task": 3}"#, "no direct emit"),
    ] {
        let printed = if printed.ends_with('}') { format!("{printed}\nend") } else { printed.to_owned() };
        let error = run(child(), &[("print", &printed)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_says(&error, &[cause, "last words"]);
    }
}

#[test]
fn an_emit_after_the_last_ack_is_not_lost_silently() {
    assert_says(&run(child(), &[("ack first", "a")]).unwrap_err(), &["emit first, and then ack"]);
}

#[test]
fn endless_output_is_cut_off() {
    assert_says(&run(child(), &[("endless line", "")]).unwrap_err(), &["a message of over 16 MiB"]);
    assert_says(&run(child(), &[("flood", "")]).unwrap_err(), &["has emitted over 64 MiB"]);
}

#[test]
fn what_cannot_start_is_named_without_its_secrets() {
    for (bolt, cause) in [
        (
            ShellBolt::new("no-such-program").args(["secret"]),
            "the program `no-such-program` cannot be started",
        ),
        (ShellBolt::new("python3 child.py"), "give the arguments to `args`"),
        (child().current_dir("no-such-folder"), "no-such-folder, is not a folder"),
    ] {
        let bolt = bolt.env("KEY", "secret").conf("key", "secret");
        let error = run(bolt.clone(), &[("split", "a")]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(&error, &[cause]);
        assert!(!format!("{bolt:?} {error}").contains("secret"));
    }
}

#[test]
fn bad_settings_are_refused_at_start() {
    for (bolt, setting) in [
        (child().max_in_flight(0), "`max_in_flight`"),
        (child().max_in_flight(65_537), "`max_in_flight`"),
        (child().timeout(Duration::ZERO), "`timeout`"),
        (child().tick(Duration::ZERO), "`tick`"),
        (child().conf("pairs", BTreeMap::from([((1, 2), 3)])), "`pairs`"),
    ] {
        let error = run(bolt, &[]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Topology);
        assert_says(&error, &[setting]);
    }
}

#[test]
fn counts_stay_exact_as_children_fail_and_start_again() {
    for workers in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        let mut input = orders(&[("split", "a b a")]);
        input.resize(1000, input[0].clone());
        for (at, order) in [(150, "die once"), (420, "print once"), (999, "fail and die once")] {
            input.insert(at, (order, format!("after-{at}")));
        }
        let topology = Topology::new("words");
        let orders = topology.new_stream("orders", FixedBatchSpout::new(100, input));
        let (words, rejected) = orders.shell_bolt::<String>(child().current_dir(folder.path()));
        let counts =
            words.group_by(String::clone).persistent_aggregate("counts", Transactional::memory(), Count);
        let rejected = rejected.persistent_aggregate("rejected", Opaque::memory(), Count);

        let running = topology.start(config(workers).max_retries(5)).unwrap();
        let client = running.client();
        client.drained().wait().unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
        let mut counts = client.scan(&counts).wait().unwrap().value;
        counts.sort();
        let expected = [("a", 2000), ("after-150", 1), ("after-420", 1), ("after-999", 1), ("b", 1000)];
        assert_eq!(counts, expected.map(|(word, count)| (word.to_owned(), count)));
        assert_eq!(client.get(&rejected, ()).wait().unwrap().value.unwrap_or(0), 0);
    }
}

#[test]
fn a_failure_in_a_request_fails_that_request_alone() {
    let topology = Topology::new("orders");
    let orders = topology.new_drpc_stream("obey").map(|order| (order, "why"));
    orders.shell_bolt::<String>(child()).0.reply();
    let running = topology.start(config(2)).unwrap();
    let obey = |order| running.execute("obey", order).map(|answer| answer.value);

    let first = obey("pid").unwrap();
    assert_says(&obey("fail").unwrap_err(), &["why"]);
    assert_eq!(obey("pid").unwrap(), first);
    assert_says(&obey("die").unwrap_err(), &["has ended", "last words"]);
    assert_eq!(obey("split").unwrap(), r#"[["why"]]"#);
    assert_ne!(obey("pid").unwrap(), first);
}
