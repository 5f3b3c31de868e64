use std::time::Duration;

use harness::eventually;
use harness::seaweedfs::SeaweedFs;
use harness::sinks::Log;
use leister::lake::Storage;
use leister::prelude::*;
use leister::sink::{CommitId, ObjectSink, PartSink, StagePart};

use crate::place;

/// Each file's folder and text, in the order of their names.
fn files(storage: &dyn Storage, prefix: &str) -> Vec<(String, String)> {
    let mut listed = storage.list(prefix, None).unwrap().objects;
    listed.sort_by(|a, b| a.key.cmp(&b.key));
    let files = listed.into_iter().map(|object| {
        let bytes = if object.size == 0 {
            Vec::new()
        } else {
            storage.read(&object, 0..object.size).unwrap().unwrap()
        };
        (object.key.rsplit_once('/').unwrap().0.to_owned(), String::from_utf8(bytes).unwrap())
    });
    files.collect()
}

#[test]
fn rows_show_once_through_a_crash_and_an_outage() {
    let mut server = SeaweedFs::start();
    a_recovery_completes_the_uploads_that_committed_and_aborts_the_rest(&server);

    let out = place(server.address, "job");
    let topology = Topology::new("copy");
    let (spout, pusher) = leister::spout::PushSpout::bounded(100);
    let sink =
        ObjectSink::json_lines(out.clone()).partition_by("k", |row: &u32| ["a/b", "é +"][*row as usize % 2]);
    topology.new_stream("in", spout).sink_in_parts("out", sink.with_success_markers());
    let running = topology.start(Config::new().workers(1).max_retries(0)).unwrap();
    pusher.send(1).wait().unwrap();
    server.kill();
    let receipt = pusher.send(2);
    eventually("the job fails", || running.client().metrics().status == leister::metrics::Status::Failing);
    server.restart();
    receipt.wait().unwrap();
    drop(pusher);
    running.wait().unwrap();
    let expected = [("job/k=a%2Fb", ""), ("job/k=a%2Fb", "2\n"), ("job/k=é +", ""), ("job/k=é +", "1\n")];
    assert_eq!(
        files(&**out.storage(), "job/k="),
        expected.map(|(folder, text)| (folder.into(), text.into()))
    );
}

fn a_recovery_completes_the_uploads_that_committed_and_aborts_the_rest(server: &SeaweedFs) {
    let (out, mut log) = (place(server.address, "crash/"), Log::new());
    let sink = || ObjectSink::<u32>::json_lines(out.clone()).roll_after(Duration::ZERO).split();
    let uploads = || server.request("GET", "?uploads=").unwrap().matches("<UploadId>").count();
    let (stage, mut publisher) = sink();
    log.recover(&mut publisher).unwrap();
    let mut txid = 0;
    // The parts of a batch with one row, and of as many more as it takes to seal its file.
    let mut sealed = |row| {
        let (mut rows, mut parts) = (vec![row], Vec::new());
        eventually("the file is sealed", || {
            txid += 1;
            let mut context = StagePart::new("out", CommitId::new(txid, 1), 0);
            context.end_of_input = true;
            parts.push(stage(std::mem::take(&mut rows), &context).unwrap());
            !context.requests().1
        });
        parts
    };
    let parts = sealed(1);
    sealed(2);
    log.committed.txid = parts.len() as u64 - 1;
    log.commit(&mut publisher, parts).unwrap();
    assert_eq!((files(&**out.storage(), "crash/out"), uploads()), (Vec::new(), 2));

    log.recover(&mut sink().1).unwrap();
    assert_eq!((files(&**out.storage(), "crash/out"), uploads()), (vec![("crash".into(), "1\n".into())], 0));
    assert_eq!(out.storage().list("crash/.", None).unwrap().objects.len(), 1, "only the note is left");
}
