//! Tuples of up to eight aggregations, which are what a chain holds.

use std::fmt;

use serde::de::{self, MapAccess};
use serde::ser::SerializeMap;

use super::{Aggregator, BatchInfo, Combiner};
use crate::Emitter;

/// A tuple that can grow by one.
#[diagnostic::on_unimplemented(message = "a chain has at most eight members")]
#[doc(hidden)]
pub trait Append<Last> {
    type Longer;
    fn append(self, last: Last) -> Self::Longer;
}

/// A tuple of values that is stored as a map from its members' names.
#[doc(hidden)]
pub trait NamedMembers: Sized {
    fn write<M: SerializeMap>(&self, names: &[String], map: &mut M) -> Result<(), M::Error>;

    /// Replaces the members that `map` holds.
    fn read<'de, M: MapAccess<'de>>(&mut self, names: &[String], map: M) -> Result<(), M::Error>;
}

fn unknown_member<E: de::Error>(name: impl fmt::Display) -> E {
    E::custom(format_args!(
        "it has a member `{name}` that the chain lacks; keep that member, under that name"
    ))
}

/// Runs `$body` once for each combination of the members' outputs.
macro_rules! cross {
    ($outputs:ident, $body:expr;) => { $body };
    ($outputs:ident, $body:expr; $value:ident $index:tt $($rest:tt)*) => {
        for $value in &$outputs.$index {
            cross!($outputs, $body; $($rest)*);
        }
    };
}

macro_rules! members {
    ($($member:ident $value:ident $index:tt),+) => {
        impl<T, $($member: Combiner<T>),+> Combiner<T> for ($($member,)+) {
            type Value = ($($member::Value,)+);

            fn zero(&self) -> Self::Value {
                ($(self.$index.zero(),)+)
            }

            #[inline]
            fn init(&self, tuple: &T) -> Self::Value {
                ($(self.$index.init(tuple),)+)
            }

            #[inline]
            fn combine(&self, total: &mut Self::Value, part: Self::Value) {
                $(self.$index.combine(&mut total.$index, part.$index);)+
            }

            #[inline]
            fn check(&self, total: &Self::Value, part: &Self::Value) -> anyhow::Result<()> {
                $(self.$index.check(&total.$index, &part.$index)?;)+
                Ok(())
            }
        }

        impl<T: Clone, $($member: Aggregator<T, Output: Clone>),+> Aggregator<T> for ($($member,)+) {
            type State = (($($member::State,)+), ($(Vec<$member::Output>,)+));
            type Output = ($($member::Output,)+);

            fn init(&self, batch: &BatchInfo) -> Self::State {
                (($(self.$index.init(batch),)+), Default::default())
            }

            fn aggregate(&self, state: &mut Self::State, tuple: T, _: &mut Emitter<'_, Self::Output>) -> anyhow::Result<()> {
                let (states, outputs) = state;
                $(self.$index.aggregate(&mut states.$index, tuple.clone(), &mut Emitter::new(&mut |made| outputs.$index.push(made)))?;)+
                Ok(())
            }

            fn complete(&self, state: Self::State, out: &mut Emitter<'_, Self::Output>) -> anyhow::Result<()> {
                let (states, mut outputs) = state;
                $(self.$index.complete(states.$index, &mut Emitter::new(&mut |made| outputs.$index.push(made)))?;)+
                cross!(outputs, out.emit(($($value.clone(),)+)); $($value $index)+);
                Ok(())
            }
        }

        impl<$($member: crate::Value),+> NamedMembers for ($($member,)+) {
            fn write<M: SerializeMap>(&self, names: &[String], map: &mut M) -> Result<(), M::Error> {
                $(map.serialize_entry(&names[$index], &self.$index)?;)+
                Ok(())
            }

            fn read<'de, M: MapAccess<'de>>(&mut self, names: &[String], mut map: M) -> Result<(), M::Error> {
                while let Some(name) = map.next_key::<crate::Text>()? {
                    match names.iter().position(|known| *known == *name) {
                        $(Some($index) => self.$index = map.next_value()?,)+
                        _ => return Err(unknown_member(name)),
                    }
                }
                Ok(())
            }
        }
    };
}

macro_rules! append {
    ($($member:ident $index:tt),*) => {
        impl<$($member,)* Last> Append<Last> for ($($member,)*) {
            type Longer = ($($member,)* Last,);

            fn append(self, last: Last) -> Self::Longer {
                ($(self.$index,)* last,)
            }
        }
    };
}

members!(A a 0);
members!(A a 0, B b 1);
members!(A a 0, B b 1, C c 2);
members!(A a 0, B b 1, C c 2, D d 3);
members!(A a 0, B b 1, C c 2, D d 3, E e 4);
members!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5);
members!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5, G g 6);
members!(A a 0, B b 1, C c 2, D d 3, E e 4, F f 5, G g 6, H h 7);

append!();
append!(A 0);
append!(A 0, B 1);
append!(A 0, B 1, C 2);
append!(A 0, B 1, C 2, D 3);
append!(A 0, B 1, C 2, D 3, E 4);
append!(A 0, B 1, C 2, D 3, E 4, F 5);
append!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
