//! HyperLogLog, with a list of hashes while there are few. The hash and the encoding are part of the stored format.

use std::borrow::Cow;
use std::cell::Cell;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::Key;
use crate::aggregate::Combiner;
use crate::store::Codec;

const INDEX_BITS: u32 = 12;
const REGISTERS: usize = 1 << INDEX_BITS;
/// A rank is one more than the leading zeros of the hash after its index.
const MAX_RANK: u8 = (64 - INDEX_BITS + 1) as u8;
/// An entry of the list is the top of a hash, with its rank in these low bits.
const RANK_MASK: u32 = 63;
const MAX_LISTED: usize = 512;

/// Counts distinct tuples approximately, in at most about 4 KiB a value.
///
/// Up to 512, the count is exact but for a chance of at most 1 in 500. Beyond that its standard error is 1.6%, so
/// 99 counts in 100 are within 4.2%. The result depends on the set of tuples alone, not on their order or batching.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let visitors = collect([[7, 8, 7]], |ids| ids.aggregate(ApproxDistinct))?;
/// assert_eq!(visitors[0].estimate(), 2);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "HyperLogLog")]
pub struct ApproxDistinct;

/// What [`ApproxDistinct`] keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cardinality(Sketch);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Sketch {
    /// Ascending.
    Hashes(SmallVec<[u32; 4]>),
    /// The highest rank seen for each index.
    Registers(Box<[u8; REGISTERS]>),
    /// Why a tuple could not be hashed. `check` refuses it, so it never joins a total.
    Failed(Box<str>),
}

impl Cardinality {
    /// About how many distinct tuples there were.
    pub fn estimate(&self) -> u64 {
        match &self.0 {
            Sketch::Hashes(hashes) => hashes.len() as u64,
            Sketch::Registers(registers) => estimate(registers).round() as u64,
            Sketch::Failed(_) => 0,
        }
    }

    /// Adds the tuples of another value, as when a month is put together from its days.
    pub fn merge(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (_, Sketch::Hashes(hashes)) => hashes.iter().for_each(|&hash| self.insert(hash)),
            (Sketch::Registers(ours), Sketch::Registers(theirs)) => {
                ours.iter_mut().zip(theirs.iter()).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
            }
            (Sketch::Hashes(_), Sketch::Registers(_)) => {
                let listed = std::mem::replace(self, other.clone());
                self.merge(&listed);
            }
            (Sketch::Failed(_), _) | (_, Sketch::Failed(_)) => {}
        }
    }

    #[inline]
    fn insert(&mut self, hash: u32) {
        match &mut self.0 {
            Sketch::Registers(registers) => {
                let register = &mut registers[(hash >> (32 - INDEX_BITS)) as usize];
                *register = (*register).max((hash & RANK_MASK) as u8);
            }
            Sketch::Hashes(hashes) => {
                let Err(place) = hashes.binary_search(&hash) else { return };
                hashes.insert(place, hash);
                if hashes.len() > MAX_LISTED {
                    let listed = std::mem::replace(self, Self(Sketch::Registers(Box::new([0; REGISTERS]))));
                    self.merge(&listed);
                }
            }
            Sketch::Failed(_) => {}
        }
    }
}

/// Ertl's estimator (arXiv:1702.01284), which needs no table of biases. Its term for saturated registers is left
/// out, since that matters only near 2^64 tuples.
fn estimate(registers: &[u8; REGISTERS]) -> f64 {
    let size = REGISTERS as f64;
    let mut empty = registers.iter().filter(|&&rank| rank == 0).count() as f64 / size;
    let mut sigma = empty;
    let mut weight = 1.0;
    for _ in 0..2 * INDEX_BITS {
        empty *= empty;
        sigma += empty * weight;
        weight *= 2.0;
    }
    let used: f64 =
        registers.iter().filter(|&&rank| rank > 0).map(|&rank| 1.0 / (1_u64 << rank) as f64).sum();
    size * size / (2.0 * std::f64::consts::LN_2) / (size * sigma + used)
}

impl Default for Cardinality {
    fn default() -> Self {
        Self(Sketch::Hashes(SmallVec::new()))
    }
}

impl<T: Key> Combiner<T> for ApproxDistinct {
    type Value = Cardinality;

    fn zero(&self) -> Cardinality {
        Cardinality::default()
    }

    #[inline]
    fn init(&self, tuple: &T) -> Cardinality {
        thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let mut bytes = SCRATCH.take();
        bytes.clear();
        if let Err(cause) = Codec::MessagePack.encode(tuple, &mut bytes) {
            return Cardinality(Sketch::Failed(cause.to_string().into()));
        }
        let hash = xxh3_64(&bytes);
        SCRATCH.set(bytes);
        let rank = ((hash << INDEX_BITS).leading_zeros() + 1).min(MAX_RANK.into());
        Cardinality(Sketch::Hashes(SmallVec::from_slice(&[(hash >> 32) as u32 & !RANK_MASK | rank])))
    }

    #[inline]
    fn combine(&self, total: &mut Cardinality, part: Cardinality) {
        total.merge(&part);
    }

    #[inline]
    fn check(&self, total: &Cardinality, part: &Cardinality) -> anyhow::Result<()> {
        match (&total.0, &part.0) {
            (Sketch::Failed(cause), _) | (_, Sketch::Failed(cause)) => {
                anyhow::bail!("a tuple cannot be serialized: {cause}")
            }
            _ => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stored<'a> {
    Hashes(Cow<'a, [u32]>),
    /// One ASCII character for each register, `0` plus its rank, which is as compact in JSON as in binary.
    Registers(String),
}

impl Serialize for Cardinality {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match &self.0 {
            Sketch::Hashes(hashes) => Stored::Hashes(Cow::Borrowed(hashes)),
            Sketch::Registers(ranks) => {
                Stored::Registers(ranks.iter().map(|rank| char::from(b'0' + rank)).collect())
            }
            Sketch::Failed(cause) => return Err(ser::Error::custom(cause)),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cardinality {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sketch = match Stored::deserialize(deserializer)? {
            Stored::Hashes(hashes) => {
                let ranked = hashes.iter().all(|hash| (1..=MAX_RANK.into()).contains(&(hash & RANK_MASK)));
                let sound = ranked && hashes.len() <= MAX_LISTED && hashes.is_sorted_by(|a, b| a < b);
                sound.then(|| Sketch::Hashes(SmallVec::from_slice(&hashes)))
            }
            Stored::Registers(text) => {
                let ranks: Box<[u8]> = text.bytes().map(|byte| byte.wrapping_sub(b'0')).collect();
                let sound = ranks.iter().all(|&rank| rank <= MAX_RANK);
                ranks.try_into().ok().filter(|_| sound).map(Sketch::Registers)
            }
        };
        sketch.map(Self).ok_or_else(|| de::Error::custom("this is no value of `ApproxDistinct`"))
    }
}
