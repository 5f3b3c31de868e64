//! Cuts a connection's bytes into messages: lines, or both framings of RFC 6587.

use memchr::{memchr, memchr2};

use crate::options::Protocol;
use crate::spool::Shape;

const MAX_COUNT_DIGITS: usize = 9;

type Out<'a> = &'a mut dyn FnMut(Shape, &[u8]);

pub(super) struct Framer {
    protocol: Protocol,
    limit: usize,
    state: State,
    /// The start of a message, or of what may be an octet count.
    partial: Vec<u8>,
    /// Parts of this message have been given already.
    is_overlong: bool,
    /// How many messages have ended.
    pub ended: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    Line,
    Counted { left: usize },
}

impl Framer {
    pub(super) fn new(protocol: Protocol, limit: usize) -> Self {
        Self { protocol, limit, state: State::Start, partial: Vec::new(), is_overlong: false, ended: 0 }
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8], out: Out<'_>) {
        while let Some(&byte) = bytes.first() {
            let (end, trailer) = match (self.state, self.protocol) {
                (_, Protocol::Lines) => (memchr(b'\n', bytes), 1),
                (State::Start, _) => {
                    bytes = &bytes[usize::from(self.read_count(byte))..];
                    continue;
                }
                // Python's handler ends a message with a NUL.
                (State::Line, _) => (memchr2(b'\n', 0, bytes), 1),
                (State::Counted { left }, _) => {
                    self.state = State::Counted { left: left.saturating_sub(bytes.len()) };
                    ((left <= bytes.len()).then_some(left), 0)
                }
            };
            let Some(end) = end else { return self.keep(bytes, out) };
            self.end(&bytes[..end], Shape::Whole, out);
            bytes = &bytes[end + trailer..];
        }
    }

    /// A datagram is one syslog message, or whole lines.
    pub(super) fn datagram(&mut self, bytes: &[u8], out: Out<'_>) {
        if self.protocol == Protocol::Syslog {
            return self.end(bytes, Shape::Whole, out);
        }
        self.feed(bytes, out);
        self.close(true, out);
    }

    /// Gives what is left at the end. A last line needs no line end, if it was its sender that closed.
    pub(super) fn close(&mut self, is_orderly: bool, out: Out<'_>) {
        if !self.partial.is_empty() {
            let is_whole = is_orderly && !matches!(self.state, State::Counted { .. });
            self.end(&[], if is_whole { Shape::Whole } else { Shape::Cut }, out);
        }
    }

    /// Says whether it has taken the byte. Only digits, a space and then `<` are a count, so that a stray line which
    /// starts with a number does not swallow the messages after it.
    fn read_count(&mut self, byte: u8) -> bool {
        match (self.partial.last(), byte) {
            (None, b'1'..=b'9') | (Some(b'0'..=b'9'), b' ') => self.partial.push(byte),
            (Some(b'0'..=b'9'), b'0'..=b'9') if self.partial.len() < MAX_COUNT_DIGITS => {
                self.partial.push(byte)
            }
            (Some(b' '), b'<') => {
                let digits = self.partial.drain(..).filter(u8::is_ascii_digit);
                let left = digits.fold(0, |count, digit| count * 10 + usize::from(digit - b'0'));
                self.state = State::Counted { left };
            }
            _ => self.state = State::Line,
        }
        self.state == State::Start
    }

    /// A message that is too long is given in parts, so that none of it is lost and little is held.
    fn keep(&mut self, bytes: &[u8], out: Out<'_>) {
        self.partial.extend_from_slice(bytes);
        let mut given = 0;
        // One more byte may be the CR of a line end.
        while self.partial.len() - given > self.limit + 1 {
            out(Shape::Overlong, &self.partial[given..given + self.limit]);
            given += self.limit;
            self.is_overlong = true;
        }
        self.partial.drain(..given);
    }

    fn end(&mut self, last: &[u8], shape: Shape, out: Out<'_>) {
        let message = if self.partial.is_empty() && last.len() <= self.limit {
            last
        } else {
            self.keep(last, out);
            &self.partial
        };
        let message = message.strip_suffix(b"\r").unwrap_or(message);
        if !message.is_empty() || self.protocol == Protocol::Lines {
            out(
                if self.is_overlong || message.len() > self.limit { Shape::Overlong } else { shape },
                message,
            );
            self.ended += 1;
        }
        self.partial.clear();
        self.partial.shrink_to(4096);
        (self.state, self.is_overlong) = (State::Start, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result must not depend on how the bytes are split between reads.
    #[track_caller]
    fn assert_frames(protocol: Protocol, input: &str, is_orderly: bool, expected: &[(Shape, &str)]) {
        for size in 1..=input.len() {
            let (mut framer, mut found) = (Framer::new(protocol, 12), Vec::new());
            let mut out = |shape, bytes: &[u8]| found.push((shape, String::from_utf8(bytes.into()).unwrap()));
            input.as_bytes().chunks(size).for_each(|chunk| framer.feed(chunk, &mut out));
            framer.close(is_orderly, &mut out);
            let found = Vec::from_iter(found.iter().map(|(shape, text)| (*shape, text.as_str())));
            assert_eq!(found, expected, "in reads of {size}");
        }
    }

    #[test]
    fn lines_end_with_lf_crlf_or_the_connection() {
        let expected = ["a", "", "3 <1>", "twelve bytes", "b\rc", "last"].map(|line| (Shape::Whole, line));
        assert_frames(Protocol::Lines, "a\r\n\n3 <1>\ntwelve bytes\r\nb\rc\nlast", true, &expected);
        assert_frames(Protocol::Lines, "a\nla", false, &[(Shape::Whole, "a"), (Shape::Cut, "la")]);
    }

    #[test]
    fn both_framings_of_syslog_may_share_a_connection() {
        let input = "6 <1>a\nb<2>c\n4 <3>d\n<4>e\x002026 stray\n10 <5>ten ten9 <6>f";
        let whole = ["<1>a\nb", "<2>c", "<3>d", "<4>e", "2026 stray", "<5>ten ten"];
        let mut expected = whole.map(|message| (Shape::Whole, message)).to_vec();
        expected.push((Shape::Cut, "<6>f"));
        assert_frames(Protocol::Syslog, input, true, &expected);
    }

    #[test]
    fn a_message_that_is_too_long_comes_in_parts_and_the_next_is_whole() {
        let long = "<1>456789012abcdefghijklXYZ";
        let parts = ["<1>456789012", "abcdefghijkl", "XYZ"].map(|part| (Shape::Overlong, part));
        let expected = [&parts[..], &[(Shape::Whole, "<2>")]].concat();
        assert_frames(Protocol::Lines, &format!("{long}\n<2>\n"), true, &expected);
        assert_frames(Protocol::Syslog, &format!("27 {long}3 <2>"), true, &expected);
        assert_frames(Protocol::Lines, "thirteen byte\n", true, &[(Shape::Overlong, "thirteen byte")]);
    }
}
