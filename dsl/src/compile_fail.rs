//! Misuse that must not compile.
//!
//! A field that the tuple lacks:
//!
//! ```compile_fail,E0609
//! use leister::prelude::*;
//! struct Hit { bytes: u64 }
//! fn sizes(hits: Stream<Hit>) -> Stream<u64> {
//!     hits.map(|hit| hit.size)
//! }
//! ```
//!
//! A stream that is used twice without being cloned:
//!
//! ```compile_fail,E0382
//! use leister::prelude::*;
//! fn twice(numbers: Stream<u32>) -> Stream<u32> {
//!     numbers.map(|number| number + 1).merge(numbers)
//! }
//! ```
//!
//! A tuple that moves between workers and has no serde:
//!
//! ```compile_fail,E0599
//! use leister::prelude::*;
//! struct Hit;
//! fn spread(hits: Stream<Hit>) -> Stream<Hit> {
//!     hits.shuffle()
//! }
//! ```
//!
//! A float as a key:
//!
//! ```compile_fail,E0277
//! use leister::prelude::*;
//! fn by_price(prices: Stream<f64>) {
//!     let _ = prices.group_by(|&price| price);
//! }
//! ```
//!
//! A sum of what is no number:
//!
//! ```compile_fail,E0277
//! use leister::prelude::*;
//! fn total(words: Stream<Text>) {
//!     let _ = words.aggregate(Sum);
//! }
//! ```
//!
//! An aggregator that persists:
//!
//! ```compile_fail,E0277
//! use leister::prelude::*;
//! fn keep(numbers: Stream<u32>, aggregator: impl Aggregator<u32, Output = u32>) {
//!     numbers.persistent_aggregate("total", Opaque::memory(), aggregator);
//! }
//! ```
//!
//! A query with the wrong type of key:
//!
//! ```compile_fail,E0277
//! use leister::prelude::*;
//! fn look_up(ids: Stream<u32>, counts: &MapState<Text, u64>) {
//!     let _ = ids.state_query(counts, MapGet);
//! }
//! ```
//!
//! A join on keys of different types:
//!
//! ```compile_fail,E0308
//! use leister::prelude::*;
//! fn pair(left: GroupedStream<u32, char>, right: GroupedStream<u64, char>) {
//!     let _ = left.join(right);
//! }
//! ```
//!
//! A function that changes what it captures, which workers share and a retry would not undo:
//!
//! ```compile_fail,E0594
//! use leister::prelude::*;
//! fn number(letters: Stream<char>) -> Stream<u32> {
//!     let mut seen = 0;
//!     letters.map(move |_| { seen += 1; seen })
//! }
//! ```
