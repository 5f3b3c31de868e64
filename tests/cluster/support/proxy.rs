use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

/// Passes connections on to another port on loopback, until a test breaks them.
pub struct Proxy {
    pub address: String,
    wires: Arc<Wires>,
}

#[derive(Default)]
struct Wires {
    sockets: Mutex<Vec<Arc<TcpStream>>>,
    heard: Mutex<Vec<u8>>,
    swallowing: AtomicBool,
    closed: AtomicBool,
}

impl Proxy {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wires = Arc::<Wires>::default();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), wires: wires.clone() };
        let target = target.to_owned();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !wires.closed.load(SeqCst)) {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                let near = Arc::new(near);
                let far = Arc::new(far);
                for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                    wires.sockets.lock().push(from.clone());
                    let wires = wires.clone();
                    std::thread::spawn(move || wires.pump(&from, &to));
                }
            }
        });
        proxy
    }

    /// Closes the connections that there are.
    pub fn cut(&self) {
        self.wires.sockets.lock().drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    /// From now on nothing gets through, not even the end of a connection.
    pub fn swallow(&self) {
        self.wires.swallowing.store(true, SeqCst);
    }

    pub fn mend(&self) {
        self.cut();
        self.wires.swallowing.store(false, SeqCst);
    }

    pub fn has_heard(&self, text: &str) -> bool {
        self.wires.heard.lock().windows(text.len()).any(|window| window == text.as_bytes())
    }
}

impl Wires {
    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = [0; 4096];
        let _ = to.set_nodelay(true);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            self.heard.lock().extend(&buffer[..length]);
            if !self.swallowing.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !self.swallowing.load(SeqCst) {
            let _ = to.shutdown(Shutdown::Write);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.wires.closed.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
        self.cut();
    }
}
