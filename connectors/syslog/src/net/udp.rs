//! Receives datagrams.

use tokio::net::UdpSocket;

use super::intake::{Intake, READ_BYTES, pause_after, warn_rarely};

pub(super) async fn receive(socket: UdpSocket, intake: Intake) {
    let (mut buffer, mut framer) = (vec![0; READ_BYTES], intake.framer());
    while let Some(received) = intake.unless_stopped(socket.recv_from(&mut buffer)).await {
        match received {
            Ok((length, sender)) if intake.queue.takes_datagram() => {
                intake.queue.append(sender, |out| framer.datagram(&buffer[..length], out));
            }
            Ok(_) => {
                let mut figures = intake.monitor.figures();
                figures.dropped += 1;
                warn_rarely(figures.dropped, || figures.drops());
            }
            Err(cause) => pause_after("receive a datagram", &cause).await,
        }
    }
}
