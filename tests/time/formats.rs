//! Times in a named format, zone or unit.

use leister::ErrorKind;
use leister::time::TimeFormat;

fn read(format: &TimeFormat, text: &str) -> String {
    format.check().unwrap();
    format.parse(text).unwrap().to_string()
}

#[test]
fn a_local_time_is_read_in_the_named_zone_unless_it_has_an_offset() {
    let berlin = TimeFormat::iso().zone("Europe/Berlin");
    assert_eq!(read(&berlin, "2026-03-01 14:00:00"), "2026-03-01T13:00:00Z");
    assert_eq!(read(&berlin, "2026-07-01T14:00"), "2026-07-01T12:00:00Z");
    assert_eq!(read(&berlin, "2026-03-01"), "2026-02-28T23:00:00Z");
    assert_eq!(read(&berlin, "2026-03-01 14:00:00Z"), "2026-03-01T14:00:00Z");
    assert_eq!(read(&berlin, "9999-12-31 23:59:59"), "9999-12-31T22:59:59Z");
    let american = TimeFormat::strptime("%m/%d/%Y %I:%M %p").zone("-05:00");
    assert_eq!(read(&american, "3/1/2026 2:00 PM"), "2026-03-01T19:00:00Z");
    let packed = TimeFormat::strptime("%Y%m%d%H%M%S").zone("UTC");
    assert_eq!(read(&packed, "20260301140000"), "2026-03-01T14:00:00Z");
}

#[test]
fn a_skipped_or_repeated_hour_has_the_offset_from_before_the_change() {
    for format in [TimeFormat::iso(), TimeFormat::strptime("%F %R")] {
        let berlin = format.zone("Europe/Berlin");
        assert_eq!(read(&berlin, "2026-03-29 02:30"), "2026-03-29T01:30:00Z");
        assert_eq!(read(&berlin, "2026-10-25 02:30"), "2026-10-25T00:30:00Z");
    }
}

#[test]
fn an_epoch_number_is_read_exactly_in_its_unit() {
    for (format, text) in [
        (TimeFormat::epoch_seconds(), "1772373600.123"),
        (TimeFormat::epoch_seconds(), "1.772373600123e9"),
        (TimeFormat::epoch_millis(), "1772373600123.0"),
        (TimeFormat::epoch_micros(), "1772373600123999"),
        (TimeFormat::epoch_nanos(), "1772373600123999999"),
    ] {
        assert_eq!(read(&format, text), "2026-03-01T14:00:00.123Z");
    }
    let seconds = TimeFormat::epoch_seconds();
    assert_eq!(read(&seconds, "-0.0005"), "1969-12-31T23:59:59.999Z");
    assert_eq!(read(&seconds, "253402300799"), "9999-12-31T23:59:59Z");
    for text in ["1772373600123", "", "-", "1.-5", "1e99", "0x10", &"9".repeat(100)] {
        assert!(seconds.parse(text).unwrap_err().to_string().contains("not a number of seconds"), "{text}");
    }
}

#[test]
fn a_format_that_can_read_nothing_is_refused() {
    for (format, cause) in [
        (TimeFormat::iso().zone("Europe/Atlantis"), "not a known time zone"),
        (TimeFormat::strptime("%F %T"), "name its zone"),
        (TimeFormat::strptime("%H:%M").zone("UTC"), "date"),
        (TimeFormat::strptime("%F %K").zone("UTC"), "%F %K"),
    ] {
        let error = format.check().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
