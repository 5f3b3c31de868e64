//! The manual's steps for a restore, as they are written, on a job between two topics.

use harness::eventually;
use harness::programs::{Folder, Run};
use leister::prelude::*;
use leister::sink::KafkaSink;

use crate::broker::BROKER;
use crate::cluster::Topic;

#[test]
fn a_topic_gets_the_rows_since_the_backup_again() {
    let (folder, [input, output]) = (Folder::new(), [1; 2].map(Topic::new));
    let start = || {
        let topology = Topology::new("restored");
        let values = topology.new_stream("in", input.spout()).map(|record| record.value.unwrap()[0] - b'0');
        values.sink("out", KafkaSink::json(&BROKER.address, &output.name));
        topology.start(Config::new().workers(2).data_dir(folder.path("data")))
    };
    let run = |records| {
        let running = start().unwrap();
        eventually("the records commit", || running.client().metrics().spouts[0].records == records);
        running
    };
    input.write(0, [1]);
    run(1).client().backup(folder.path("backups/monday")).wait().unwrap();
    for number in [2, 3] {
        input.write(0, [number]);
        run(1).shutdown().unwrap();
    }

    folder.shell("rm -r data; cp -r backups/monday data").ok();
    let refusal = start().unwrap_err().to_string();
    assert!(refusal.contains("leister restore --repeat-rows"), "{refusal}");
    folder.manual("backups.md", "Restoring").ok();
    run(2).shutdown().unwrap();
    input.write(0, [4]);
    run(1).shutdown().unwrap();
    output.assert_holds(&["1", "2", "3", "2", "3", "4"]);
}
