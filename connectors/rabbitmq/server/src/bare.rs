//! A client of the stream protocol that does as little as it can: the baseline of benchmarks, and a way to store any bytes.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use harness::PATIENCE;

pub struct Bare {
    socket: BufReader<TcpStream>,
    stream: Vec<u8>,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn send(mut socket: &TcpStream, key: u16, content: &[&[u8]]) {
    socket.write_all(&sized(&[&key.to_be_bytes()[..], &[0, 1], &content.concat()].concat())).unwrap();
}

fn number(bytes: &[u8], at: usize) -> usize {
    u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

impl Bare {
    pub(crate) fn connect(port: u16, stream: &str) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut bare = Self { socket: BufReader::new(socket), stream: string(stream) };
        bare.request(0x11, &[0; 4]);
        bare.request(0x12, &[]);
        bare.request(0x13, &[string("PLAIN"), sized(b"\0guest\0guest")].concat());
        bare.receive(0x14);
        send(bare.socket.get_ref(), 0x8014, &[&[0; 8]]);
        bare.request(0x15, &string("/"));
        bare
    }

    /// The content of the next frame, which must have this key.
    fn receive(&mut self, key: u16) -> Vec<u8> {
        let mut head = [0; 8];
        self.socket.read_exact(&mut head).unwrap();
        assert_eq!(head[4..6], key.to_be_bytes());
        let mut content = vec![0; number(&head, 0) - 4];
        self.socket.read_exact(&mut content).unwrap();
        content
    }

    fn request(&mut self, key: u16, content: &[u8]) {
        send(self.socket.get_ref(), key, &[&[0; 4], content]);
        assert_eq!(self.receive(key | 0x8000)[4..6], [0, 1]);
    }

    /// A message with this body, as an entry or as part of a sub-batch.
    pub fn message(body: &[u8]) -> Vec<u8> {
        sized(&[&b"\0\x53\x75\xb0"[..], &sized(body)].concat())
    }

    /// An entry of several messages. `compression` is 0 for none, and 1 for gzip.
    pub fn sub_batch(compression: u8, count: u16, size: usize, packed: &[u8]) -> Vec<u8> {
        [&[0x80 | compression << 4][..], &count.to_be_bytes(), &(size as u32).to_be_bytes(), &sized(packed)]
            .concat()
    }

    /// Sends frames of 1,000 entries without waiting, and returns once all are confirmed. A producer with a name has
    /// its repeats dropped.
    pub fn publish(mut self, producer: &str, entries: &[Vec<u8>]) {
        self.request(0x01, &[&[0][..], &string(producer), &self.stream].concat());
        let output = self.socket.get_ref().try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut ids = 1_u64..;
                for entries in entries.chunks(1000) {
                    let mut frame = (entries.len() as u32).to_be_bytes().to_vec();
                    for (entry, id) in entries.iter().zip(&mut ids) {
                        frame.extend(id.to_be_bytes());
                        frame.extend_from_slice(entry);
                    }
                    send(&output, 0x02, &[&[0], &frame]);
                }
            });
            let mut left = entries.len();
            while left > 0 {
                left -= number(&self.receive(0x03), 1);
            }
        });
    }

    /// Stores a consumer's offset, which takes up an offset of the stream.
    pub fn store_offset(mut self, consumer: &str, offset: u64) {
        let name = [string(consumer), self.stream.clone()].concat();
        send(self.socket.get_ref(), 0x0a, &[&name, &offset.to_be_bytes()]);
        self.request(0x0b, &name);
    }

    /// Gives the bodies of the first messages, which [`message`](Self::message) must have made.
    pub fn consume(mut self, mut count: usize, mut body: impl FnMut(&[u8])) {
        self.request(0x07, &[&[0][..], &self.stream, &[0, 1], &[0, 64], &[0; 4]].concat());
        while count > 0 {
            let chunk = self.receive(0x08);
            send(self.socket.get_ref(), 0x09, &[&[0, 0, 1]]);
            let mut entries = &chunk[49..];
            while count > 0 && !entries.is_empty() {
                body(&entries.split_off(..4 + number(entries, 0)).unwrap()[12..]);
                count -= 1;
            }
        }
    }
}
