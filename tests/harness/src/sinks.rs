//! Stands in for the engine and its batch log, so that a test can stop between any two calls.

use std::process::Command;

use leister_core::sink::{CommitId, Publish, Recover, Sink, Stage};
use leister_core::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub struct Log {
    pub name: &'static str,
    pub id: u64,
    pub epoch: u64,
    pub committed: CommitId,
    pub outbox: Vec<u8>,
    pub restored: bool,
}

impl Log {
    #[expect(clippy::new_without_default, reason = "the name and id are arbitrary")]
    pub fn new() -> Self {
        Self {
            name: "out",
            id: 7,
            epoch: 0,
            committed: CommitId::default(),
            outbox: Vec::new(),
            restored: false,
        }
    }

    pub fn recover<T>(&mut self, sink: &mut impl Sink<T>) -> anyhow::Result<()> {
        self.epoch += 1;
        let mut context = Recover::new("test", self.name, self.id, self.epoch, self.committed);
        context.outbox = &self.outbox;
        context.restored = self.restored;
        sink.recover(&context)
    }

    /// Stages a commit that is never made.
    pub fn stage<T>(&self, sink: &mut impl Sink<T>, rows: Vec<T>) -> anyhow::Result<Stage> {
        let mut stage = Stage::new(CommitId::new(self.committed.txid + 1, self.epoch));
        sink.stage(rows, &mut stage).map(|()| stage)
    }

    /// Stages and commits, but does not publish.
    pub fn commit<T>(&mut self, sink: &mut impl Sink<T>, rows: Vec<T>) -> anyhow::Result<()> {
        let stage = self.stage(sink, rows)?;
        self.committed = stage.id;
        self.outbox = stage.outbox;
        self.restored = false;
        Ok(())
    }

    pub fn publish<T>(&self, sink: &mut impl Sink<T>) -> anyhow::Result<()> {
        sink.publish(&Publish::new(self.committed, &self.outbox))
    }

    pub fn write<T>(&mut self, sink: &mut impl Sink<T>, rows: Vec<T>) -> anyhow::Result<()> {
        self.commit(sink, rows)?;
        self.publish(sink)
    }
}

/// Asserts that the result is an error of this kind that holds each of the words, and returns its message.
#[track_caller]
pub fn assert_fails<T>(result: Result<T, impl Into<Error>>, kind: ErrorKind, words: &[&str]) -> String {
    let Err(error) = result else { panic!("expected an error of kind {kind:?}") };
    let error: Error = error.into();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} are not all in: {error}");
    error.to_string()
}

const CHILD: &str = "LEISTER_TEST_CHILD";

/// Runs the calling test again in another process, in which [`child_argument`] gives `argument`.
pub fn child(argument: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(CHILD, argument);
    command
}

pub fn child_argument() -> Option<String> {
    std::env::var(CHILD).ok()
}
