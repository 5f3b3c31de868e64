//! The threads that fetch an import's rows.

use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use parking_lot::Mutex;

use super::position::{Key, Position};
use super::query::{Order, PAGE_ROWS, Source};
use super::settle::settle;
use crate::connection::{Connection, Database};
use crate::feed::Sender;
use crate::{PIECE_BYTES, PIECE_ROWS, cells};

/// More ranges than connections even out ranges of unequal size.
const RANGES_PER_CONNECTION: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub table: String,
    pub rising: Option<String>,
    pub follows: bool,
    pub connections: usize,
    pub poll_interval: Duration,
    pub assumed_commit: Option<Duration>,
}

pub(super) enum Event {
    /// The first position.
    Planned(Position),
    /// The next rows of a range, or with no range, by the rising column.
    Rows(Option<usize>, Rows),
    RangeEnded(usize),
    /// All rows up to this value have been sent.
    Settled(String),
    CaughtUp,
}

/// The cells of some rows, end to end.
#[derive(Default)]
pub(super) struct Rows {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
}

impl Rows {
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub fn last_key(&self, order: &Order) -> Key {
        cells::pick(self.get(self.ends.len() - 1), &order.places)
    }

    /// Keeps so many rows, at least one, and gives the rest.
    pub fn split_off(&mut self, count: usize) -> Self {
        let at = self.ends[count - 1];
        Self { bytes: self.bytes.split_off(at), ends: self.ends.drain(count..).map(|end| end - at).collect() }
    }
}

pub(super) struct Reader<'a> {
    pub database: Arc<dyn Database>,
    pub source: Arc<Source>,
    pub options: Options,
    pub sender: &'a Sender<Event>,
}

impl Reader<'_> {
    pub fn run(&self, mut connection: Box<dyn Connection>, position: Option<Position>) -> Result<(), Error> {
        let mut position = position.map_or_else(|| self.plan(&mut *connection), Ok)?;
        if !position.ranges.is_empty() {
            // The server may hang up on one that lies idle for so long.
            drop(connection);
            self.read_ranges(&position)?;
            connection = self.database.connect()?;
        }
        loop {
            self.read_newer(&mut *connection, &mut position)?;
            self.sender.send_when_room(Event::CaughtUp, 0)?;
            if !self.options.follows {
                return Ok(());
            }
            self.sender.sleep(self.options.poll_interval)?;
        }
    }

    fn plan(&self, connection: &mut dyn Connection) -> Result<Position, Error> {
        let ranges = self.source.split(connection, self.options.connections * RANGES_PER_CONNECTION)?;
        let mut position = Position {
            table: self.source.table.name.clone(),
            key: self.source.table.key_names(),
            rising: self.source.rising().map(|column| column.name.clone()),
            ranges: ranges.into_iter().enumerate().collect(),
            settled: None,
            after: None,
        };
        position.settled = self.next_settled(connection, &position)?;
        self.sender.send(Event::Planned(position.clone()), 0);
        Ok(position)
    }

    fn read_ranges(&self, position: &Position) -> Result<(), Error> {
        let unread = Mutex::new(position.ranges.iter());
        let next = || unread.lock().next();
        let read = || {
            let mut connection = self.database.connect()?;
            while let Some((&number, range)) = next() {
                let condition = self.source.in_range(range, position.settled.as_deref());
                self.read(
                    &mut *connection,
                    Some(number),
                    &self.source.by_key,
                    range.after.clone(),
                    &condition,
                )?;
                self.sender.send(Event::RangeEnded(number), 0);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            for _ in 0..self.options.connections.min(position.ranges.len()) {
                scope.spawn(|| self.sender.report(read));
            }
        });
        self.sender.check()
    }

    fn read_newer(&self, connection: &mut dyn Connection, position: &mut Position) -> Result<(), Error> {
        let Some(order) = &self.source.by_rising else { return Ok(()) };
        let Some(settled) = self.next_settled(connection, position)? else { return Ok(()) };
        let condition = self.source.newer(order.first(), position, Some(&settled));
        self.read(connection, None, order, position.after.take(), &condition)?;
        self.sender.send(Event::Settled(settled.clone()), 0);
        position.settled = Some(settled);
        Ok(())
    }

    /// A value up to which all rows have committed, if any follow the position.
    fn next_settled(
        &self,
        connection: &mut dyn Connection,
        position: &Position,
    ) -> Result<Option<String>, Error> {
        let Some(rising) = self.source.rising() else { return Ok(None) };
        let highest = self.source.highest(connection, rising, position)?;
        if highest.is_some() {
            settle(connection, rising, self.options.assumed_commit, self.sender)?;
        }
        Ok(highest)
    }

    /// Sends the rows that meet a condition, page by page.
    fn read(
        &self,
        connection: &mut dyn Connection,
        range: Option<usize>,
        order: &Order,
        mut after: Option<Key>,
        condition: &str,
    ) -> Result<(), Error> {
        loop {
            let sql = self.source.page(order, after.as_ref(), condition);
            let mut send = |rows: Rows| {
                after = Some(rows.last_key(order));
                let bytes = rows.bytes.len();
                self.sender.send_when_room(Event::Rows(range, rows), bytes)
            };
            let (mut rows, mut count) = (Rows::default(), 0);
            connection.select(&sql, &mut |row| {
                rows.bytes.extend_from_slice(row);
                rows.ends.push(rows.bytes.len());
                count += 1;
                let is_full = rows.ends.len() >= PIECE_ROWS || rows.bytes.len() >= PIECE_BYTES;
                if is_full { send(std::mem::take(&mut rows)) } else { Ok(()) }
            })?;
            if !rows.ends.is_empty() {
                send(rows)?;
            }
            if count < PAGE_ROWS {
                return Ok(());
            }
        }
    }
}
