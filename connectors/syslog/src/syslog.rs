//! Parses the messages of RFC 3164 and RFC 5424.

use chrono::{DateTime, Datelike, NaiveDate, Utc};
use leister_core::Text;
use leister_core::time::{TimeFormat, Timestamp};
use serde::{Deserialize, Serialize};
use syslog_loose::{IncompleteDate, Message, ProcId, Variant, parse_message_with_year_exact_tz};

/// A message of RFC 3164 or RFC 5424. What its sender left out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyslogMessage {
    /// From 0, the kernel, to 23, `local7`.
    pub facility: u8,
    /// From 0, an emergency, to 7, debugging.
    pub severity: u8,
    /// The time that it names.
    pub timestamp: Option<Timestamp>,
    /// The machine that it says it is from.
    pub hostname: Option<Text>,
    /// The program, or the tag of RFC 3164.
    pub app_name: Option<Text>,
    /// The process.
    pub proc_id: Option<Text>,
    /// The type of message.
    pub msg_id: Option<Text>,
    /// Its structured data, in order.
    pub structured_data: Vec<SyslogElement>,
    /// The text, without white space around it or a byte order mark.
    pub message: Text,
}

/// One element of a [`SyslogMessage`]'s structured data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyslogElement {
    /// Its name, such as `origin`.
    pub id: Text,
    /// Its names and values, in order. A name may repeat.
    pub params: Vec<(Text, Text)>,
}

/// It reads no clock and no setting of the machine, so a replay gives the same. Without a zone, times are in UTC.
pub(crate) fn parse(
    text: &str,
    received: Timestamp,
    zone: Option<&TimeFormat>,
) -> Result<SyslogMessage, String> {
    let text = text.trim_end_matches('\0').trim();
    let (priority, rest) =
        split_priority(text).ok_or("it is not syslog, which starts with a priority from <0> to <191>")?;
    let bare = SyslogMessage { facility: priority >> 3, severity: priority & 7, ..SyslogMessage::default() };
    let is_5424 = rest
        .strip_prefix("1 ")
        .is_some_and(|time| matches!(time.as_bytes(), [b'-', b' ', ..] | [b'0'..=b'9', _, _, _, b'-', ..]));
    let variant = if is_5424 { Variant::RFC5424 } else { Variant::RFC3164 };
    let year = |date| nearest_year(date, received);
    let parsed = match parse_message_with_year_exact_tz(text, year, Some(Utc), variant) {
        Ok(parsed) if is_5424 || parsed.timestamp.is_some() => parsed,
        _ if is_5424 => return Err("its header is not that of RFC 5424".to_owned()),
        // RFC 3164 takes all that follows the priority as text, if there is no time.
        _ => return Ok(SyslogMessage { message: rest.trim_start().into(), ..bare }),
    };

    let header = text[..text.len() - parsed.msg.len()].trim_end();
    if is_5424 && has_skipped_element(header, &parsed) {
        return Err("its structured data is malformed".to_owned());
    }
    // The parser takes a dash at the start of the text for the empty structured data of RFC 5424.
    let has_lost_dash = !is_5424 && (header.ends_with(" -") || header.ends_with(":-"));
    let message = if has_lost_dash { &text[header.len() - 1..] } else { parsed.msg };

    let names_month = rest.trim_start().starts_with(char::is_alphabetic);
    let timestamp = match (parsed.timestamp, zone) {
        (Some(time), Some(zone)) if names_month => {
            Some(zone.parse(&time.naive_utc().to_string()).map_err(|cause| cause.to_string())?)
        }
        (time, _) => time.map(|time| Timestamp::from_millis(time.timestamp_millis())),
    };
    let elements = parsed.structured_data.iter().map(|element| SyslogElement {
        id: element.id.into(),
        params: element.params.iter().map(|&(name, value)| (name.into(), unescaped(value))).collect(),
    });
    Ok(SyslogMessage {
        timestamp,
        hostname: parsed.hostname.map(Text::from),
        app_name: parsed.appname.map(Text::from),
        proc_id: parsed.procid.as_ref().map(|id| id.to_string().into()),
        msg_id: parsed.msgid.map(Text::from),
        structured_data: elements.collect(),
        message: message.trim_start_matches('\u{feff}').into(),
        ..bare
    })
}

fn split_priority(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.strip_prefix('<')?.split_once('>')?;
    Some((digits.parse().ok().filter(|&priority| priority < 192 && !digits.starts_with('+'))?, rest))
}

/// The year that puts a date nearest to when it was received.
fn nearest_year((month, day, ..): IncompleteDate, received: Timestamp) -> i32 {
    let today = DateTime::from_timestamp_millis(received.as_millis()).unwrap_or_default().date_naive();
    let years = today.year() - 1..=today.year() + 1;
    let dates = years.filter_map(|year| NaiveDate::from_ymd_opt(year, month, day));
    dates.min_by_key(|&date| (date - today).abs()).unwrap_or(today).year()
}

/// The parser passes over an element that it cannot read. The header then has a bracket that no field accounts for.
fn has_skipped_element(header: &str, parsed: &Message<&str>) -> bool {
    let brackets = |text: &str| text.matches('[').count();
    let process = if let Some(ProcId::Name(name)) = parsed.procid { Some(name) } else { None };
    let in_fields =
        [parsed.hostname, parsed.appname, process, parsed.msgid].into_iter().flatten().map(brackets);
    let in_elements = parsed.structured_data.iter().map(|element| {
        let params = element.params.iter().map(|(name, value)| brackets(name) + brackets(value));
        1 + brackets(element.id) + params.sum::<usize>()
    });
    brackets(header) > in_fields.chain(in_elements).sum()
}

