//! The manual's alerts, on a job that reads Kafka.

use harness::alerts::Prometheus;
use harness::eventually;
use harness::programs::{Folder, Run, Started};
use leister::prelude::*;
use rdkafka::producer::{BaseRecord, Producer};

use crate::broker::BROKER;
use crate::cluster::{TIMEOUT, Topic, send};

fn count(folder: &Folder, topic: &Topic) -> (Started, Prometheus) {
    let input = format!("kafka://{}/{}", BROKER.address, topic.name);
    topic.write(0, ["cat"]);
    let mut job =
        folder.leister(&format!("wordcount {input} --serve --http 127.0.0.1:0 --thrift off")).start();
    let prometheus = Prometheus::scraping(&job.url());
    eventually("the record is committed", || prometheus.holds("leister_spout_records_total == 1"));
    prometheus.expect(&[]);
    (job, prometheus)
}

#[test]
fn records_behind_an_open_transaction_are_lag_and_a_bad_one_is_set_aside() {
    let (folder, topic) = (Folder::new(), Topic::new(1));
    let (_job, prometheus) = count(&folder, &topic);
    let open = topic.transaction("");
    send(&open, [topic.record(0).payload("dog")]);
    topic.write(0, 0..1000);
    eventually("the lag climbs", || prometheus.holds("leister_spout_lag_records == 1001"));
    prometheus.expect(&["Input waits and nothing commits", "Input cannot be read"]);

    open.send(BaseRecord::<(), [u8]>::to(&topic.name).payload(b"caf\xe9")).unwrap();
    open.commit_transaction(TIMEOUT).unwrap();
    prometheus.expect(&["Records set aside"]);
}

#[test]
fn a_broker_that_goes_down_fails_the_job_until_it_is_back() {
    let _alone = BROKER.reserve();
    let (folder, topic) = (Folder::new(), Topic::unmade());
    topic.create(1, &[]);
    let (_job, prometheus) = count(&folder, &topic);
    BROKER.outage(|| prometheus.expect(&["Failing"]));
    prometheus.expect(&[]);
}

#[test]
fn lag_climbs_in_a_pause_and_a_rejected_record_has_its_offset() {
    let topic = Topic::new(1);
    let topology = Topology::new("paused");
    let (_, rejected) = topology.new_stream("in", topic.spout()).try_map(|_| Err::<(), _>("it is no good"));
    rejected.map(|_| ()).persistent_aggregate("bad", Opaque::memory(), Count);
    topic.write(0, ["a", "b"]);
    let running = topology.start(Config::new().workers(1).tuple_text(true)).unwrap();
    let client = running.client();
    eventually("both are set aside", || client.metrics().rejected == 2);
    let last = client.metrics().recent_set_aside.remove(1);
    assert_eq!((last.place, last.text), (Some(format!("{}-0:1", topic.name)), Some("b".into())));

    client.pause().wait().unwrap();
    for lag in [500, 1000] {
        topic.write(0, 0..500);
        eventually("the lag climbs", || client.metrics().spouts[0].lag == Some(lag));
    }
}
