//! A value of Parquet or Avro, on its way to or from a user's type.

pub(crate) mod deserializer;
pub(crate) mod model;
pub(crate) mod serializer;
