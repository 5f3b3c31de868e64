//! Nexmark's bids, with the fields that the queries read, and a spout over them.

use leister::Guarantee;
use leister::spout::{Batch, Next, Open, PartitionStatus, Piece, Spout};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Event, EventType};
use serde::{Deserialize, Serialize};

const PARTITION: &str = "bids";
const PIECE: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bid {
    pub price: u64,
    pub auction: u64,
    pub bidder: u64,
    /// In milliseconds since 1970. It never goes back.
    pub time: u64,
}

pub fn generate(count: usize) -> &'static [Bid] {
    // Without the filler text that no query reads, generating takes seconds.
    let config =
        NexmarkConfig { base_time: 1_767_225_600_000, avg_bid_byte_size: 0, ..NexmarkConfig::default() };
    let events = EventGenerator::new(config).with_type_filter(EventType::Bid);
    let bids = events.filter_map(|event| match event {
        Event::Bid(bid) => Some(Bid {
            price: bid.price as u64,
            auction: bid.auction as u64,
            bidder: bid.bidder as u64,
            time: bid.date_time,
        }),
        _ => None,
    });
    bids.take(count).collect::<Vec<_>>().leak()
}

pub struct Bids {
    all: &'static [Bid],
    position: usize,
}

impl Bids {
    pub fn new(all: &'static [Bid]) -> Self {
        Self { all, position: 0 }
    }
}

impl Spout for Bids {
    type Item = Bid;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.position = context.positions.get(PARTITION)?.unwrap_or(0);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<Bid>) -> anyhow::Result<Next> {
        let end = self.all.len().min(self.position + batch.room());
        for bids in self.all[self.position..end].chunks(PIECE) {
            let piece = Piece::new(PARTITION, bids.len(), move |out| {
                bids.iter().for_each(|&bid| out.emit(bid));
                Ok(())
            });
            batch.add(piece);
        }
        self.position = end;
        batch.set_position(PARTITION, &end)?;
        let done = end == self.all.len();
        batch.set_status(PARTITION, if done { PartitionStatus::Ended } else { PartitionStatus::Behind });
        Ok(if done { Next::Done } else { Next::Now })
    }
}
