//! The columns of a Parquet or Avro file.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// How deep lists, maps and structs may nest.
pub(crate) const MAX_DEPTH: usize = 32;
/// The digits that 128 bits hold.
pub(crate) const MAX_PRECISION: u8 = 38;

/// The columns of a Parquet or Avro file.
///
/// ```
/// use leister::format::{DataType, Field, Schema};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Sale {
///     item: String,
///     price: Option<String>,
/// }
///
/// let money = DataType::Decimal { precision: 12, scale: 2 };
/// let traced = Schema::of::<Sale>()?.with_type("price", money.clone())?;
/// assert_eq!(traced, Schema::new([Field::new("item", DataType::Text), Field::new("price", money).nullable()]));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The columns, in order.
    pub fields: Vec<Field>,
}

/// A column, a member of a struct, or the items of a list or map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Its name. That of items means nothing.
    pub name: String,
    /// Its type.
    pub data_type: DataType,
    /// Whether it may have no value.
    pub nullable: bool,
}

/// The type of a [`Field`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DataType {
    /// True or false.
    Boolean,
    /// A signed integer of 32 bits.
    Int,
    /// A signed integer of 64 bits.
    Long,
    /// A float of 32 bits.
    Float,
    /// A float of 64 bits.
    Double,
    /// UTF-8. Any other value that is written to it becomes its JSON.
    Text,
    /// Any bytes.
    Bytes,
    /// A day of the calendar.
    Date,
    /// A time of day, written to the microsecond.
    Time,
    /// An instant, written to the microsecond.
    Timestamp,
    /// An exact number.
    Decimal {
        /// How many digits it has in all, from 1 to 38.
        precision: u8,
        /// How many of them follow the point.
        scale: u8,
    },
    /// Any number of items.
    List(Box<Field>),
    /// Items by keys of text.
    Map(Box<Field>),
    /// Named members.
    Struct(Vec<Field>),
}

impl Schema {
    /// These columns.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect() }
    }

    /// Gives a column another type. A member of a struct is named as `outer.inner`, even within a list or map.
    pub fn with_type(mut self, column: &str, data_type: DataType) -> Result<Self, leister_core::Error> {
        let Some(field) = find(&mut self.fields, column) else {
            let message = format_args!("the schema has no column `{column}`");
            return Err(leister_core::Error::new(leister_core::ErrorKind::Config, message));
        };
        field.data_type = data_type;
        Ok(self)
    }

    /// Whether a file can have it.
    pub(crate) fn check(&self) -> Result<(), String> {
        check_fields(&self.fields, 0)
    }
}

impl Field {
    /// A field that always has a value.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, nullable: false }
    }

    /// Lets it have no value.
    #[must_use]
    pub fn nullable(self) -> Self {
        Self { nullable: true, ..self }
    }

    pub(crate) fn item(data_type: DataType, nullable: bool) -> Box<Self> {
        Box::new(Self { name: "item".to_owned(), data_type, nullable })
    }
}

impl DataType {
    /// Text, for a number that is wider than any decimal.
    pub(crate) fn decimal(precision: i64, scale: i64) -> Self {
        match (u8::try_from(precision), u8::try_from(scale)) {
            (Ok(precision @ 1..=MAX_PRECISION), Ok(scale)) if scale <= precision => {
                Self::Decimal { precision, scale }
            }
            _ => Self::Text,
        }
    }

    fn members(&mut self) -> &mut [Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(item) | Self::Map(item) => item.data_type.members(),
            _ => &mut [],
        }
    }

    fn check(&self, depth: usize) -> Result<(), String> {
        match self {
            _ if depth > MAX_DEPTH => Err(format!("types nest more than {MAX_DEPTH} deep")),
            &Self::Decimal { precision, scale } if Self::decimal(precision.into(), scale.into()) != *self => {
                Err(format!("a decimal has 1 to {MAX_PRECISION} digits, of which its scale is a part"))
            }
            Self::List(item) | Self::Map(item) => item.data_type.check(depth + 1),
            Self::Struct(fields) => check_fields(fields, depth + 1),
            _ => Ok(()),
        }
    }
}

fn find<'a>(fields: &'a mut [Field], path: &str) -> Option<&'a mut Field> {
    fields.iter_mut().find_map(|field| match path.strip_prefix(&field.name)? {
        "" => Some(field),
        rest => find(field.data_type.members(), rest.strip_prefix('.')?),
    })
}

fn check_fields(fields: &[Field], depth: usize) -> Result<(), String> {
    if fields.is_empty() {
        return Err("a row or struct needs at least one field".to_owned());
    }
    let mut names = HashSet::new();
    fields.iter().try_for_each(|Field { name, data_type, .. }| {
        if !names.insert(name) {
            return Err(format!("two fields are named `{name}`"));
        }
        data_type.check(depth).map_err(|cause| format!("in `{name}`: {cause}"))
    })
}
