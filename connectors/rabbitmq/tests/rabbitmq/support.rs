use std::path::Path;
use std::sync::LazyLock;
use std::task::Waker;

use harness::eventually;
use leister::prelude::*;
use leister::spout::{Batch, Committed, Cut, Next, Open, Positions, Spout};
use leister::time::Timestamp;
use leister::{Rejected, Running};
use leister_formats::Format;
use leister_rabbitmq::{RabbitMq, RabbitRecord, RabbitSink, RabbitStreamSpout};
use test_rabbitmq::{Queue, Rabbit};

pub static RABBIT: LazyLock<Rabbit> = LazyLock::new(Rabbit::start);

/// One that no other test uses.
pub fn name() -> String {
    format!("q{:016x}", fastrand::u64(..))
}

pub fn stream() -> Queue {
    RABBIT.stream(&name())
}

/// It keeps only its last segment.
pub fn short_stream() -> Queue {
    RABBIT.declare(&name(), "stream", &[("x-max-length-bytes", 1), ("x-stream-max-segment-size-bytes", 1000)])
}

/// Writes a number that fills the segment, and then one that is all that retention leaves.
pub fn roll(stream: &Queue, [dropped, kept]: [u32; 2]) {
    let old = RABBIT.segments(&stream.name);
    stream.write([format!("{dropped:1000}")]);
    stream.write([kept]);
    eventually("retention has run", || old.iter().all(|segment| !segment.exists()));
}

/// With a time-out that a loaded machine does not reach.
pub fn patient(url: impl Into<String>) -> RabbitMq {
    RabbitMq::new(url).timeout(harness::PATIENCE)
}

pub fn spout(stream: &Queue) -> RabbitStreamSpout {
    RabbitStreamSpout::new(patient(RABBIT.stream_url()), [&stream.name])
}

pub fn numbers(stream: &Queue) -> RabbitStreamSpout<u32> {
    spout(stream).decode(Format::json())
}

pub fn body(record: RabbitRecord) -> String {
    String::from_utf8(record.body).unwrap()
}

pub fn texts(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|number| number.to_string()).collect()
}

/// Stands in for the engine and its log.
pub struct Feeder<S> {
    pub spout: S,
    pub positions: Positions,
    pub txid: u64,
    pub rejected: Vec<Rejected<String>>,
    pub backlog: Option<u64>,
    pub next: Next,
}

impl<S: Spout> Feeder<S> {
    pub fn open(mut spout: S, positions: &Positions) -> anyhow::Result<Self> {
        spout.open(&Open::new("test", "in", 0, positions, Waker::noop()))?;
        Ok(Self {
            spout,
            positions: positions.clone(),
            txid: 0,
            rejected: Vec::new(),
            backlog: None,
            next: Next::Now,
        })
    }

    pub fn start(spout: S) -> Self {
        Self::open(spout, &Positions::new()).unwrap()
    }

    /// Forgets the batches, as a retry does.
    pub fn reopen(&mut self, committed: u64, positions: &Positions) -> anyhow::Result<()> {
        (self.txid, self.positions, self.next) = (committed, positions.clone(), Next::Now);
        self.spout.open(&Open::new("test", "in", committed, positions, Waker::noop()))
    }

    pub fn commit(&mut self, txid: u64) {
        self.spout.committed(&Committed::new(txid)).unwrap();
    }

    pub fn batch(&self, room: usize) -> Batch<S::Item> {
        Batch::new(self.txid + 1, Timestamp::default(), room, usize::MAX)
    }

    pub fn ask(&mut self, room: usize) -> anyhow::Result<Vec<S::Item>> {
        let mut batch = self.batch(room);
        self.next = self.spout.next_batch(&mut batch)?;
        Ok(self.take(batch.into_cut()))
    }

    pub fn take(&mut self, cut: Cut<S::Item>) -> Vec<S::Item> {
        self.txid += u64::from(!cut.pieces.is_empty() || !cut.moves.is_empty());
        self.positions.advance(&cut.moves);
        self.backlog = cut.backlog;
        let mut tuples = Vec::new();
        for piece in cut.pieces {
            piece.read(&mut |tuple| tuples.push(tuple), &mut |record| self.rejected.push(record)).unwrap();
        }
        tuples
    }

    /// So many tuples, or fewer if it ends.
    pub fn read(&mut self, count: usize) -> anyhow::Result<Vec<S::Item>> {
        let (mut tuples, mut failure) = (Vec::new(), None);
        eventually("the tuples have come", || {
            failure = self.ask(count - tuples.len()).map(|more| tuples.extend(more)).err();
            failure.is_some() || tuples.len() == count || self.next == Next::Done
        });
        failure.map_or(Ok(tuples), Err)
    }

    pub fn read_all(&mut self) -> Vec<S::Item> {
        self.read(usize::MAX).unwrap()
    }
}

/// Copies numbers to one stream and counts them. Anything else goes to another.
pub struct Copier {
    pub running: Running,
    count: MapState<(), u64>,
}

impl Copier {
    pub fn start(
        spout: impl Spout<Item = u32>,
        broker: &RabbitMq,
        [good, bad]: [&str; 2],
        data: &Path,
    ) -> Self {
        let topology = Topology::new("copy");
        if spout.guarantee() == leister::Guarantee::NonTransactional {
            topology.accept_inexact();
        }
        let (numbers, rejected) = topology.new_stream_with_rejects("in", spout);
        let count = numbers.clone().group_by(|_| ()).persistent_aggregate("count", Opaque::embedded(), Count);
        numbers.sink("good", RabbitSink::json(broker.clone(), good));
        rejected.sink("bad", RabbitSink::json(broker.clone(), bad));
        let config = Config::new().data_dir(data).workers(2).batch_records(10);
        Self { running: topology.start(config).unwrap(), count }
    }

    pub fn counted(&self) -> Option<u64> {
        self.running.client().get(&self.count, ()).wait().ok().and_then(|answer| answer.value)
    }
}
