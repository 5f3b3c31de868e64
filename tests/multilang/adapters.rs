//! Storm's own Python adapter and pystorm, as they are published. `.ci/multilang` installs them, and runs these.

use std::time::Duration;

use harness::PATIENCE;
use leister::testing::collect_with;
use leister::{Error, ShellBolt};

use crate::support::{HERE, assert_says, config};

fn bolt(adapter: &str, class: &str) -> ShellBolt {
    let python = std::env::var_os("ADAPTERS_PYTHON").expect("run `.ci/test multilang`");
    ShellBolt::new(python).args(["-B", &format!("{HERE}/with_{adapter}.py"), class]).timeout(PATIENCE)
}

/// Each word with its length, and each rejected line with the last line of its cause.
fn split(bolt: ShellBolt, workers: usize, lines: &[String]) -> Result<Vec<String>, Error> {
    let mut rows = collect_with(config(workers), lines.chunks(700).map(<[_]>::to_vec), |lines| {
        let (words, rejected) = lines.shell_bolt::<(String, usize)>(bolt.fields(["line"]));
        let rejected = rejected.map(|bad| format!("{}: {}", bad.tuple, bad.cause.lines().last().unwrap()));
        words.map(|(word, length)| format!("{word} {length}")).union(rejected)
    })?;
    rows.sort();
    Ok(rows)
}

#[test]
#[ignore = "needs the adapters"]
fn both_adapters_split_lines_and_reject_those_that_raise() {
    let (mut lines, mut expected) = (Vec::new(), Vec::new());
    for number in (1..=2000).map(|number: u32| number.to_string()) {
        if number.ends_with("00") {
            lines.push(format!("{number} poison"));
            expected.push(format!("{number} poison: ValueError: a bad word"));
        } else {
            lines.push(format!("{number}\nend\né🦀"));
            expected.extend([format!("{number} {}", number.len()), "end 3".into(), "é🦀 2".into()]);
        }
    }
    expected.sort();
    for (adapter, workers) in [("storm", 1), ("storm", 3), ("pystorm", 1), ("pystorm", 3)] {
        assert!(
            split(bolt(adapter, "Split"), workers, &lines).unwrap() == expected,
            "{adapter} on {workers}"
        );
    }
}

#[test]
#[ignore = "needs the adapters"]
fn a_bolt_that_exits_at_an_exception_fails_the_batch_with_its_traceback() {
    let error = split(bolt("pystorm", "Fragile"), 1, &["fine".into(), "poison".into()]).unwrap_err();
    assert_says(&error, &["has ended", "ValueError: a bad word"]);

    let divide = |by: [u32; 2]| {
        collect_with(config(1), [by], |by| by.shell_bolt::<u32>(bolt("storm", "Unanchored")).0)
    };
    assert_eq!(divide([5, 10]).unwrap(), [20, 10]);
    assert_says(&divide([5, 0]).unwrap_err(), &["has ended", "ZeroDivisionError"]);
}

#[test]
#[ignore = "needs the adapters"]
fn ticks_drive_a_batching_bolt() {
    let bolt = bolt("pystorm", "Total").tick(Duration::from_millis(1)).max_in_flight(500);
    let totals = collect_with(config(1), [1..=1000_u64], |numbers| numbers.shell_bolt::<u64>(bolt).0);
    assert_eq!(totals.unwrap(), [125_250, 375_250]);
}
