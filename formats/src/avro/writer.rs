//! Writes a schema as Avro's JSON, and rows as a container file.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::DeflateEncoder;
use leister_core::{Error, ErrorKind};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::container::{MAGIC, MARKER_BYTES};
use super::types::Types;
use crate::datum::{write_bytes, write_long};
use crate::schema::{DataType, Field, Schema};

impl Schema {
    /// The schema as Avro's JSON. What a name may not hold there becomes `_`.
    #[doc(hidden)]
    pub fn to_avro(&self) -> Result<String, Error> {
        let json = self.check().map(|()| record("Row", &self.fields).to_string());
        let valid = json.and_then(|json| Types::parse(&json).map(|_| json));
        valid.map_err(|cause| Error::new(ErrorKind::Config, cause))
    }
}

fn name(written: &str) -> String {
    let name = written.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|letter: char| !letter.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// A record is named after its path, which stays the same when fields are added.
fn record(path: &str, fields: &[Field]) -> Value {
    let fields = fields.iter().map(|field| {
        let name = name(&field.name);
        let kind = kind(&format!("{path}.{name}_record"), field);
        if field.nullable {
            json!({ "name": name, "type": kind, "default": null })
        } else {
            json!({ "name": name, "type": kind })
        }
    });
    json!({ "type": "record", "name": path, "fields": fields.collect::<Vec<_>>() })
}

fn kind(path: &str, field: &Field) -> Value {
    let logical = |base: &str, logical: &str| json!({ "type": base, "logicalType": logical });
    let kind = match &field.data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Int => json!("int"),
        DataType::Long => json!("long"),
        DataType::Float => json!("float"),
        DataType::Double => json!("double"),
        DataType::Text => json!("string"),
        DataType::Bytes => json!("bytes"),
        DataType::Date => logical("int", "date"),
        DataType::Time => logical("long", "time-micros"),
        DataType::Timestamp => logical("long", "timestamp-micros"),
        DataType::Decimal { precision, scale } => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        DataType::List(item) => json!({ "type": "array", "items": kind(path, item) }),
        DataType::Map(item) => json!({ "type": "map", "values": kind(path, item) }),
        DataType::Struct(fields) => record(path, fields),
    };
    if field.nullable { json!(["null", kind]) } else { kind }
}

/// The start of a file. Its marker follows from the schema, so that any writer's blocks can be appended.
pub(crate) fn header(schema: &Schema) -> Result<Vec<u8>, Error> {
    let json = schema.to_avro()?;
    let mut header = MAGIC.to_vec();
    write_long(&mut header, 2);
    for text in ["avro.schema", &json, "avro.codec", "deflate"] {
        write_bytes(&mut header, text.as_bytes());
    }
    write_long(&mut header, 0);
    header.extend(xxh3_128(json.as_bytes()).to_le_bytes());
    Ok(header)
}

pub(crate) fn write_block(out: &mut Vec<u8>, header: &[u8], count: usize, records: &[u8]) -> io::Result<()> {
    let mut packer = DeflateEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(records)?;
    write_long(out, count as i64);
    write_bytes(out, &packer.finish()?);
    out.extend_from_slice(&header[header.len() - MARKER_BYTES..]);
    Ok(())
}
