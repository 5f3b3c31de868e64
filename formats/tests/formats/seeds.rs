//! A seed reads the same from every format.

use std::fmt;
use std::io::Cursor;

use leister::spout::StdinSpout;
use leister::testing::check_spout;
use leister_formats::{
    DataType, Field, Format, MessageDecoder, Place, RecordSeed, Schema, WriteFormat, with_digits,
};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::support::{read, write};

/// Reads the digits of the one field, and notes the line.
#[derive(Clone, Copy)]
struct Amount(&'static [&'static str]);

struct Digits;

const AMOUNT: Amount = Amount(&["net_amount"]);
const EXACT: &str = "12345678901234567.890";

impl RecordSeed for Amount {
    type Record = (u64, String);

    fn deserialize<'de, D: Deserializer<'de>>(
        &self,
        from: D,
        place: Place<'_>,
    ) -> Result<Self::Record, D::Error> {
        Ok((place.line, from.deserialize_struct("row", self.0, *self)?))
    }
}

impl<'de> Visitor<'de> for Amount {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
        let mut amount = String::new();
        while let Some(key) = map.next_key::<String>()? {
            match key == self.0[0] {
                true => amount = map.next_value_seed(Digits)?,
                false => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(amount)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut cells: A) -> Result<String, A::Error> {
        Ok(cells.next_element_seed(Digits)?.unwrap_or_default())
    }
}

impl<'de> DeserializeSeed<'de> for Digits {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<String, D::Error> {
        with_digits(from, str::parse)
    }
}

fn assert_reads(format: &Format<(u64, String)>, text: &str, expected: &[(u64, &str)]) {
    let make = || StdinSpout::from_reader(Cursor::new(text.to_owned())).decode(format.clone());
    check_spout(make, |row| row, expected.iter().map(|&(line, digits)| (line, digits.to_owned()))).unwrap();
}

#[test]
fn text_gives_its_digits_and_lines() {
    let wide = "123456789012345678901234567890";
    let json =
        format!("{{\"net_amount\": {EXACT}}}\n\n{{\"net_amount\":\"1.50\"}}\n{{\"net_amount\":{wide}}}\n");
    assert_reads(&Format::json_lines_with(AMOUNT), &json, &[(1, EXACT), (3, "1.50"), (4, wide)]);
    let json = "[{\n\"net_amount\": 1e-2},\n{\"net_amount\": 7},\n{\"net_amount\": 8}]";
    assert_reads(&Format::json_with(AMOUNT), json, &[(1, "1e-2"), (3, "7"), (4, "8")]);
    let csv = "A title\nNote;Net Amount\n\"two\nlines\";1.234,50\nx;2\ny;3\n";
    let format = Format::csv_with(AMOUNT).decimal_mark(',').thousands_separator('.');
    assert_reads(&format, csv, &[(3, "1234.50"), (5, "2"), (6, "3")]);
}

#[test]
fn parquet_and_avro_give_their_digits_and_rows() {
    let schema = Schema::new([Field::new("Net Amount", DataType::Decimal { precision: 20, scale: 3 })]);
    let rows = [(EXACT,), ("-5e-3",)];
    let expected = [(1, EXACT.to_owned()), (2, "-0.005".to_owned())];
    assert_eq!(
        read(&Format::parquet_with(AMOUNT), &write(&WriteFormat::parquet(schema.clone()), &rows, 1)),
        expected
    );
    assert_eq!(read(&Format::avro_with(AMOUNT), &write(&WriteFormat::avro(schema), &rows, 1)), expected);
}

#[test]
fn a_message_is_one_record() {
    let decode = |format: Format<_>, text: &str| {
        let decoded =
            MessageDecoder::new(&format).unwrap().decode(text.as_bytes(), Place::new(&"t-0".into(), 7));
        decoded.map_err(|rejected| rejected.to_string())
    };
    let read = Ok((7, "1.50".to_owned()));
    assert_eq!(decode(Format::json_with(AMOUNT), "\u{feff}{\n\"net_amount\": 1.50}\n"), read);
    assert_eq!(decode(Format::csv_with(AMOUNT).separator(b';'), "1.50;\"a\nb\"\r\n"), read);
    let two_rows = decode(Format::csv_with(AMOUNT), "1\n2");
    assert_eq!(two_rows.unwrap_err(), "t-0:7: the message is not one whole row of CSV");
    assert!(MessageDecoder::new(&Format::parquet_with(AMOUNT)).is_err());
}
