//! A client of server-sent events.

use std::io::BufRead;
use std::net::SocketAddr;

use crate::http::Client;

pub struct Events(Client);

#[derive(Debug)]
pub struct Event {
    pub kind: String,
    pub id: String,
    pub data: serde_json::Value,
}

impl Events {
    /// Each of `headers` ends in CRLF. A refusal gives its status and its body.
    pub fn open(addr: SocketAddr, path: &str, headers: &str) -> Result<Self, (u16, String)> {
        let mut client = Client::new(addr);
        // Version 1.0 keeps the body out of chunks.
        client.send(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n{headers}\r\n"));
        let mut events = Self(client);
        let head = events.paragraph().unwrap();
        match head[0][9..12].parse().unwrap() {
            200 => assert!(head.iter().any(|line| line.ends_with(": text/event-stream")), "{head:?}"),
            status => return Err((status, String::from_utf8(events.0.rest()).unwrap())),
        }
        Ok(events)
    }

    fn paragraph(&mut self) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        loop {
            match (&mut self.0.0).lines().next()?.unwrap() {
                line if line.is_empty() => return Some(lines),
                line => lines.push(line),
            }
        }
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let deadline = std::time::Instant::now() + crate::PATIENCE;
        let lines = std::iter::from_fn(|| self.paragraph()).find(|lines| {
            assert!(std::time::Instant::now() < deadline, "only comments come");
            lines != &[":"]
        })?;
        let field =
            |name| lines.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default().to_owned();
        Some(Event { kind: field("event: "), id: field("id: "), data: field("data: ").parse().unwrap() })
    }
}
