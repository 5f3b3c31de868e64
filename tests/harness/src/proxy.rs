//! A proxy on loopback that breaks a connection when the client sends a chosen word.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::eventually;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The server never sees the message.
    CutBefore,
    /// The server answers, and the client never hears it.
    CutAfter,
    /// The message waits for [`Proxy::thaw`], as if either end had frozen.
    Freeze,
    /// The same, but what comes before the word gets through.
    FreezeAtWord,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// The words that are still awaited.
    armed: Mutex<Option<(VecDeque<&'static str>, Fault)>>,
    frozen: Mutex<bool>,
    thawed: Condvar,
    closed: AtomicBool,
    /// Text in the server's replies, and what the client gets in its place.
    replacement: Mutex<Option<(&'static str, &'static str)>>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst)) {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    let shared = shared.clone();
                    thread::spawn(move || relay(&client, &server, &shared));
                }
            }
        });
        proxy
    }

    /// The fault strikes once, at the next message that holds `word`.
    pub fn arm(&self, word: &'static str, fault: Fault) {
        self.arm_after(&[word], fault);
    }

    /// The fault strikes once these words have come in turn, at the message that holds the last.
    pub fn arm_after(&self, words: &[&'static str], fault: Fault) {
        *self.shared.frozen.lock() = matches!(fault, Fault::Freeze | Fault::FreezeAtWord);
        *self.shared.armed.lock() = Some((words.iter().copied().collect(), fault));
    }

    /// Rewrites the server's replies. The two texts have the same length.
    pub fn replace(&self, from: &'static str, to: &'static str) {
        *self.shared.replacement.lock() = Some((from, to));
    }

    pub fn has_struck(&self) -> bool {
        self.shared.armed.lock().is_none()
    }

    pub fn wait_until_struck(&self) {
        eventually("the fault has struck", || self.has_struck());
    }

    pub fn thaw(&self) {
        *self.shared.frozen.lock() = false;
        self.shared.thawed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.thaw();
        self.shared.closed.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(client: &TcpStream, server: &TcpStream, shared: &Shared) {
    let deaf = AtomicBool::new(false);
    let frozen = AtomicBool::new(false);
    let wait_if_frozen = || {
        if frozen.load(SeqCst) {
            shared.thawed.wait_while(&mut shared.frozen.lock(), |frozen| *frozen);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            pump(server, client, |bytes| {
                wait_if_frozen();
                if let Some((from, to)) = *shared.replacement.lock()
                    && let Some(at) = find(bytes, from)
                {
                    bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
                }
                !deaf.load(SeqCst)
            });
        });
        pump(client, server, |bytes| {
            let mut word_at = None;
            let due = shared.armed.lock().take_if(|(words, _)| {
                word_at = words.front().and_then(|word| find(bytes, word));
                words.pop_front_if(|_| word_at.is_some());
                words.is_empty()
            });
            let fault = due.map(|(_, fault)| fault);
            if let (Some(Fault::FreezeAtWord), Some(at)) = (fault, word_at) {
                let _ = (&mut &*server).write_all(bytes.drain(..at).as_slice());
            }
            deaf.fetch_or(fault == Some(Fault::CutAfter), SeqCst);
            frozen.store(matches!(fault, Some(Fault::Freeze | Fault::FreezeAtWord)), SeqCst);
            wait_if_frozen();
            fault != Some(Fault::CutBefore)
        });
    });
}

fn find(bytes: &[u8], word: &str) -> Option<usize> {
    bytes.windows(word.len()).position(|window| window == word.as_bytes())
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&mut Vec<u8>) -> bool) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 1 << 16];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        let mut bytes = buffer[..len].to_vec();
        if !passes(&mut bytes) || to.write_all(&bytes).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
