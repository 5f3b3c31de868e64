//! Divides a batch's room so that its readers get to the same event time.

/// Where a partition or a spout will be in event time, once the batches in flight are processed.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// In milliseconds.
    pub(super) time: f64,
    /// Records for each millisecond of event time. It is above 0.
    pub(super) rate: f64,
    /// Bytes for each record.
    pub(super) size: f64,
}

/// Divides a batch's room among partitions, so that they get to about the same event time.
/// [`Pace::shares`](super::Pace::shares) makes it.
#[derive(Debug)]
#[doc(hidden)]
pub struct Shares {
    /// Earliest first, each with the caller's number for it.
    readers: Vec<(usize, Estimate)>,
    turn: usize,
    /// No share goes past this time.
    limit: f64,
}

impl Shares {
    #[doc(hidden)]
    pub fn new(mut readers: Vec<(usize, Estimate)>) -> Self {
        readers.sort_by(|(_, a), (_, b)| a.time.total_cmp(&b.time));
        Self { readers, turn: 0, limit: f64::INFINITY }
    }

    /// The next partition, earliest first, and how many records it should give. Pass the room that the batch still
    /// has, so that what one partition leaves goes to the others.
    pub fn next_share(&mut self, records: usize, bytes: usize) -> Option<(usize, usize)> {
        let rest = self.readers.get(self.turn..)?;
        let &(number, first) = rest.first()?;
        self.turn += 1;
        let by_records = span(rest, records, |reader| reader.rate);
        let by_bytes = span(rest, bytes, |reader| reader.rate * reader.size);
        let share = by_records.min(by_bytes).min(self.limit - first.time) * first.rate;
        Some((number, (share.ceil() as usize).min(records)))
    }

    /// The last reader gave only so many records, though it has more. The others then go no further than it did.
    #[doc(hidden)]
    pub fn fell_short(&mut self, records: usize) {
        if let Some((_, last)) = self.readers[..self.turn].last() {
            self.limit = self.limit.min(last.time + records as f64 / last.rate);
        }
    }
}

/// How far past the first reader's time `room` takes them all, if each uses `cost` of it for a millisecond.
fn span(readers: &[(usize, Estimate)], room: usize, cost: fn(&Estimate) -> f64) -> f64 {
    let mut span = f64::INFINITY;
    let mut costs = 0.0;
    let mut room = room as f64;
    for (_, reader) in readers {
        let lead = reader.time - readers[0].1.time;
        if lead >= span {
            break;
        }
        costs += cost(reader);
        room += cost(reader) * lead;
        span = if costs > 0.0 { room / costs } else { span };
    }
    span
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three(size: f64) -> Shares {
        let readers = [(100.0, 1.0), (0.0, 10.0), (9000.0, 5.0)];
        let estimates = readers.into_iter().map(|(time, rate)| Estimate { time, rate, size });
        Shares::new(estimates.enumerate().collect())
    }

    #[test]
    fn shares_end_at_the_same_time_and_the_one_ahead_waits() {
        let mut shares = three(0.0);
        assert_eq!(shares.next_share(2100, 1), Some((1, 2000)));
        assert_eq!(shares.next_share(100, 1), Some((0, 100)));
        assert_eq!(shares.next_share(0, 1), Some((2, 0)));
        assert_eq!(shares.next_share(0, 1), None);
    }

    #[test]
    fn bytes_are_divided_too() {
        assert_eq!(three(10.0).next_share(1 << 24, 21_000), Some((1, 2000)));
    }

    #[test]
    fn nothing_passes_a_reader_that_fell_short() {
        let mut shares = three(0.0);
        shares.next_share(1 << 24, 1);
        shares.fell_short(1500);
        assert_eq!(shares.next_share(1 << 24, 1), Some((0, 50)));
        assert_eq!(shares.next_share(1 << 24, 1), Some((2, 0)));
    }
}
