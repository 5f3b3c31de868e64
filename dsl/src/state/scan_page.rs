//! Reading a [`MapState`] a page at a time.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::handle::MapState;
use super::reads::{Found, PageRequest, gather_found, read_pages};
use crate::exec::{Collect, Context};
use crate::plan::{Flow, Hosts, Verb};
use crate::shard::EntryType;
use crate::tuples::{Tuples, no_tuples, unbox};
use crate::{Error, ErrorKind, Key, Stream, Value};

/// Where a paged scan goes on. The default is its start, which is the empty text.
///
/// It prints, parses and serializes as text that is safe in a URL, and stays good over a restart of the job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ScanCursor(Vec<u8>);

/// Some entries of a state, in no particular order.
///
/// Each page is read at its own batch. Over all pages, a key that the state has throughout comes once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanPage<K, V> {
    /// About as many as were asked for.
    pub entries: Vec<(K, V)>,
    /// `None` on the last page.
    pub next: Option<ScanCursor>,
}

impl ScanCursor {
    pub(super) fn at(position: Vec<u8>) -> Self {
        Self(position)
    }

    pub(crate) fn request(self, limit: usize) -> PageRequest {
        (self.0.into(), limit)
    }
}

impl Stream<ScanCursor> {
    /// Reads a page of about `limit` entries, from 1 to 1,000,000, for each cursor. Only a function can.
    ///
    /// Cost: a read from the store and a lookup for each entry, whatever the state's size.
    ///
    /// ```
    /// # use leister::{prelude::*, state::ScanCursor, testing::*};
    /// let input = TestSpout::<u32>::new();
    /// let (mut driver, list) = Driver::start(|topology| {
    ///     let numbers = topology.new_stream("numbers", input.clone()).group_by(|number| *number);
    ///     let counts = numbers.persistent_aggregate("counts", Opaque::memory(), Count);
    ///     topology.new_function("list", |cursor: Stream<ScanCursor>| cursor.page_query(&counts, 60))
    /// })?;
    /// driver.feed(&input, 0..100)?;
    /// let first = driver.call(&list, ScanCursor::default())?.remove(0);
    /// let second = driver.call(&list, first.next.unwrap())?.remove(0);
    /// assert_eq!((first.entries.len() + second.entries.len(), second.next), (100, None));
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn page_query<K: Key, V: Value>(
        self,
        state: &MapState<K, V>,
        limit: usize,
    ) -> Stream<ScanPage<K, V>> {
        let requests = self.map(move |cursor| cursor.request(limit)).internal();
        let found = if requests.source.shares_topology(state.node()) {
            read_pages(requests, state.handle.id)
        } else {
            requests.source.output().0
        };
        let node = found.gather_on(Verb::PageQuery, Hosts::First, true).node(Verb::PageQuery);
        // The store lists the keys, and a batch does not wait for the one before it to get there.
        if node.flow() == Flow::Batches {
            node.misuse("only a function can read pages; in a batch, use `state_query` with `MapScan`");
        }
        let (pages, out) = node.output();
        let entries = state.handle.entries();
        let finish = move |cx: &Context, found: Box<dyn Tuples>| {
            pages_of(&*entries, unbox(found))?.into_iter().for_each(cx.output(out).outlet());
            Ok(())
        };
        node.run(Box::new(Collect { new_list: no_tuples::<Found>, finish }));
        pages
    }
}

/// The pages in the order that they were asked for.
pub(crate) fn pages_of<K: Key, V: Value>(
    entries: &dyn EntryType,
    mut found: Vec<Found>,
) -> Result<Vec<ScanPage<K, V>>, Error> {
    let mut pages = Vec::new();
    for next in cursors(&mut found) {
        pages.push(ScanPage { entries: Vec::new(), next });
    }
    let (rows, indexes) = gather_found(entries, found)?;
    for (index, row) in indexes.into_iter().zip(unbox::<Vec<(K, V)>>(rows)) {
        pages[index as usize].entries.push(row);
    }
    Ok(pages)
}

/// They all pass through one worker, in order.
fn cursors(found: &mut [Found]) -> Vec<Option<ScanCursor>> {
    let positions = found.iter_mut().flat_map(|found| found.next.drain(..));
    positions.map(|position| position.map(|position| ScanCursor(position.into_vec()))).collect()
}

impl fmt::Display for ScanCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&URL_SAFE_NO_PAD.encode(&self.0))
    }
}

impl FromStr for ScanCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refused =
            |_| Error::new(ErrorKind::Failed, format_args!("`{text:.60}` is not the cursor of a scan"));
        URL_SAFE_NO_PAD.decode(text).map(Self).map_err(refused)
    }
}

impl From<ScanCursor> for String {
    fn from(cursor: ScanCursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for ScanCursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
