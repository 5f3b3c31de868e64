//! How times are read, written and stored.

use leister::prelude::*;
use leister::store::Codec;
use leister::testing::{Driver, TestSpout};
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
        "2026/03/01 15:00:00 +0100",
        "Sun, 01 Mar 2026 14:00:00 GMT",
        "1 Mar 2026 09:00 -0500",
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

#[test]
fn a_fraction_of_epoch_seconds_is_kept() {
    for (format, text, millis) in [
        ("%s%.f", "1772373600.25", 1_772_373_600_250),
        ("%s%.f", "1772373600", 1_772_373_600_000),
        ("audit(%s.%f)", "audit(1772373600.007)", 1_772_373_600_007),
        ("%s%.f", "-1.25", -1250),
        ("%s%.f", "-0.0005", -1),
    ] {
        assert_eq!(Timestamp::strptime(format, text).unwrap().as_millis(), millis, "{text}");
    }
}

#[test]
fn a_time_may_name_its_own_zone() {
    let time = Timestamp::strptime("%F %T %Q", "2026-03-01 14:00:00 Europe/Berlin").unwrap();
    assert_eq!(time.to_string(), "2026-03-01T13:00:00Z");
    for text in [
        "2026-03-01 14:00:00 Europe/Berlin",
        "2026-03-01T14:00:00[Europe/Berlin]",
        "2026-03-01 14:00:00 +0100",
        "2026-03-01 13:00:00 UTC",
    ] {
        assert_eq!(text.parse::<Timestamp>().unwrap(), time, "{text}");
    }
    assert!("2026-03-01 14:00:00 CET".parse::<Timestamp>().is_err());
    assert!("Sun, 01 Mar 2026 14:00:00 CEST".parse::<Timestamp>().is_err());
}

#[test]
fn the_last_day_of_9999_is_shown_as_text_and_stored_as_a_list() {
    let text = "9999-12-31T23:59:59Z";
    let time: Timestamp = text.parse().unwrap();
    assert_eq!(time.as_millis(), 253_402_300_799_000);
    assert_eq!(time.to_string(), text);
    assert_eq!(Timestamp::strptime("%F %T %z", "9999-12-31 23:59:59 +0000").unwrap(), time);
    assert_eq!(time.strftime("%F %T %:z", "America/New_York").unwrap(), "9999-12-31 18:59:59 -05:00");

    let packed = [&b"\x91\xcf"[..], &time.as_millis().to_be_bytes()].concat();
    for (codec, stored) in [(Codec::MessagePack, &packed[..]), (Codec::Json, b"[253402300799000]")] {
        assert_eq!(codec.to_vec(&time).unwrap(), stored);
        assert_eq!(codec.decode::<Timestamp>(stored).unwrap(), time);
    }
    assert_eq!(serde_json::to_string(&time).unwrap(), format!("\"{text}\""));
}

#[test]
fn the_last_day_of_9999_is_a_key_and_a_reply() {
    let no_end = Timestamp::from_millis(253_402_300_799_000);
    let input = TestSpout::<Timestamp>::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let ends = topology.new_stream("ends", input.clone());
        let counts = ends.group_by(|&end| end).persistent_aggregate("counts", Opaque::with_log(), Count);
        let requests = topology.new_drpc_stream("count").map(|end| end.parse::<Timestamp>().unwrap());
        requests.state_query(&counts, MapGet).reply();
    })
    .unwrap();
    driver.feed(&input, [no_end, no_end]).unwrap();
    assert_eq!(driver.execute("count", "9999-12-31T23:59:59Z").unwrap(), r#"[["9999-12-31T23:59:59Z",2]]"#);
}

#[test]
fn a_list_is_no_time_in_input_but_is_read_from_a_store() {
    let error = serde_json::from_str::<Timestamp>("[1772373600]").unwrap_err().to_string();
    assert!(error.contains("a time like"), "{error}");
    assert_eq!(Codec::Json.decode::<Timestamp>(b"[1500]").unwrap().as_millis(), 1500);
    for millis in [i64::MIN, 1500, 253_402_300_799_999, 253_402_300_800_000, i64::MAX] {
        let time = Timestamp::from_millis(millis);
        assert_eq!(serde_json::from_str::<Timestamp>(&serde_json::to_string(&time).unwrap()).unwrap(), time);
        assert_eq!(rmp_serde::from_slice::<Timestamp>(&rmp_serde::to_vec(&time).unwrap()).unwrap(), time);
    }
}
