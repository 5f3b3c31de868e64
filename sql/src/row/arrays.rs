//! Between cells and Arrow's arrays.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, ListArray, MapArray, NullArray,
    PrimitiveArray, RecordBatch, RecordBatchOptions, StringBuilder, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, SchemaRef, Time64MicrosecondType, TimeUnit,
    TimestampMillisecondType,
};
use datafusion::arrow::error::ArrowError;

use super::cell::{Cell, Cells, Raw};
use super::row::Row;

type Result<T> = std::result::Result<T, ArrowError>;

/// The type that has a cell's own width and unit. `None` if no cell holds such a value.
pub(crate) fn plain_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Null | Boolean | List(_) | Struct(_) | Map(..) => data_type.clone(),
        _ if data_type.is_integer() => Int64,
        _ if data_type.is_floating() => Float64,
        Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..) => Decimal128(*precision, *scale),
        Decimal128(..) => Decimal128(38, 0),
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        LargeList(item) | FixedSizeList(item, _) => List(item.clone()),
        Dictionary(_, values) => return plain_type(values),
        _ => return None,
    })
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn unsupported(data_type: &DataType) -> ArrowError {
    ArrowError::NotYetImplemented(format!("a value of type {data_type} cannot be kept in a row"))
}

pub(crate) fn to_array(cells: &[Raw<'_>], data_type: &DataType) -> Result<ArrayRef> {
    fn primitive<T: ArrowPrimitiveType>(
        cells: &[Raw<'_>],
        data_type: &DataType,
        value: impl Fn(Cell<'_>) -> Option<T::Native>,
    ) -> ArrayRef {
        let array: PrimitiveArray<T> = cells.iter().map(|raw| value(raw.cell())).collect();
        Arc::new(array.with_data_type(data_type.clone()))
    }
    let integer = |cell: Cell<'_>| match cell {
        Cell::Int(number) | Cell::Date(number) | Cell::Time(number) | Cell::Timestamp(number) => Some(number),
        Cell::Interval { micros, .. } => Some(micros),
        _ => None,
    };
    let nulls = || Some(NullBuffer::from_iter(cells.iter().map(|raw| !raw.is_null())));
    let items = |item: &DataType| {
        let lengths = cells.iter().map(|raw| Cells(raw.payload()).raw().count());
        let items = Vec::from_iter(cells.iter().flat_map(|raw| Cells(raw.payload()).raw()));
        Ok::<_, ArrowError>((OffsetBuffer::from_lengths(lengths), to_array(&items, item)?))
    };
    let plain = &plain_type(data_type).ok_or_else(|| unsupported(data_type))?;
    let array: ArrayRef = match plain {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(
            cells.iter().map(|raw| (!raw.is_null()).then(|| raw.cell() == Cell::Bool(true))),
        )),
        DataType::Int64 => primitive::<Int64Type>(cells, plain, integer),
        DataType::Date32 => {
            primitive::<Date32Type>(cells, plain, |cell| integer(cell).map(|days| days as i32))
        }
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(cells, plain, integer),
        DataType::Timestamp(..) => primitive::<TimestampMillisecondType>(cells, plain, integer),
        DataType::Duration(_) => primitive::<DurationMicrosecondType>(cells, plain, integer),
        DataType::Float64 => primitive::<Float64Type>(cells, plain, |cell| match cell {
            Cell::Float(float) => Some(float),
            _ => None,
        }),
        &DataType::Decimal128(_, to) => primitive::<Decimal128Type>(cells, plain, |cell| match cell {
            Cell::Decimal { digits, scale } => rescale(digits, scale, to),
            _ => None,
        }),
        DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(cells, plain, |cell| match cell {
            Cell::Interval { months, days, micros } => {
                Some(IntervalMonthDayNano::new(months, days, micros.saturating_mul(1000)))
            }
            _ => None,
        }),
        DataType::Utf8 => {
            let mut texts =
                StringBuilder::with_capacity(cells.len(), cells.iter().map(|raw| raw.bytes().len()).sum());
            for raw in cells {
                texts.append_option(if let Cell::Text(text) = raw.cell() { Some(text) } else { None });
            }
            Arc::new(texts.finish())
        }
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter(cells.iter().map(|raw| (!raw.is_null()).then(|| raw.payload()))))
        }
        DataType::List(item) => {
            let (offsets, items) = items(item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls())?)
        }
        DataType::Map(entry, sorted) => {
            let (offsets, entries) = items(entry.data_type())?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries.as_struct().clone(),
                nulls(),
                *sorted,
            )?)
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().enumerate().map(|(index, field)| {
                to_array(&Vec::from_iter(cells.iter().map(|raw| raw.field(index))), field.data_type())
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls(), cells.len())?)
        }
        _ => Arc::new(NullArray::new(cells.len())),
    };
    if plain == data_type { Ok(array) } else { cast(&array, data_type) }
}