/// RFC 5424 keeps any other backslash. The parser's own way takes `\n` for a line feed.
fn unescaped(value: &str) -> Text {
    let mut chars = value.chars().peekable();
    let next = || match chars.next()? {
        '\\' => chars.next_if(|next| matches!(next, '"' | '\\' | ']')).or(Some('\\')),
        other => Some(other),
    };
    String::from_iter(std::iter::from_fn(next)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<SyslogMessage, String> {
        parse(text, "2026-07-01T00:00:00Z".parse().unwrap(), None)
    }

    fn time_of(text: &str, received: &str, zone: Option<&str>) -> String {
        let zone = zone.map(|name| TimeFormat::iso().zone(name));
        parse(text, received.parse().unwrap(), zone.as_ref()).unwrap().timestamp.unwrap().to_string()
    }

    #[test]
    fn every_field_of_rfc_5424_is_read() {
        let text = "<165>1 2026-03-01T15:00:00.25+01:00 web1 shop 42 SALE \
                    [cart@1 item=\"[\\\"tea\\\"\\]\" item=\"C:\\new\"][flag] \u{feff}two\nlines\n";
        let cart = vec![("item".into(), "[\"tea\"]".into()), ("item".into(), r"C:\new".into())];
        let expected = SyslogMessage {
            facility: 20,
            severity: 5,
            timestamp: Some("2026-03-01T14:00:00.25Z".parse().unwrap()),
            hostname: Some("web1".into()),
            app_name: Some("shop".into()),
            proc_id: Some("42".into()),
            msg_id: Some("SALE".into()),
            structured_data: vec![
                SyslogElement { id: "cart@1".into(), params: cart },
                SyslogElement { id: "flag".into(), params: Vec::new() },
            ],
            message: "two\nlines".into(),
        };
        assert_eq!(parsed(text), Ok(expected));
        assert_eq!(parsed("<0>1 - - - - - -"), Ok(SyslogMessage::default()));
    }

    #[test]
    fn a_time_without_a_year_is_the_one_nearest_to_its_receipt() {
        assert_eq!(
            time_of("<1>Dec 31 23:59:58 a b: c", "2021-01-01T00:00:01Z", None),
            "2020-12-31T23:59:58Z"
        );
        assert_eq!(
            time_of("<1>Jan  1 00:00:02 a b: c", "2020-12-31T23:59:59Z", None),
            "2021-01-01T00:00:02Z"
        );
        assert_eq!(
            time_of("<1>Feb 29 12:00:00 a b: c", "2025-01-10T00:00:00Z", None),
            "2024-02-29T12:00:00Z"
        );
    }

    #[test]
    fn the_zone_is_that_of_times_without_an_offset_alone() {
        let time = |text| time_of(text, "2026-07-01T00:00:00Z", Some("Europe/Berlin"));
        assert_eq!(time("<1>Jul  1 02:00:00 a b: c"), "2026-07-01T00:00:00Z");
        assert_eq!(time("<1>Jan 5 2019 02:00:00 a b: c"), "2019-01-05T01:00:00Z");
        assert_eq!(time("<1>2026-07-01T02:00:00Z a b: c"), "2026-07-01T02:00:00Z");
        assert_eq!(time("<1>1 2026-07-01T02:00:00Z a b - - - c"), "2026-07-01T02:00:00Z");
    }

    #[test]
    fn the_text_of_rfc_3164_is_kept_whole() {
        for text in ["-5 degrees", "-- MARK --", "- item", "[1.5] boot", "a - b"] {
            assert_eq!(parsed(&format!("<1>Jul  1 02:00:00 host app[7]: {text}")).unwrap().message, text);
        }
        for text in ["no header at all", "1 apple", "- a dash", "Feb 30 02:00:00 host app: text"] {
            let message = parsed(&format!("<14>{text}\0")).unwrap();
            assert_eq!((message.severity, message.timestamp, &*message.message), (6, None, text));
        }
    }

    #[test]
    fn what_is_not_syslog_is_refused() {
        let cases = [
            ("hello", "priority"),
            ("<192>hello", "priority"),
            ("<1>1 2026-13-01T00:00:00Z a b - - - c", "header"),
            ("<1>1 - a b - - [id key=unquoted] c", "structured data"),
        ];
        for (text, cause) in cases {
            assert!(parsed(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn no_mutation_of_a_message_panics() {
        let mut rng = fastrand::Rng::with_seed(1);
        let samples =
            ["<1>1 2026-07-01T02:00:00Z a b 1 c [d e=\"f\"] g", "<1>Jul  1 2026 02:00:00 a b[1]: - c"];
        let zone = TimeFormat::iso().zone("Asia/Tokyo");
        let accepted = (0..20_000).filter(|round| {
            let mut text = Vec::from_iter(samples[round % 2].chars());
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..text.len());
                let other = rng.choice("ü\u{a0} -:[]\"\\9\0".chars().collect::<Vec<_>>()).unwrap();
                text.splice(at..at + rng.usize(..2), [other]);
            }
            parse(&String::from_iter(text), Timestamp::default(), Some(&zone)).is_ok()
        });
        assert!((1..20_000).contains(&accepted.count()));
    }
}
