//! Stands in for the engine, so that a test can stop between any two calls.

use harness::sinks::Log;
use leister_core::sink::{Close, CommitId, Delivery, PartSink, Publish, Recover, Sink, Stage, StagePart};
use leister_core::time::Timestamp;

type StageRows<T> = Box<dyn Fn(Vec<T>, &StagePart<'_>) -> anyhow::Result<String> + Send>;

/// Both halves of a sink.
pub struct Attempt<T> {
    pub stage_rows: StageRows<T>,
    publisher: Box<dyn Sink<String>>,
    pub clock: Timestamp,
}

impl<T: 'static> Attempt<T> {
    pub fn new(sink: impl PartSink<T, Part = String> + 'static) -> Self {
        let (stage_rows, publisher) = sink.split();
        Self { stage_rows: Box::new(stage_rows), publisher: Box::new(publisher), clock: Timestamp::default() }
    }

    pub fn start(sink: impl PartSink<T, Part = String> + 'static, log: &mut Log) -> anyhow::Result<Self> {
        let mut attempt = Self::new(sink);
        log.recover(&mut attempt).map(|()| attempt)
    }

    /// Has one worker stage the next batch.
    pub fn part(&self, log: &Log, worker: usize, rows: Vec<T>) -> anyhow::Result<String> {
        let mut context = StagePart::new(log.name, CommitId::new(log.committed.txid + 1, log.epoch), worker);
        context.clock = self.clock;
        (self.stage_rows)(rows, &context)
    }

    /// Commits and publishes a batch of the first worker's.
    pub fn write(&mut self, log: &mut Log, rows: Vec<T>) -> anyhow::Result<()> {
        let part = self.part(log, 0, rows)?;
        log.write(self, vec![part])
    }

    pub fn stop(mut self, log: &mut Log) {
        self.close(&Close::default()).unwrap();
        log.outbox.clear();
    }
}

impl<T: 'static> Sink<String> for Attempt<T> {
    fn delivery(&self) -> Delivery {
        self.publisher.delivery()
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.publisher.recover(context)
    }

    fn stage(&mut self, parts: Vec<String>, context: &mut Stage) -> anyhow::Result<()> {
        self.publisher.stage(parts, context)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.publisher.publish(context)
    }

    fn close(&mut self, context: &Close) -> anyhow::Result<()> {
        self.publisher.close(context)
    }
}
