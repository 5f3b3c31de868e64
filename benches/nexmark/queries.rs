//! The queries in Leister. Each hashes the rows of its result, and gives a function that reads their digest.

use std::time::Duration;

use leister::Function;
use leister::prelude::*;
use leister::time::{EventTime, TimedStream, Timestamp, Windows};
use serde::{Deserialize, Serialize};

use crate::bids::Bid;
use crate::{Digest, hash};

pub const WINDOW: u64 = 10_000;
pub const SLIDE: u64 = 2_000;
pub const DAY: u64 = 86_400_000;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn timed(bids: Stream<Bid>) -> TimedStream<Bid> {
    bids.event_time(EventTime::lateness(ms(0)), |bid| Timestamp::from_millis(bid.time as i64)).0
}

fn millis(time: Timestamp) -> u64 {
    time.as_millis() as u64
}

/// Keeps the digest in a durable state, so that every row must have committed before it is read.
fn digest(rows: Stream<u64>) -> Function<(), Digest> {
    let topology = rows.topology();
    let digest = rows.persistent_aggregate("digest", Opaque::embedded(), (Count, Sum));
    topology.new_function("digest", |once| {
        once.state_query(&digest, SnapshotGet).filter_map(|((), digest)| digest)
    })
}

pub fn in_euros(bid: &Bid) -> u64 {
    hash([bid.auction, bid.bidder, bid.price * 908 / 1000, bid.time])
}

pub fn selected(bid: &Bid) -> Option<u64> {
    bid.auction.is_multiple_of(123).then(|| hash([bid.auction, bid.price]))
}

pub fn q1(bids: Stream<Bid>) -> Function<(), Digest> {
    digest(bids.map(|bid| in_euros(&bid)))
}

pub fn q2(bids: Stream<Bid>) -> Function<(), Digest> {
    digest(bids.filter_map(|bid| selected(&bid)))
}

/// Of auctions that tie, the latest wins.
pub fn q5(bids: Stream<Bid>) -> Function<(), Digest> {
    let windows = Windows::sliding(ms(WINDOW), ms(SLIDE));
    let counts = timed(bids).group_by(|bid| bid.auction).window("counts", Opaque::embedded(), windows, Count);
    let by_window = counts
        .closed
        .group_each(|count, out| out.emit_owned(millis(count.window.end), (count.value, count.key)));
    digest(
        by_window
            .aggregate(Max)
            .filter_map(|(end, best)| best.map(|(bids, auction)| hash([end, bids, auction]))),
    )
}

pub fn q7(bids: Stream<Bid>) -> Function<(), Digest> {
    let highest = timed(bids).window("highest", Opaque::embedded(), Windows::tumbling(ms(WINDOW)), Max);
    digest(
        highest.closed.filter_map(|closed| {
            closed.value.map(|bid| hash([bid.price, bid.auction, bid.bidder, bid.time]))
        }),
    )
}

pub fn q11(bids: Stream<Bid>) -> Function<(), Digest> {
    let bidders = timed(bids).map(|bid| bid.bidder).group_by(|&bidder| bidder);
    let sessions = bidders.window("sessions", Opaque::embedded(), Windows::session(ms(WINDOW)), Count).closed;
    digest(sessions.map(|session| {
        hash([session.key, session.value, millis(session.window.start), millis(session.window.end)])
    }))
}

/// The result is the table as the last batch leaves it.
pub fn q17(bids: Stream<Bid>) -> Function<(), Digest> {
    let topology = bids.topology();
    let prices = bids.group_each(|bid, out| out.emit_owned((bid.auction, bid.time / DAY), bid.price));
    let table = prices.persistent_aggregate("statistics", Opaque::embedded(), Summarize);
    topology.new_function("digest", |once| {
        once.state_query(&table, MapScan)
            .map(|((), key, statistics)| statistics.hash(key))
            .aggregate((Count, Sum))
    })
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Statistics {
    /// How many bids are cheap, middling and dear.
    ranks: [u64; 3],
    min: u64,
    max: u64,
    sum: u64,
}

impl Statistics {
    pub fn hash(&self, (auction, day): (u64, u64)) -> u64 {
        let Self { ranks: [cheap, middling, dear], min, max, sum } = *self;
        let bids = cheap + middling + dear;
        hash([auction, day, bids, cheap, middling, dear, min, max, sum / bids, sum])
    }
}

pub struct Summarize;

impl Combiner<u64> for Summarize {
    type Value = Statistics;

    fn zero(&self) -> Statistics {
        Statistics { ranks: [0; 3], min: u64::MAX, max: 0, sum: 0 }
    }

    fn init(&self, &price: &u64) -> Statistics {
        let ranks = [price < 10_000, (10_000..1_000_000).contains(&price), price >= 1_000_000].map(u64::from);
        Statistics { ranks, min: price, max: price, sum: price }
    }

    fn combine(&self, total: &mut Statistics, part: Statistics) {
        total.ranks = [0, 1, 2].map(|rank| total.ranks[rank] + part.ranks[rank]);
        total.min = total.min.min(part.min);
        total.max = total.max.max(part.max);
        total.sum += part.sum;
    }
}
