//! Object sinks that stopped with rows in segments, and with a file that is sealed and does not show.

use std::fs;
use std::time::Duration;

use harness::fixtures::{unpacked, written};
use harness::programs::Folder;
use leister::prelude::*;
use leister::sink::{ObjectSink, PartSink, Sink, StagePart};
use leister::store::EmbeddedStore;
use leister::testing::{Driver, TestSpout};
use store_suite::stopped::{NEVER, Stalling};

struct StallingParts(Stalling<ObjectSink<u32>>);

impl PartSink<u32> for StallingParts {
    type Part = String;

    fn split(
        self,
    ) -> (
        impl Fn(Vec<u32>, &StagePart<'_>) -> anyhow::Result<String> + Send + Sync + 'static,
        impl Sink<String>,
    ) {
        let (stage, sink) = self.0.sink.split();
        (stage, Stalling { sink, stops_at: self.0.stops_at })
    }

    fn wants_every_batch(&self) -> bool {
        self.0.sink.wants_every_batch()
    }
}

fn start<'a>(folder: &'a Folder, input: &'a TestSpout<u32>, stops_at: fn(&[u8]) -> bool) -> Driver<'a> {
    let config = Driver::config().store(EmbeddedStore::open(folder.path("data")).unwrap());
    let build = move |topology: &Topology| {
        let numbers = topology.new_stream("numbers", input.clone());
        let sink = |name| {
            let sink = ObjectSink::json_lines(leister::lake::folder(folder.path(name)));
            let sink = sink.partition_by("rest", |number: &u32| number % 2).with_success_markers();
            sink.roll_after(Duration::from_secs(86_400))
        };
        numbers.clone().sink_in_parts("waiting", sink("waiting"));
        numbers.sink_in_parts(
            "rolled",
            StallingParts(Stalling { sink: sink("rolled").roll_at_bytes(1), stops_at }),
        );
    };
    Driver::start_with(config, build).unwrap().0
}

fn names(folder: &Folder, path: &str) -> Vec<String> {
    let entries = fs::read_dir(folder.path(path)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn stop_halfway(folder: &Folder) {
    let input = TestSpout::new();
    input.push(0..8);
    let mut driver = start(folder, &input, |outbox| String::from_utf8_lossy(outbox).contains(".jsonl"));
    // Files are written on another thread, and a later batch finds them.
    harness::eventually("a sealed file has committed", || {
        std::thread::sleep(Duration::from_millis(50));
        let stepped = driver.advance(Duration::from_secs(1));
        stepped.inspect_err(|error| assert!(error.to_string().contains("halfway"), "{error}")).is_err()
    });
    drop(driver);
    assert!(names(folder, "waiting/.waiting.parts/staged").iter().any(|name| name.ends_with(".rows")));
    assert!(names(folder, "rolled/.rolled.parts/staged").iter().any(|name| name.ends_with(".file")));
    assert!(names(folder, "waiting/rest=0").is_empty() && names(folder, "rolled/rest=0").is_empty());
}

fn carries_on(folder: &Folder) {
    let input = TestSpout::new();
    // The first batch is not the one that was read, so its rows can only come from what is stored.
    [100..108, 8..12].into_iter().for_each(|batch| input.push(batch));
    input.close();
    let mut driver = start(folder, &input, NEVER);
    driver.run().unwrap();
    driver.shutdown().unwrap();
    for (sink, rest) in [("waiting", 0), ("waiting", 1), ("rolled", 0), ("rolled", 1)] {
        let partition = format!("{sink}/rest={rest}");
        let names = names(folder, &partition);
        assert!(names.iter().any(|name| name == "_SUCCESS"), "{partition} has {names:?}");
        let read = |name| fs::read_to_string(folder.path(&partition).join(name)).unwrap();
        let text = String::from_iter(names.iter().map(read));
        let mut rows = Vec::from_iter(text.lines().map(|line| line.parse::<u32>().unwrap()));
        rows.sort_unstable();
        assert_eq!(rows, Vec::from_iter((rest..12).step_by(2)), "in {partition}");
    }
}

#[test]
fn version_2_opens_and_carries_on() {
    carries_on(&unpacked("tests/format/v2/object-sink.tar.gz"));
}

#[test]
fn what_is_written_today_opens_and_carries_on() {
    carries_on(&written("object-sink", stop_halfway));
}
