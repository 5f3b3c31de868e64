//! Stands before the server, for what the server lacks or cannot be made to do: TLS, logins and overload.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::*;

pub struct Request {
    pub method: String,
    pub path: String,
    pub authorization: String,
    pub body: String,
}

impl Request {
    pub fn is_bulk(&self) -> bool {
        self.path.contains("/_bulk")
    }

    pub fn forward(&self) -> (u16, String) {
        server().try_call(&self.method, &self.path, &self.body)
    }
}

/// Gives its port. It lasts as long as the process.
pub fn front(
    tls: Option<ServerConfig>,
    answer: impl Fn(Request) -> (u16, String) + Send + Sync + 'static,
) -> u16 {
    // So that no request waits for the server to start.
    server();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (tls, answer) = (tls.map(Arc::new), Arc::new(answer));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (tls, answer) = (tls.clone(), answer.clone());
            thread::spawn(move || match tls {
                Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &*answer),
                None => serve(stream, &*answer),
            });
        }
    });
    port
}

fn serve(stream: impl Read + Write, answer: &impl Fn(Request) -> (u16, String)) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let length = header("content-length: ").map_or(0, |length| length.parse().unwrap());
        let words: Vec<_> = head.split(' ').collect();
        let (status, body) = answer(Request {
            method: words[0].to_owned(),
            path: words[1][1..].to_owned(),
            authorization: header("authorization: ").unwrap_or_default().to_owned(),
            body: io::read_to_string((&mut stream).take(length))?,
        });
        let reply = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().write_all(reply.as_bytes())?;
        stream.get_mut().flush()?;
    }
}