/// The digits of a decimal at another scale, unless they overflow. Further digits are cut off.
pub(crate) fn rescale(digits: i128, from: i8, to: i8) -> Option<i128> {
    let factor = 10_i128.checked_pow(from.abs_diff(to).into())?;
    if to < from { Some(digits / factor) } else { digits.checked_mul(factor) }
}

/// The cells of an array, one after another.
pub(crate) struct Column {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Column {
    pub(crate) fn of(array: &dyn Array) -> Result<Self> {
        let plain = plain_type(array.data_type()).ok_or_else(|| unsupported(array.data_type()))?;
        if plain != *array.data_type() {
            return Self::of(&cast(array, &plain)?);
        }
        let lists = |offsets: &[i32], items: &dyn Array| {
            let items = Self::of(items)?;
            let list =
                |at: usize| Cell::List(Cells(items.range(offsets[at] as usize..offsets[at + 1] as usize)));
            Ok(Self::encode(array, |at, out| list(at).write(out)))
        };
        Ok(match &plain {
            DataType::Boolean => {
                let truths = array.as_boolean();
                Self::encode(array, |at, out| Cell::Bool(truths.value(at)).write(out))
            }
            DataType::Int64 => Self::primitive::<Int64Type>(array, Cell::Int),
            DataType::Float64 => Self::primitive::<Float64Type>(array, Cell::Float),
            &DataType::Decimal128(precision, scale) => {
                array.as_primitive::<Decimal128Type>().validate_decimal_precision(precision)?;
                Self::primitive::<Decimal128Type>(array, |digits| Cell::Decimal { digits, scale })
            }
            DataType::Date32 => Self::primitive::<Date32Type>(array, |days| Cell::Date(days.into())),
            DataType::Time64(_) => Self::primitive::<Time64MicrosecondType>(array, Cell::Time),
            DataType::Timestamp(..) => Self::primitive::<TimestampMillisecondType>(array, Cell::Timestamp),
            DataType::Duration(_) => Self::primitive::<DurationMicrosecondType>(array, |micros| {
                Cell::Interval { months: 0, days: 0, micros }
            }),
            DataType::Interval(_) => Self::primitive::<IntervalMonthDayNanoType>(array, |it| {
                Cell::Interval { months: it.months, days: it.days, micros: it.nanoseconds / 1000 }
            }),
            DataType::Utf8 => {
                let texts = array.as_string::<i32>();
                Self::encode(array, |at, out| Cell::Text(texts.value(at)).write(out))
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>();
                Self::encode(array, |at, out| Cell::Bytes(values.value(at)).write(out))
            }
            DataType::List(_) => {
                return lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values());
            }
            DataType::Map(..) => return lists(array.as_map().offsets(), array.as_map().entries()),
            DataType::Struct(_) => {
                let fields = Self::of_each(array.as_struct().columns())?;
                Self::encode(array, |at, out| Cell::Struct(Self::row(&fields, at).cells()).write(out))
            }
            _ => Self::encode(array, |_, out| Cell::Null.write(out)),
        })
    }

    fn of_each(arrays: &[ArrayRef]) -> Result<Vec<Self>> {
        arrays.iter().map(|array| Self::of(array)).collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        array: &dyn Array,
        cell: impl Fn(T::Native) -> Cell<'static>,
    ) -> Self {
        let values = array.as_primitive::<T>().values();
        Self::encode(array, |at, out| cell(values[at]).write(out))
    }

    fn encode(array: &dyn Array, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let nulls = array.nulls();
        let mut bytes = Vec::with_capacity(10 * array.len());
        let ends = (0..array.len()).map(|at| {
            if nulls.is_some_and(|nulls| nulls.is_null(at)) {
                Cell::Null.write(&mut bytes);
            } else {
                write(at, &mut bytes);
            }
            bytes.len()
        });
        let ends = std::iter::once(0).chain(ends).collect();
        Self { bytes, ends }
    }

    fn range(&self, cells: std::ops::Range<usize>) -> &[u8] {
        &self.bytes[self.ends[cells.start]..self.ends[cells.end]]
    }

    pub(crate) fn bytes_at(&self, at: usize) -> &[u8] {
        self.range(at..at + 1)
    }

    fn row(columns: &[Self], at: usize) -> Row {
        Row::build(|out| columns.iter().for_each(|column| out.extend_from_slice(column.bytes_at(at))))
    }
}

pub(crate) fn to_batch(rows: &[Row], schema: SchemaRef) -> Result<RecordBatch> {
    let mut rows: Vec<_> = rows.iter().map(|row| row.cells().raw()).collect();
    let columns = schema.fields().iter().map(|field| {
        to_array(
            &Vec::from_iter(rows.iter_mut().map(|row| row.next().unwrap_or(Raw::NULL))),
            field.data_type(),
        )
    });
    let columns = columns.collect::<Result<_>>()?;
    RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows.len())),
    )
}

pub(crate) fn to_rows(batch: &RecordBatch) -> Result<Vec<Row>> {
    let columns = Column::of_each(batch.columns())?;
    Ok((0..batch.num_rows()).map(|at| Column::row(&columns, at)).collect())
}
