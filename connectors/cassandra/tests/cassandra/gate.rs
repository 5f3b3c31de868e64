//! A port of one test's own in front of the shared server. Dropping it looks like a crash.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

pub struct Gate {
    port: u16,
    clients: Arc<Mutex<Vec<TcpStream>>>,
    closed: Arc<AtomicBool>,
    listening: Option<JoinHandle<()>>,
}

impl Gate {
    pub fn open(port: u16, server_port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let mut gate = Self { port, clients: Arc::default(), closed: Arc::default(), listening: None };
        let (clients, closed) = (gate.clients.clone(), gate.closed.clone());
        gate.listening = Some(thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !closed.load(SeqCst)) {
                let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    thread::spawn(move || {
                        let _ = std::io::copy(&mut from, &mut to);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
                clients.lock().push(client);
            }
        }));
        gate
    }

    pub fn hang_up(&self) {
        self.clients.lock().drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        let _ = self.listening.take().map(JoinHandle::join);
        self.hang_up();
    }
}
