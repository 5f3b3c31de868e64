use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::per_tuple::each_of;
use crate::encoding::Encode;
use crate::plan::{Traits, Verb};
use crate::store::Codec;
use crate::{Error, Stream};

impl<T: Serialize + Send + 'static> Stream<T> {
    /// Keeps each tuple with the probability `fraction`. The choice follows from `seed` and the tuple's serialized
    /// form, so it is the same in a replay, however that is cut into batches. Equal tuples are therefore all kept or all
    /// dropped: to sample occurrences, sample while the tuples still have an id or a time.
    ///
    /// Cost: each tuple is serialized and hashed. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let some = collect([0..1000], |numbers| numbers.sample(0.1, 7))?;
    /// assert!((70..130).contains(&some.len()));
    /// assert_eq!(collect([0..300, 300..1000], |numbers| numbers.sample(0.1, 7))?, some);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sample(self, fraction: f64, seed: u64) -> Stream<T> {
        let node = self.node(Verb::Sample).traits(Traits::PER_TUPLE);
        node.lock().parameters = format!("{fraction} {seed}");
        if !(0.0..=1.0).contains(&fraction) {
            node.misuse("the fraction must be from 0 to 1");
        }
        each_of(&node, move |_, tuple: T, out| {
            if draw(&tuple, seed)? < fraction {
                out.emit(tuple);
            }
            Ok(())
        })
    }
}

/// At least 0, and less than 1.
fn draw(tuple: &dyn Encode, seed: u64) -> Result<f64, Error> {
    let hash = xxh3_64_with_seed(&tuple.key_bytes(Codec::MessagePack)?, seed);
    Ok((hash >> 11) as f64 / (1_u64 << 53) as f64)
}
