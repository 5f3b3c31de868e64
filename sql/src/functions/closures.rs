//! A program's closures as functions of SQL.

use std::fmt::Display;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_datafusion_err;
use datafusion::logical_expr::{Signature, Volatility};
use leister::time::Timestamp;

use super::registry::Functions;
use super::scalar::scalar;
use crate::row::arrays::{Column, to_array};
use crate::row::{Cell, Cells};
use crate::syntax::types::TIMESTAMP;

/// A closure of one to four arguments, for [`Job::function`](crate::Job::function).
///
/// Each is a `bool`, `i64`, `f64`, `String` or `Timestamp`, or an `Option` of one. NULL for one that is no `Option` gives
/// NULL. The result is of the same types, or a `Result` of one, whose error makes the row a dead letter.
pub trait ScalarFunction<Arguments>: sealed::Function<Arguments> {}

impl<Arguments, F: sealed::Function<Arguments>> ScalarFunction<Arguments> for F {}

/// Values come and go as the bytes of cells.
mod sealed {
    use datafusion::arrow::datatypes::DataType;

    pub trait Function<Arguments>: Send + Sync + 'static {
        /// Those of its arguments, and of its result.
        fn types() -> (Vec<DataType>, DataType);
        /// `None` if it cannot take a NULL among them.
        fn call(&self, arguments: &[&[u8]], out: &mut Vec<u8>) -> Option<Result<(), String>>;
    }

    pub trait Output {
        fn data_type() -> DataType;
        fn write(self, out: &mut Vec<u8>) -> Result<(), String>;
    }

    pub trait Argument: Output + Sized {
        fn read(cell: &[u8]) -> Option<Self>;
    }
}

use sealed::{Argument, Output};

macro_rules! values {
    ($($type:ty, $data_type:expr, $kind:ident, $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Output for $type {
            fn data_type() -> DataType {
                $data_type
            }

            fn write(self, out: &mut Vec<u8>) -> Result<(), String> {
                let $value = self;
                Cell::$kind($write).write(out);
                Ok(())
            }
        }

        impl Argument for $type {
            fn read(cell: &[u8]) -> Option<Self> {
                if let Cell::$kind(value) = Cells(cell).at(0).cell() { Some($read(value)) } else { None }
            }
        }
    )*};
}

values! {
    bool, DataType::Boolean, Bool, bool::from, |truth| truth;
    i64, DataType::Int64, Int, i64::from, |number| number;
    f64, DataType::Float64, Float, f64::from, |number| number;
    String, DataType::Utf8, Text, String::from, |text| &text;
    Timestamp, TIMESTAMP, Timestamp, Timestamp::from_millis, |time| time.as_millis();
}

impl<T: Output> Output for Option<T> {
    fn data_type() -> DataType {
        T::data_type()
    }

    fn write(self, out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Some(value) => return value.write(out),
            None => Cell::Null.write(out),
        }
        Ok(())
    }
}

impl<T: Argument> Argument for Option<T> {
    fn read(cell: &[u8]) -> Option<Self> {
        Some(T::read(cell))
    }
}

impl<T: Output, E: Display> Output for Result<T, E> {
    fn data_type() -> DataType {
        T::data_type()
    }

    fn write(self, out: &mut Vec<u8>) -> Result<(), String> {
        self.map_err(|cause| format!("{cause:#}"))?.write(out)
    }
}

macro_rules! closures {
    ($(($($argument:ident $at:literal)*))*) => {$(
        impl<$($argument: Argument,)* R: Output, F> sealed::Function<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R + Send + Sync + 'static,
        {
            fn types() -> (Vec<DataType>, DataType) {
                (vec![$($argument::data_type()),*], R::data_type())
            }

            fn call(&self, arguments: &[&[u8]], out: &mut Vec<u8>) -> Option<Result<(), String>> {
                Some(self($($argument::read(arguments.get($at)?)?),*).write(out))
            }
        }
    )*};
}

closures!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));

impl Functions {
    pub(crate) fn register<Arguments, F: ScalarFunction<Arguments>>(&mut self, name: &str, function: F) {
        let ((takes, returns), own_name) = (F::types(), name.to_owned());
        let body = {
            let returns = returns.clone();
            move |arrays: &[ArrayRef]| {
                let columns: Vec<Column> =
                    arrays.iter().map(|array| Column::of(array)).collect::<Result<_, _>>()?;
                let mut results = Vec::new();
                for row in 0..arrays.first().map_or(0, |array| array.len()) {
                    match function.call(
                        &Vec::from_iter(columns.iter().map(|column| column.bytes_at(row))),
                        &mut results,
                    ) {
                        Some(written) => {
                            written.map_err(|cause| exec_datafusion_err!("{own_name}: {cause}"))?
                        }
                        None => Cell::Null.write(&mut results),
                    }
                }
                Ok(to_array(&Vec::from_iter(Cells(&results).raw()), &returns)?)
            }
        };
        self.scalar.insert(
            name.to_owned(),
            scalar(name, Signature::exact(takes, Volatility::Immutable), returns, body),
        );
    }
}
