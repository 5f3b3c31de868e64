//! Asks a spout for batches and keeps its positions, as the engine does.

use std::collections::BTreeMap;
use std::task::Waker;

use harness::eventually;
use leister::Txid;
use leister::spout::{
    Batch, Committed, KafkaRecord, KafkaSpout, Next, Open, PartitionStatus, Positions, Spout,
};

pub struct Feeder {
    pub spout: KafkaSpout,
    pub positions: Positions,
    pub txid: Txid,
    pub statuses: BTreeMap<String, PartitionStatus>,
    pub backlog: Option<u64>,
}

pub struct Taken {
    pub records: Vec<KafkaRecord>,
    pub moves: Positions,
    pub next: Next,
}

pub fn values(records: &[KafkaRecord]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.value.as_ref().unwrap()).unwrap()).collect()
}

impl Feeder {
    pub fn open(spout: KafkaSpout, positions: &Positions) -> anyhow::Result<Self> {
        let mut feeder =
            Self { spout, positions: positions.clone(), txid: 0, statuses: BTreeMap::new(), backlog: None };
        feeder.recover().map(|()| feeder)
    }

    pub fn start(spout: KafkaSpout) -> Self {
        Self::open(spout, &Positions::new()).unwrap()
    }

    pub fn recover(&mut self) -> anyhow::Result<()> {
        self.spout.open(&Open::new("test", "in", self.txid, &self.positions, Waker::noop()))
    }

    pub fn stop(self) -> Positions {
        self.positions
    }

    /// Cuts a batch, and does not commit it.
    pub fn cut(&mut self, room: usize, bytes: usize) -> anyhow::Result<Taken> {
        let mut batch = Batch::new(self.txid + 1, Default::default(), room, bytes);
        let next = self.spout.next_batch(&mut batch)?;
        Ok(self.unpack(batch, next))
    }

    pub fn repeat(&mut self, moves: &Positions) -> anyhow::Result<Taken> {
        let mut batch = Batch::new(self.txid + 1, Default::default(), 0, 0);
        self.spout.repeat_batch(moves, &mut batch)?;
        Ok(self.unpack(batch, Next::Now))
    }

    fn unpack(&mut self, batch: Batch<KafkaRecord>, next: Next) -> Taken {
        let cut = batch.into_cut();
        let mut records = Vec::new();
        for piece in cut.pieces {
            piece.read(&mut |record| records.push(record), &mut |rejected| panic!("{rejected}")).unwrap();
        }
        self.statuses.extend(cut.statuses.into_iter().map(|(name, status)| (name.to_string(), status)));
        self.backlog = cut.backlog;
        Taken { records, moves: cut.moves, next }
    }

    pub fn commit(&mut self, taken: &Taken) {
        if !taken.moves.is_empty() {
            self.txid += 1;
            self.positions.advance(&taken.moves);
            self.spout.committed(&Committed::new(self.txid)).unwrap();
        }
    }

    pub fn read_until(&mut self, count: usize) -> anyhow::Result<Vec<KafkaRecord>> {
        let mut records = Vec::new();
        let mut outcome = Ok(());
        eventually("the records have come", || {
            match self.cut((count - records.len()).min(1 << 20), 1 << 30) {
                Ok(taken) => {
                    self.commit(&taken);
                    records.extend(taken.records);
                    records.len() == count || taken.next == Next::Done
                }
                Err(error) => {
                    outcome = Err(error);
                    true
                }
            }
        });
        outcome.map(|()| records)
    }

    /// Commits batches until they have held `count` records.
    pub fn read(&mut self, count: usize) -> Vec<KafkaRecord> {
        self.read_until(count).unwrap()
    }

    /// Commits batches until the spout is done, or fails.
    pub fn read_to_end(&mut self) -> anyhow::Result<Vec<KafkaRecord>> {
        self.read_until(usize::MAX)
    }

    /// Cuts batches until one has records, and does not commit that one.
    pub fn attempt(&mut self, room: usize, bytes: usize) -> Taken {
        let mut last = None;
        eventually("a batch has records", || {
            let taken = last.insert(self.cut(room, bytes).unwrap());
            if taken.records.is_empty() {
                self.commit(taken);
            }
            !taken.records.is_empty()
        });
        last.unwrap()
    }

    pub fn offset(&self, topic: &str, partition: i32) -> Option<i64> {
        let position: Option<serde_json::Value> =
            self.positions.get(&format!("{topic}-{partition}")).unwrap();
        position.map(|position| position["offset"].as_i64().unwrap())
    }
}
