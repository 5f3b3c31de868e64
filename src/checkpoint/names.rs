//! The names of objects. They are part of the stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(super) const LOG: &str = "log";
pub(super) const ROOTS: &str = "roots";
pub(super) const DATA: &str = "data";

pub(super) fn claim(term: u64) -> String {
    format!("claims/{term:016}")
}

/// An object that can hold pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Object {
    Entry(u64),
    Data(DataName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct DataName {
    /// The entry that began the attempt.
    pub attempt: u64,
    /// Twice the process's index for its changes, and one more for its snapshots.
    pub series: u32,
    /// The log takes the objects of a series in this order, and may skip some.
    pub serial: u64,
}

/// A stored manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Root {
    /// The last entry that it includes.
    pub entry: u64,
    /// When that was written, in milliseconds since 1970.
    pub time: u64,
}

impl DataName {
    pub(super) fn first(attempt: u64, process: usize, for_snapshots: bool) -> Self {
        Self { attempt, series: 2 * process as u32 + u32::from(for_snapshots), serial: 0 }
    }

    pub(super) fn advance(&mut self) -> Object {
        self.serial += 1;
        Object::Data(*self)
    }
}

impl Object {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let data = || {
            let [attempt, series, serial] = numbers(name, DATA)?;
            Some(Self::Data(DataName { attempt, series: series.try_into().ok()?, serial }))
        };
        numbers(name, LOG).map(|[entry]| Self::Entry(entry)).or_else(data)
    }
}

impl Root {
    pub(super) fn parse(name: &str) -> Option<Self> {
        numbers(name, ROOTS).map(|[entry, time]| Self { entry, time })
    }
}

fn numbers<const N: usize>(name: &str, folder: &str) -> Option<[u64; N]> {
    let parts = name.strip_prefix(folder)?.strip_prefix('/')?.split('-');
    parts.map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>()?.try_into().ok()
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entry(entry) => write!(f, "{LOG}/{entry:016}"),
            Self::Data(DataName { attempt, series, serial }) => {
                write!(f, "{DATA}/{attempt:016}-{series}-{serial}")
            }
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ROOTS}/{:016}-{}", self.entry, self.time)
    }
}
