//! The queries as loops on two threads. They store nothing, and rely on the bids being in time order.

use hashbrown::HashMap;
use leister::aggregate::Combiner;

use crate::bids::Bid;
use crate::queries::{DAY, SLIDE, Summarize, WINDOW, in_euros, selected};
use crate::{Digest, hash};

fn digest(hashes: impl Iterator<Item = u64>) -> Digest {
    hashes.fold((0, 0), |(rows, sum), hash| (rows + 1, sum + hash))
}

fn on_two_threads(work: impl Fn(usize) -> Digest + Sync) -> Digest {
    std::thread::scope(|scope| {
        let other = scope.spawn(|| work(1));
        let first = work(0);
        let second = other.join().expect("a panic");
        (first.0 + second.0, first.1 + second.1)
    })
}

/// The bids before and after a multiple of the window's length near the middle.
fn halves(bids: &[Bid]) -> [&[Bid]; 2] {
    let middle = bids[bids.len() / 2].time / WINDOW * WINDOW;
    bids.split_at(bids.partition_point(|bid| bid.time < middle)).into()
}

pub fn q1(bids: &[Bid]) -> Digest {
    on_two_threads(|thread| digest(halves(bids)[thread].iter().map(in_euros)))
}

pub fn q2(bids: &[Bid]) -> Digest {
    on_two_threads(|thread| digest(halves(bids)[thread].iter().filter_map(selected)))
}

/// Each thread takes half of the windows, and keeps running counts that panes enter and leave.
pub fn q5(bids: &[Bid]) -> Digest {
    let before = |time: u64| bids.partition_point(|bid| bid.time < time);
    let first = bids[0].time / SLIDE + 1;
    let last = (bids[bids.len() - 1].time + WINDOW) / SLIDE;
    on_two_threads(|thread| {
        let middle = first.midpoint(last);
        let ends = [first..=middle, middle + 1..=last][thread].clone();
        let mut counts = HashMap::<u64, u64>::new();
        let mut panes = std::collections::VecDeque::new();
        let warm_up = ends.start() + 1 - WINDOW / SLIDE;
        digest((warm_up..=*ends.end()).filter_map(|slide| {
            let end = slide * SLIDE;
            let mut pane = HashMap::<u64, u64>::new();
            bids[before(end - SLIDE)..before(end)]
                .iter()
                .for_each(|bid| *pane.entry(bid.auction).or_default() += 1);
            pane.iter().for_each(|(&auction, bids)| *counts.entry(auction).or_default() += bids);
            panes.push_back(pane);
            if panes.len() as u64 > WINDOW / SLIDE {
                for (auction, bids) in panes.pop_front()? {
                    counts
                        .entry(auction)
                        .and_replace_entry_with(|_, count| Some(count - bids).filter(|&left| left > 0));
                }
            }
            let (bids, auction) = counts.iter().map(|(&auction, &bids)| (bids, auction)).max()?;
            ends.contains(&slide).then(|| hash([end, bids, auction]))
        }))
    })
}

pub fn q7(bids: &[Bid]) -> Digest {
    on_two_threads(|thread| {
        let windows = halves(bids)[thread].chunk_by(|a, b| a.time / WINDOW == b.time / WINDOW);
        let highest = windows.filter_map(|window| window.iter().max());
        digest(highest.map(|bid| hash([bid.price, bid.auction, bid.bidder, bid.time])))
    })
}

/// Each thread takes half of the bidders.
pub fn q11(bids: &[Bid]) -> Digest {
    on_two_threads(|thread| {
        let mut open = HashMap::<u64, [u64; 3]>::new();
        let mut closed = Vec::new();
        let row = |bidder, [count, start, end]: [u64; 3]| hash([bidder, count, start, end]);
        for bid in bids.iter().filter(|bid| hash([bid.bidder]) as usize % 2 == thread) {
            let session = open.entry(bid.bidder).or_insert([0, bid.time, u64::MAX]);
            if session[2] <= bid.time {
                closed.push(row(bid.bidder, std::mem::replace(session, [0, bid.time, 0])));
            }
            session[0] += 1;
            session[2] = bid.time + WINDOW;
        }
        digest(open.into_iter().map(|(bidder, session)| row(bidder, session)).chain(closed))
    })
}

/// Each thread takes half of the auctions.
pub fn q17(bids: &[Bid]) -> Digest {
    on_two_threads(|thread| {
        let mut table = HashMap::new();
        for bid in bids.iter().filter(|bid| hash([bid.auction]) as usize % 2 == thread) {
            let total = table.entry((bid.auction, bid.time / DAY)).or_insert_with(|| Summarize.zero());
            Summarize.combine(total, Summarize.init(&bid.price));
        }
        digest(table.iter().map(|(&key, statistics)| statistics.hash(key)))
    })
}
