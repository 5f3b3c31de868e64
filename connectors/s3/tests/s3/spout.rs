use std::io::Write;
use std::time::Duration;

use harness::eventually;
use harness::seaweedfs::SeaweedFs;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::spout::ObjectSpout;
use leister::testing::check_spout;

use crate::place;

fn lines(name: &str, count: usize, width: usize) -> String {
    let words = (0..count).map(|number| format!("{name}{number}"));
    words.map(|word| format!("{word}{}\n", " ".repeat(width.saturating_sub(word.len())))).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_spout_conforms_and_reads_on_through_a_kill_of_the_server() {
    let mut server = SeaweedFs::start();
    conforms(&server);
    outlives_a_kill(&mut server);
}

fn conforms(server: &SeaweedFs) {
    let texts = [lines("a", 30, 400), lines("b", 9, 0)];
    server.put("c/a", &texts[0]);
    server.put("c/deep/b.gz", gzip(&texts[1]));
    server.put("c/_SUCCESS", "not input");
    let expected = texts.iter().flat_map(|text| text.lines()).map(str::to_owned);
    let place = place(server.address, "c");
    check_spout(|| ObjectSpout::lines(place.clone()).split_bytes(0), |line| line.to_string(), expected)
        .unwrap();
}

fn outlives_a_kill(server: &mut SeaweedFs) {
    // It is larger than what is downloaded ahead, and the job waits at its first line until the server is dead.
    let large = lines("large", 8000, 10_000);
    server.put("k/m", &large);
    let gate = std::sync::Arc::new((std::sync::OnceLock::new(), std::sync::OnceLock::new()));
    let (topology, words, own) = (Topology::new("kill"), CollectSink::new(), gate.clone());
    let spout =
        ObjectSpout::lines(place(server.address, "k/")).follow().poll_interval(Duration::from_millis(50));
    let first_words = topology.new_stream("in", spout).map(move |line| {
        own.0.get_or_init(|| ());
        own.1.wait();
        line[..12].trim().to_owned()
    });
    first_words.sink("words", words.clone());
    let running = topology.start(Config::new().workers(2).batch_records(100)).unwrap();

    eventually("it has begun", || gate.0.get().is_some());
    server.kill();
    gate.1.get_or_init(|| ());
    eventually("it reports the outage", || format!("{:?}", running.client().status()).contains("Failing"));
    assert!(words.rows().len() < 8000);
    server.restart();
    server.put("k/a.gz", gzip(&lines("late", 100, 20)));
    eventually("all is read", || words.rows().len() >= 8100);
    let mut expected =
        Vec::from_iter((lines("large", 8000, 0) + &lines("late", 100, 0)).lines().map(str::to_owned));
    let mut found = words.rows();
    expected.sort();
    found.sort();
    assert!(found == expected);
}
