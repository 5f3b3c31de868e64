use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use harness::eventually;
use harness::sinks::{child, child_argument};
use leister::Rejected;
use leister::spout::Spout;
use leister_formats::Format;
use leister_rabbitmq::{RabbitQueueSpout, RabbitStreamSpout};
use test_rabbitmq::Queue;

use crate::queues;
use crate::support::{Copier, RABBIT, name, numbers, patient, stream, texts};

const ROUNDS: u32 = 8;
const NUMBERS: u32 = ROUNDS * 199;

/// In a child process, runs the job until it is killed.
fn serve_if_child<S: Spout<Item = u32>>(spout: impl Fn(&str, &str) -> S) {
    let Some(argument) = child_argument() else { return };
    let [from, to, input, good, bad, data] = argument.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        panic!()
    };
    let _copier = Copier::start(spout(from, input), &patient(to), [good, bad], Path::new(data));
    std::thread::sleep(Duration::from_secs(300));
    std::process::exit(1);
}

/// Kills the job in mid-run again and again, and then runs it to the end. Gives its count, rows and dead letters.
fn copy_through_kills(
    url: &str,
    input: &Queue,
    bounded: impl Spout<Item = u32>,
) -> (u64, Vec<String>, Vec<String>) {
    let (good, bad, data) = (stream(), stream(), tempfile::tempdir().unwrap());
    let to = RABBIT.stream_url();
    let argument = [url, &to, &input.name, &good.name, &bad.name, data.path().to_str().unwrap()].join(" ");
    let written =
        || RABBIT.segments(&good.name).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..ROUNDS {
        input.write(texts(round * 199..(round + 1) * 199).into_iter().chain(["x".into()]));
        let before = written();
        let mut job = child(&argument).stdout(Stdio::null()).spawn().unwrap();
        eventually("rows come out", || {
            assert_eq!(job.try_wait().unwrap(), None);
            written() > before + 1000
        });
        std::thread::sleep(Duration::from_millis(random.u64(..20)));
        job.kill().unwrap();
        job.wait().unwrap();
        eventually("the broker has noticed", || input.counts().1 == 0);
    }
    let copier = Copier::start(bounded, &patient(to), [&good.name, &bad.name], data.path());
    copier.running.client().drained().wait().unwrap();
    let count = copier.counted().unwrap();
    copier.running.shutdown().unwrap();
    (count, good.bodies(), bad.bodies())
}

#[test]
fn a_stream_is_copied_once_and_in_order_through_kills() {
    serve_if_child(|url, input| RabbitStreamSpout::new(patient(url), [input]).decode(Format::json()));
    let input = stream();
    let (count, good, bad) = copy_through_kills(&RABBIT.stream_url(), &input, numbers(&input).bounded());
    assert_eq!((count, good), (NUMBERS.into(), texts(0..NUMBERS)));
    let offsets =
        bad.iter().map(|letter| serde_json::from_str::<Rejected<String>>(letter).unwrap().line.unwrap());
    assert_eq!(Vec::from_iter(offsets), Vec::from_iter((199..).step_by(200).take(ROUNDS as usize)));
}

#[test]
fn a_queue_loses_nothing_through_kills_and_is_empty_after_a_clean_stop() {
    serve_if_child(|url, input| RabbitQueueSpout::new(patient(url), input).decode(Format::json()));
    let input = RABBIT.declare(&name(), "classic", &[]);
    let (count, good, bad) =
        copy_through_kills(&RABBIT.amqp_url(), &input, queues::numbers(&input).bounded());
    assert!(count == good.len() as u64 && bad.len() >= ROUNDS as usize);
    assert_eq!(BTreeSet::from_iter(good), BTreeSet::from_iter(texts(0..NUMBERS)));
    assert_eq!(input.counts(), (0, 0));
}

#[test]
fn clean_stops_repeat_nothing_of_a_queue() {
    let (input, good, bad) = (RABBIT.declare(&name(), "classic", &[]), stream(), stream());
    let (broker, data) = (patient(RABBIT.stream_url()), tempfile::tempdir().unwrap());
    input.write(0..1000);
    for least in [100, 300, 1000] {
        let copier = Copier::start(queues::numbers(&input), &broker, [&good.name, &bad.name], data.path());
        eventually("it is under way", || copier.counted() >= Some(least));
        copier.running.shutdown().unwrap();
        eventually("the broker has noticed", || input.counts().1 == 0);
    }
    assert_eq!(good.bodies(), texts(0..1000));
}
