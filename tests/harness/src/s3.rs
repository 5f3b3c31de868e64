//! Just enough of S3, in memory and on loopback, to count requests and to answer them late or wrongly.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Points a program at an endpoint with dummy keys, and at nothing that the environment names.
pub fn use_endpoint(command: &mut Command, address: SocketAddr) -> &mut Command {
    assert!(address.ip().is_loopback());
    let is_setting = |name: &str| name.starts_with("AWS_") || name.to_lowercase().ends_with("_proxy");
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command.env("AWS_ENDPOINT", format!("http://{address}")).envs([
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ALLOW_HTTP", "true"),
    ])
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    pub puts: u64,
    pub gets: u64,
    pub lists: u64,
    pub deletes: u64,
    pub bytes_put: u64,
    pub bytes_got: u64,
}

/// It has one bucket, of any name.
#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<String, Arc<[u8]>>,
    pub requests: Requests,
    pub delay: Duration,
    pub ignores_conditions: bool,
}

pub struct MockS3 {
    pub address: SocketAddr,
    pub bucket: Arc<Mutex<Bucket>>,
}

impl MockS3 {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), bucket: Arc::default() };
        let bucket = mock.bucket.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let bucket = bucket.clone();
                std::thread::spawn(move || serve(socket, &bucket));
            }
        });
        mock
    }

    /// Those since the last call.
    pub fn requests(&self) -> Requests {
        std::mem::take(&mut self.bucket.lock().unwrap().requests)
    }
}

fn serve(mut socket: TcpStream, bucket: &Mutex<Bucket>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket.try_clone()?);
    loop {
        let lines: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let Some([method, target, _]) =
            lines.first().and_then(|it| <[&str; 3]>::try_from(Vec::from_iter(it.split(' '))).ok())
        else {
            return Ok(());
        };
        let header = |name: &str| {
            lines
                .iter()
                .filter_map(|it| it.split_once(": "))
                .find(|it| it.0.eq_ignore_ascii_case(name))
                .map(|it| it.1)
        };
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let delay = bucket.lock().unwrap().delay;
        std::thread::sleep(delay);
        let (status, extra, reply) = bucket.lock().unwrap().answer(method, target, &header, body);
        let length = reply.len();
        let head = format!(
            "HTTP/1.1 {status} -\r\nETag: \"1\"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n{extra}\
             Content-Length: {length}\r\n\r\n"
        );
        socket.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &reply }].concat())?;
    }
}

impl Bucket {
    /// The status, further headers and the body.
    fn answer<'a>(
        &mut self,
        method: &str,
        target: &str,
        header: &dyn Fn(&str) -> Option<&'a str>,
        body: Vec<u8>,
    ) -> (u16, String, Vec<u8>) {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let key = path.splitn(3, '/').nth(2).unwrap_or_default();
        let plain = |status, body: String| (status, String::new(), body.into_bytes());
        match method {
            "PUT" => {
                self.requests.puts += 1;
                self.requests.bytes_put += body.len() as u64;
                if header("if-none-match").is_some()
                    && self.objects.contains_key(key)
                    && !self.ignores_conditions
                {
                    return plain(412, String::new());
                }
                self.objects.insert(key.to_owned(), body.into());
                plain(200, String::new())
            }
            "POST" => {
                self.requests.deletes += 1;
                let body = String::from_utf8(body).unwrap();
                let keys = body.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0);
                let deleted = keys.map(|key| {
                    self.objects.remove(key);
                    format!("<Deleted><Key>{key}</Key></Deleted>")
                });
                plain(200, format!("<DeleteResult>{}</DeleteResult>", deleted.collect::<String>()))
            }
            _ if key.is_empty() => {
                self.requests.lists += 1;
                let prefix =
                    query.split('&').find_map(|it| it.strip_prefix("prefix=")).unwrap().replace("%2F", "/");
                let found =
                    self.objects.iter().filter(|(key, _)| key.starts_with(&prefix)).map(|(key, bytes)| {
                        let (size, time) = (bytes.len(), "<LastModified>2026-01-01T00:00:00Z</LastModified>");
                        format!("<Contents><Key>{key}</Key><Size>{size}</Size>{time}</Contents>")
                    });
                plain(200, format!("<ListBucketResult>{}</ListBucketResult>", found.collect::<String>()))
            }
            _ => {
                self.requests.gets += 1;
                let Some(bytes) = self.objects.get(key) else { return plain(404, String::new()) };
                let Some(range) = header("range") else { return (200, String::new(), bytes.to_vec()) };
                let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
                let (start, end) =
                    (first.parse().unwrap(), bytes.len().min(last.parse::<usize>().unwrap() + 1));
                if start >= end {
                    return plain(416, String::new());
                }
                self.requests.bytes_got += (end - start) as u64;
                (
                    206,
                    format!("Content-Range: bytes {start}-{}/{}\r\n", end - 1, bytes.len()),
                    bytes[start..end].to_vec(),
                )
            }
        }
    }
}

/// A server that answers each request, given as its head, with a status and a body.
pub struct Replies {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Replies {
    pub fn start(mut answer: impl FnMut(&str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let mut reader = BufReader::new(socket.try_clone().unwrap());
                let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
                let request = Vec::from_iter(lines).join("\n");
                let (status, body) = answer(&request);
                requests.lock().unwrap().push(request);
                let length = body.len();
                let _ = write!(
                    socket,
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                );
                // Closing with a request's body unread would reset the connection.
                let _ = socket.shutdown(std::net::Shutdown::Write);
                let _ = io::copy(&mut reader, &mut io::sink());
            }
        });
        server
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
