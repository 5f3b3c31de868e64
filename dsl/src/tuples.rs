//! Lists of tuples without their type.
//!
//! Tuples move through the engine a list at a time, and only an operator's own loop knows their type. So the code
//! between operators is compiled once, here, and not for each stream of each job.

use std::any::{Any, TypeId};

use rmp_serde::Deserializer;
use rmp_serde::config::{DefaultConfig, HumanReadableConfig};
use rmp_serde::decode::ReadRefReader;

use crate::data::Data;
use crate::store::Codec;

/// How many tuples are exchanged, looked up or drained in one go.
pub const CHUNK: usize = 2048;

/// How many tuples pass from one operator to the next at once: few enough to stay in the processor's cache, and enough
/// to spread the cost of a call. The system's allocator slows down if many blocks are freed in a row.
#[inline]
pub(crate) const fn list_length<T>() -> usize {
    if std::mem::needs_drop::<T>() { 64 } else { 256 }
}

/// A guess at what a tuple holds on the heap, if it can hold anything.
const HEAP_BYTES: usize = 48;

/// A value of some type on its way to another thread.
pub type AnyValue = Box<dyn Any + Send>;

/// Takes back a value whose type the plan guarantees.
pub fn unbox<T: 'static>(value: Box<dyn Any>) -> T {
    match value.downcast() {
        Ok(value) => *value,
        Err(_) => mismatch(),
    }
}

/// Borrows a value whose type the plan guarantees.
#[inline]
pub(crate) fn cast<T: 'static>(value: &mut dyn Any) -> &mut T {
    match value.downcast_mut() {
        Some(value) => value,
        None => mismatch(),
    }
}

#[cold]
pub(crate) fn mismatch() -> ! {
    unreachable!("the plan connects only matching types")
}

/// A `Vec` of tuples.
pub trait Tuples: Any + Send {
    fn count(&self) -> usize;
    /// An estimate of their memory.
    fn bytes(&self) -> usize;
    fn clear(&mut self);
    /// A new list of the same type.
    fn empty(&self) -> Box<dyn Tuples>;
    /// Moves all tuples to the end of `other`.
    fn move_to(&mut self, other: &mut dyn Tuples);
}

impl<T: Send + 'static> Tuples for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> usize {
        self.len() * (size_of::<T>() + if std::mem::needs_drop::<T>() { HEAP_BYTES } else { 0 })
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn empty(&self) -> Box<dyn Tuples> {
        no_tuples::<T>()
    }

    fn move_to(&mut self, other: &mut dyn Tuples) {
        other.typed().append(self);
    }
}

pub(crate) fn no_tuples<T: Send + 'static>() -> Box<dyn Tuples> {
    Box::new(Vec::<T>::new())
}

impl dyn Tuples {
    #[inline]
    pub fn typed<T: 'static>(&mut self) -> &mut Vec<T> {
        cast(self)
    }

    /// Moves the tuples to a list of their own.
    pub(crate) fn take(&mut self) -> Box<dyn Tuples> {
        let mut taken = self.empty();
        self.move_to(&mut *taken);
        taken
    }
}

/// What a stream with several readers needs. Only one that was cloned has it.
#[derive(Clone, Copy)]
pub struct Fork {
    /// Adds copies of the tuples in a range of the first list to the second.
    pub copy: fn(&mut dyn Tuples, std::ops::Range<usize>, &mut dyn Tuples),
}

impl Fork {
    pub(crate) fn of<T: Clone + 'static>() -> Self {
        Self { copy: |from, range, to| to.typed::<T>().extend_from_slice(&from.typed()[range]) }
    }
}

/// How tuples of one type cross between processes.
#[derive(Clone, Copy)]
pub struct WireCodec {
    pub tuple: TypeId,
    pub name: &'static str,
    pub encode: fn(&mut dyn Tuples) -> anyhow::Result<Vec<u8>>,
    pub decode: fn(Vec<u8>, usize) -> anyhow::Result<Box<dyn Tuples>>,
}

/// How a query's argument, or its list of rows, crosses between processes.
#[derive(Clone, Copy)]
pub struct ValueCodec {
    pub encode: fn(AnyValue) -> anyhow::Result<Vec<u8>>,
    pub decode: fn(&[u8]) -> anyhow::Result<AnyValue>,
}

impl ValueCodec {
    pub(crate) fn of<T: Data>() -> Self {
        Self {
            encode: |value| {
                let mut bytes = Vec::new();
                pack(&unbox::<T>(value), &mut bytes).map(|()| bytes)
            },
            decode: |bytes| {
                Ok(Box::new(unpack::<T>(&mut Deserializer::from_read_ref(bytes).with_human_readable())?))
            },
        }
    }
}

/// The reader that [`Codec::MessagePack`] uses, so that a type's decoder is compiled once for both.
pub(crate) type Reader<'a> = Deserializer<ReadRefReader<'a, [u8]>, HumanReadableConfig<DefaultConfig>>;

/// A tuple of the engine's that wraps the user's types. It is sent part by part, since serde would compile a decoder
/// for each type of wrapper.
pub(crate) trait Parts: Sized + Send + 'static {
    fn pack(&self, out: &mut Vec<u8>) -> anyhow::Result<()>;
    fn unpack(from: &mut Reader<'_>) -> anyhow::Result<Self>;
}

impl<K: Data, T: Data> Parts for (K, T) {
    fn pack(&self, out: &mut Vec<u8>) -> anyhow::Result<()> {
        pack(&self.0, out)?;
        pack(&self.1, out)
    }

    fn unpack(from: &mut Reader<'_>) -> anyhow::Result<Self> {
        Ok((unpack(from)?, unpack(from)?))
    }
}

pub(crate) fn pack<T: Data>(value: &T, out: &mut Vec<u8>) -> anyhow::Result<()> {
    Codec::MessagePack.encode(value, out)
}

pub(crate) fn unpack<T: Data>(from: &mut Reader<'_>) -> anyhow::Result<T> {
    Ok(T::deserialize(from)?)
}

impl WireCodec {
    /// MessagePack, one tuple after another.
    pub(crate) fn of<T: Data>() -> Self {
        Self {
            tuple: TypeId::of::<T>(),
            name: std::any::type_name::<T>(),
            encode: |tuples| pack_all(tuples, pack::<T>),
            decode: |bytes, count| unpack_all(&bytes, count, unpack::<T>),
        }
    }

    pub(crate) fn of_parts<T: Parts>() -> Self {
        Self {
            tuple: TypeId::of::<T>(),
            name: std::any::type_name::<T>(),
            encode: |tuples| pack_all(tuples, T::pack),
            decode: |bytes, count| unpack_all(&bytes, count, T::unpack),
        }
    }
}

fn pack_all<T: 'static>(
    tuples: &mut dyn Tuples,
    pack: impl Fn(&T, &mut Vec<u8>) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for tuple in &*tuples.typed::<T>() {
        pack(tuple, &mut bytes)?;
    }
    Ok(bytes)
}

fn unpack_all<T: Send + 'static>(
    bytes: &[u8],
    count: usize,
    unpack: impl Fn(&mut Reader<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<Box<dyn Tuples>> {
    let mut reader = Deserializer::from_read_ref(bytes).with_human_readable();
    let mut tuples = Vec::with_capacity(count.min(CHUNK));
    while tuples.len() < count {
        tuples.push(unpack(&mut reader)?);
    }
    Ok(Box::new(tuples))
}
