//! The thread that serves the sockets.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use leister_core::{Error, ErrorKind, threads};
use socket2::SockRef;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;

use super::intake::Intake;
use super::{tcp, udp};
use crate::monitor::SocketMonitor;
use crate::options::Options;
use crate::spool::Queue;

/// How long a stop goes on reading senders that do not fall silent.
const GRACE: Duration = Duration::from_secs(2);

/// The system may allow less of each.
const WAITING_CONNECTIONS: i32 = 4096;
const UDP_BUFFER_BYTES: usize = 8 << 20;

/// A drop takes in what has arrived, and closes the sockets.
pub(crate) struct Listener {
    stop: watch::Sender<bool>,
    monitor: SocketMonitor,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(crate) fn start(
        options: &Options,
        queue: Arc<Queue>,
        monitor: SocketMonitor,
    ) -> anyhow::Result<Self> {
        let tcp = bind(options, "TCP", options.tcp, bind_tcp)?;
        let udp = bind(options, "UDP", options.udp, bind_udp)?;
        let tcp_address = tcp.as_ref().map(std::net::TcpListener::local_addr).transpose()?;
        let udp_address = udp.as_ref().map(std::net::UdpSocket::local_addr).transpose()?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, mut stopped) = watch::channel(false);
        let intake = Intake {
            options: Arc::new(options.clone()),
            queue,
            monitor: monitor.clone(),
            stop: stopped.clone(),
        };
        {
            let _entered = runtime.enter();
            if let Some(socket) = tcp {
                runtime.spawn(tcp::accept(TcpListener::from_std(socket)?, intake.clone()));
            }
            if let Some(socket) = udp {
                runtime.spawn(udp::receive(UdpSocket::from_std(socket)?, intake));
            }
        }
        let tasks = stop.clone();
        let thread = threads::thread("sockets").spawn(move || {
            runtime.block_on(async {
                let _ = stopped.wait_for(|&is_stopped| is_stopped).await;
                drop(stopped);
                let _ = tokio::time::timeout(GRACE, tasks.closed()).await;
            });
        })?;

        tcp_address.iter().for_each(|address| tracing::info!("listening on tcp://{address}"));
        udp_address.iter().for_each(|address| tracing::info!("listening on udp://{address}"));
        let mut figures = monitor.figures();
        (figures.tcp, figures.udp) = (tcp_address, udp_address);
        drop(figures);
        Ok(Self { stop, monitor, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _ = self.thread.take().map(JoinHandle::join);
        let mut figures = self.monitor.figures();
        (figures.tcp, figures.udp) = (None, None);
    }
}

fn bind<S>(
    options: &Options,
    protocol: &str,
    port: Option<u16>,
    bind: fn(&str, u16) -> io::Result<S>,
) -> Result<Option<S>, Error> {
    let Some(port) = port else { return Ok(None) };
    let host = &options.host;
    bind(host.trim_matches(['[', ']']), port).map(Some).map_err(|cause| {
        Error::new(
            ErrorKind::Config,
            format_args!("cannot listen on {protocol} port {port} of {host}: {cause}"),
        )
    })
}

fn bind_tcp(host: &str, port: u16) -> io::Result<std::net::TcpListener> {
    let socket = std::net::TcpListener::bind((host, port))?;
    let _ = SockRef::from(&socket).listen(WAITING_CONNECTIONS);
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn bind_udp(host: &str, port: u16) -> io::Result<std::net::UdpSocket> {
    let socket = std::net::UdpSocket::bind((host, port))?;
    let _ = SockRef::from(&socket).set_recv_buffer_size(UDP_BUFFER_BYTES);
    socket.set_nonblocking(true)?;
    Ok(socket)
}
