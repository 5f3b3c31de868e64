//! Rows that the workers stage.

use leister_core::sink::{CommitId, PartSink, Publish, Recover, Sink, Stage, StagePart};
use leister_core::{Error, ErrorKind};
use leister_files::FileSink;
use tempfile::TempDir;

use super::files;

fn part(txid: u64, epoch: u64, worker: usize) -> StagePart<'static> {
    StagePart::new("rows", CommitId::new(txid, epoch), worker)
}

#[test]
fn a_recovery_shows_the_parts_that_committed_and_drops_the_rest() {
    let folder = TempDir::new().unwrap();
    let split = || FileSink::<(u32,)>::csv(folder.path()).with_txid().split();
    let (stage, mut sink) = split();
    sink.recover(&Recover::new("job", "rows", 7, 1, CommitId::default())).unwrap();
    let parts = [0, 1].map(|worker| stage(vec![(worker as u32,)], &part(1, 1, worker)).unwrap());
    stage(vec![(99,)], &part(2, 1, 0)).unwrap();
    let mut first = Stage::new(CommitId::new(1, 1));
    sink.stage(parts.into(), &mut first).unwrap();
    assert_eq!(files(folder.path()), []);

    // Batch 1 has committed, and the run is cut off before it publishes. So is the next, after its recovery.
    let (next_stage, mut next_sink) = split();
    for epoch in [2, 3] {
        let mut context = Recover::new("job", "rows", 7, epoch, first.id);
        context.outbox = &first.outbox;
        next_sink.recover(&context).unwrap();
    }
    let kind = |error: anyhow::Error| Error::from(error).kind();
    assert_eq!(kind(stage(vec![(99,)], &part(2, 1, 1)).unwrap_err()), ErrorKind::Fenced);
    assert_eq!(kind(sink.publish(&Publish::new(first.id, &first.outbox)).unwrap_err()), ErrorKind::Fenced);

    let mut second = Stage::new(CommitId::new(2, 3));
    next_sink.stage(vec![next_stage(vec![(5,)], &part(2, 3, 0)).unwrap()], &mut second).unwrap();
    next_sink.publish(&Publish::new(second.id, &second.outbox)).unwrap();
    let expected = [("1.000000.csv", "1,0\n"), ("1.000001.csv", "1,1\n"), ("2.000000.csv", "2,5\n")];
    assert_eq!(
        files(folder.path()),
        expected.map(|(name, text)| (format!("rows-{name:0>31}"), text.to_owned()))
    );
    let staging = folder.path().join(".rows.leister/0000000000000007-3");
    assert_eq!(staging.read_dir().unwrap().count(), 1, "only the note of the last commit is left");
}

#[test]
fn a_worker_that_sees_another_folder_says_so() {
    let folder = TempDir::new().unwrap();
    let (stage, _) = FileSink::json_lines(folder.path()).split();
    let error = stage(vec![1], &part(1, 1, 0)).unwrap_err();
    assert!(error.to_string().contains("every process must see the sink's folder"), "{error}");
}
