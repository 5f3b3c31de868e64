//! Accepts connections, and reads them.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::timeout;

use super::framer::Framer;
use super::intake::{Intake, READ_BYTES, pause_after, warn_rarely};

/// Frees the place of a sender whose machine has gone.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// So many reads of one connection may share a sync before it is acknowledged.
const READS_PER_ANSWER: u32 = 16;

pub(super) async fn accept(listener: TcpListener, intake: Intake) {
    let places = Arc::new(Semaphore::new(intake.options.max_connections.min(Semaphore::MAX_PERMITS)));
    while let Some(accepted) = intake.unless_stopped(listener.accept()).await {
        let (stream, sender) = match accepted {
            Ok(accepted) => accepted,
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(cause) => {
                pause_after("accept a connection", &cause).await;
                continue;
            }
        };
        // While the spool is full no connection ends, so new ones wait in the system's queue, and are not refused.
        intake.queue.room().await;
        if let Ok(place) = places.clone().try_acquire_owned() {
            let connection = Connection::new(stream, sender, intake.clone());
            tokio::spawn(async move {
                // The place is free before the sender can see the connection close.
                let _stream = connection.serve().await;
                drop(place);
            });
        } else {
            let mut figures = intake.monitor.figures();
            figures.refused += 1;
            warn_rarely(figures.refused, || figures.refusals());
            // A reset fails the sender's next write, where a close would let it pass.
            let _ = SockRef::from(&stream).set_linger(Some(Duration::ZERO));
        }
        yield_now().await;
    }
}

struct Connection {
    stream: TcpStream,
    sender: SocketAddr,
    intake: Intake,
    framer: Framer,
    /// The number after its last message in the spool.
    end: u64,
    acknowledged: u64,
}

impl Connection {
    fn new(stream: TcpStream, sender: SocketAddr, intake: Intake) -> Self {
        // It works without either.
        let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
        let _ = stream.set_nodelay(true);
        Self { stream, sender, framer: intake.framer(), intake, end: 0, acknowledged: 0 }
    }

    async fn serve(mut self) -> TcpStream {
        match self.read_all().await {
            Ok(true) => {
                self.close(true);
                let _ = self.acknowledge().await;
            }
            // Half a message is not its sender's fault then, and a rejection could stop the next run.
            Ok(false) => {}
            Err(cause) => {
                tracing::debug!("the connection from {} has ended: {cause}", self.sender);
                self.close(false);
            }
        }
        self.stream
    }

    /// True if the sender has closed, and false if the spout stops.
    async fn read_all(&mut self) -> io::Result<bool> {
        // Only the wait for the sender counts as idle, and only a whole message ends it.
        let mut idle = Duration::ZERO;
        loop {
            let (began, ended) = (Instant::now(), self.framer.ended);
            let readable =
                timeout(self.intake.options.idle_timeout.saturating_sub(idle), self.stream.readable());
            let Some(readable) = self.intake.unless_stopped(readable).await else { return Ok(false) };
            readable??;
            idle += began.elapsed();
            self.intake.queue.room().await;
            for _ in 0..READS_PER_ANSWER {
                // What is spooled is acknowledged before a wait for room.
                if !self.intake.queue.has_room() {
                    break;
                }
                match self.read() {
                    Ok(0) => return Ok(true),
                    Ok(_) => yield_now().await,
                    Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                    Err(cause) => return Err(cause),
                }
            }
            if self.framer.ended > ended {
                idle = Duration::ZERO;
            }
            self.acknowledge().await?;
        }
    }

    fn read(&mut self) -> io::Result<usize> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]));
        BUFFER.with_borrow_mut(|buffer| {
            let length = self.stream.try_read(buffer)?;
            self.end = self.intake.queue.append(self.sender, |out| self.framer.feed(&buffer[..length], out));
            Ok(length)
        })
    }

    fn close(&mut self, is_orderly: bool) {
        self.end = self.intake.queue.append(self.sender, |out| self.framer.close(is_orderly, out));
    }

    async fn acknowledge(&mut self) -> io::Result<()> {
        if self.intake.options.acknowledges && self.acknowledged < self.framer.ended {
            self.intake.queue.synced(self.end).await;
            while self.acknowledged < self.framer.ended {
                let count = (self.framer.ended - self.acknowledged).min(4096);
                let answers = b"OK\n".repeat(count as usize);
                timeout(self.intake.options.idle_timeout, self.stream.write_all(&answers)).await??;
                self.acknowledged += count;
            }
        }
        Ok(())
    }
}
