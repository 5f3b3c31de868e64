//! A small HTTP/1.1 client that sends exactly the bytes it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::PATIENCE;

pub struct Client<S = TcpStream>(pub BufReader<S>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn connect(addr: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(addr).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

pub fn get(addr: SocketAddr, path: &str) -> Reply {
    Client::new(addr).get(path)
}

impl Client {
    pub fn new(addr: SocketAddr) -> Self {
        Self(BufReader::new(connect(addr)))
    }
}

impl<S: Read + Write> Client<S> {
    pub fn get(&mut self, path: &str) -> Reply {
        self.get_with(path, "Host: localhost")
    }

    pub fn get_with(&mut self, path: &str, headers: &str) -> Reply {
        self.send(format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n")).reply()
    }

    pub fn post(&mut self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.begin_post(path, body.as_ref().len()).send(body).reply()
    }

    pub fn begin_post(&mut self, path: &str, length: usize) -> &mut Self {
        self.send(format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"))
    }

    pub fn begin_get(&mut self, path: &str) -> &mut Self {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub fn reply(&mut self) -> Reply {
        let mut head = String::with_capacity(256);
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "the server hung up after {head:?}");
        }
        let mut reply = Reply { status: head[9..12].parse().unwrap(), head, body: String::new() };
        let length = reply.header("Content-Length").unwrap().parse().unwrap();
        (&mut self.0).take(length).read_to_string(&mut reply.body).unwrap();
        reply
    }

    /// Waits for the server to close the connection, and returns what it sent before that.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The body of a success.
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, 200, "{self:?}");
        &self.body
    }

    /// Checks for Storm's error body.
    #[track_caller]
    pub fn assert_failed(&self, status: u16, error: &str, saying: &str) {
        assert_eq!(
            (self.status, self.header("Content-Type")),
            (status, Some("application/json")),
            "{self:?}"
        );
        let body: serde_json::Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(body["error"], error, "{self:?}");
        assert!(body["errorMessage"].as_str().unwrap().contains(saying), "{self:?}");
    }
}
