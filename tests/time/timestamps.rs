//! How times are read, written and stored.

use leister::store::Codec;
use leister::time::Timestamp;
use serde::{Deserialize, Serialize};

#[test]
fn the_usual_spellings_are_one_time() {
    for text in [
        "2026-03-01T14:00:00Z",
        "2026-03-01 14:00:00Z",
        "2026-03-01t14:00:00z",
        " 2026-03-01T14:00:00.000999Z ",
        "2026-03-01T15:00:00+01:00",
        "2026-03-01 08:30:00-0530",
        "2026-03-01 14:00:00+00",
    ] {
        assert_eq!(text.parse::<Timestamp>().unwrap().as_millis(), 1_772_373_600_000, "{text}");
    }
    assert_eq!("1969-12-31T23:59:59.9995Z".parse::<Timestamp>().unwrap().as_millis(), -1);
}

#[test]
fn a_time_without_an_offset_or_a_unit_is_refused() {
    for json in [r#""2026-03-01 14:00:00""#, r#""3/1/2026 14:00""#, r#""2026-02-30T00:00:00Z""#, "1772373600"]
    {
        let error = serde_json::from_str::<Timestamp>(json).unwrap_err().to_string();
        assert!(error.contains("a time like `2026-03-01T14:00:00Z`"), "{error}");
    }
}

#[test]
fn the_stored_forms_never_change() {
    let time = Timestamp::from_millis(1500);
    assert_eq!(Codec::MessagePack.to_vec(&time).unwrap(), b"\xb61970-01-01T00:00:01.5Z");
    assert_eq!(Codec::Json.to_vec(&Timestamp::from_millis(i64::MAX)).unwrap(), b"[9223372036854775807]");
    assert_eq!(Codec::Json.to_vec(&time).unwrap(), br#""1970-01-01T00:00:01.5Z""#);
}

#[test]
fn any_time_survives_both_codecs_inside_a_tagged_enum() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Click { time: Timestamp },
    }
    for codec in [Codec::MessagePack, Codec::Json] {
        for millis in [i64::MIN, -70_000_000_000_000, -1, 0, 1_772_373_600_250, i64::MAX] {
            let event = Event::Click { time: Timestamp::from_millis(millis) };
            assert_eq!(codec.decode::<Event>(&codec.to_vec(&event).unwrap()).unwrap(), event);
        }
    }
}
