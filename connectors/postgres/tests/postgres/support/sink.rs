//! Drives the table sink as the engine does.

use leister::sink::{CommitId, PostgresSink, Publish, Recover, Sink, Stage};
use serde::Serialize;

pub fn recover_log(
    sink: &mut PostgresSink,
    log_id: u64,
    epoch: u64,
    txid: u64,
    outbox: &[u8],
) -> anyhow::Result<()> {
    let mut context = Recover::new("job", "out", log_id, epoch, CommitId::new(txid, 1));
    context.outbox = outbox;
    Sink::<()>::recover(sink, &context)
}

pub fn recover(sink: &mut PostgresSink, epoch: u64, txid: u64, outbox: &[u8]) -> anyhow::Result<()> {
    recover_log(sink, u64::MAX, epoch, txid, outbox)
}

pub fn started(mut sink: PostgresSink) -> PostgresSink {
    recover(&mut sink, 1, 0, &[]).unwrap();
    sink
}

pub fn stage<T: Serialize>(sink: &mut PostgresSink, txid: u64, rows: Vec<T>) -> anyhow::Result<Vec<u8>> {
    let mut context = Stage::new(CommitId::new(txid, 1));
    sink.stage(rows, &mut context)?;
    Ok(context.outbox)
}

pub fn publish(sink: &mut PostgresSink, txid: u64, outbox: &[u8]) -> anyhow::Result<()> {
    Sink::<()>::publish(sink, &Publish::new(CommitId::new(txid, 1), outbox))
}

pub fn commit<T: Serialize>(sink: &mut PostgresSink, txid: u64, rows: Vec<T>) {
    let outbox = stage(sink, txid, rows).unwrap();
    publish(sink, txid, &outbox).unwrap();
}

/// Text that does not compress.
pub fn noise(len: usize) -> String {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.alphanumeric()).collect()
}
