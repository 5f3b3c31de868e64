//! Tuples as raw memory between identical binaries, for those who measure that the default codec is their limit.

use std::any::{TypeId, type_name};

use abomonation::Abomonation;
use leister_dsl::__private::{Tuples, WireCodec};

use crate::{Config, Data};

/// What abomonation takes for granted about the buffer that it reads.
const ALIGNMENT: usize = align_of::<usize>();

impl Config {
    /// Sends exchanged tuples of type `T` to other processes as raw memory. Stored data is never affected.
    ///
    /// `T` is the type as it travels: `(K, V)` after a grouping, where `V` is the combiner's value or else the tuple.
    /// Processes then also check that they run the very same binary. The bound is `abomonation` 0.7's trait.
    ///
    /// # Safety
    ///
    /// Abomonation is unsound, and has no fix: see [RUSTSEC-2021-0120]. It copies padding, which is undefined
    /// behaviour and can leak memory contents, and it trusts the bytes that it reads. `T` must have no padding and
    /// hold no pointer or reference, and nobody must be able to alter the traffic between the processes.
    ///
    /// [RUSTSEC-2021-0120]: https://rustsec.org/advisories/RUSTSEC-2021-0120.html
    #[allow(unsafe_code)]
    pub unsafe fn abomonate<T: Data + Copy + Abomonation>(mut self) -> Self {
        const { assert!(align_of::<T>() <= ALIGNMENT, "abomonation cannot align this type") };
        let encode = |tuples: &mut dyn Tuples| {
            let tuples = &*tuples.typed::<T>();
            let mut bytes = Vec::with_capacity(abomonation::measure(tuples));
            // SAFETY: the caller has promised that `T` has no padding, so every byte that is read is initialised.
            unsafe { abomonation::encode(tuples, &mut bytes) }?;
            Ok(bytes)
        };
        let decode = |mut bytes: Vec<u8>, _| {
            let length = bytes.len();
            bytes.resize(length + ALIGNMENT, 0);
            let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
            bytes.copy_within(..length, start);
            // SAFETY: the bytes are aligned, and come unaltered from `encode` for this `T` in an identical binary.
            let decoded = unsafe { abomonation::decode::<Vec<T>>(&mut bytes[start..start + length]) };
            decoded
                .map(|(tuples, _)| Box::new(tuples.clone()) as Box<dyn Tuples>)
                .ok_or_else(|| anyhow::anyhow!("the tuples are cut short"))
        };
        self.wire_codecs.push(WireCodec { tuple: TypeId::of::<T>(), name: type_name::<T>(), encode, decode });
        self
    }
}
