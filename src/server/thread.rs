use std::io;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use leister_core::threads;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use super::accept::{Protocol, accept};
use super::connection::Stopping;
use super::context::Context;

/// How long replies under way get to finish once the server stops.
const GRACE: Duration = Duration::from_secs(2);

/// The thread that answers on the ports. Dropping it closes them, and waits briefly for replies under way.
pub(crate) struct Server(Option<(watch::Sender<bool>, JoinHandle<()>)>);

impl Server {
    pub(super) fn start(
        http: Option<TcpListener>,
        thrift: Option<TcpListener>,
        context: Context,
    ) -> io::Result<Self> {
        let ports: Vec<_> =
            [(Protocol::Http, http), (Protocol::Thrift, thrift)].into_iter().filter_map(bound).collect();
        if ports.is_empty() {
            return Ok(Self(None));
        }
        let stop = watch::Sender::new(false);
        let (report, started) = mpsc::channel();
        // The runtime lives and dies on this thread, since dropping one inside the caller's own would panic.
        let thread = threads::thread("server").spawn({
            let stop = stop.clone();
            move || match listen(ports, context, &stop) {
                Err(error) => _ = report.send(Err(error)),
                Ok(runtime) => {
                    _ = report.send(Ok(()));
                    runtime.block_on(async {
                        Stopping::new(&stop).wait().await;
                        // Every task holds a receiver.
                        _ = tokio::time::timeout(GRACE, stop.closed()).await;
                    });
                }
            }
        })?;
        let server = Self(Some((stop, thread)));
        started.recv().map_err(io::Error::other)??;
        Ok(server)
    }
}

fn bound((protocol, listener): (Protocol, Option<TcpListener>)) -> Option<(Protocol, TcpListener)> {
    Some((protocol, listener?))
}

fn listen(
    ports: Vec<(Protocol, TcpListener)>,
    context: Context,
    stop: &watch::Sender<bool>,
) -> io::Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let _entered = runtime.enter();
    let context = Arc::new(context);
    for (protocol, listener) in ports {
        tracing::info!(?protocol, addr = %listener.local_addr()?, "listening");
        let listener = tokio::net::TcpListener::from_std(listener)?;
        runtime.spawn(accept(protocol, listener, context.clone(), Stopping::new(stop)));
    }
    Ok(runtime)
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.0.take() else { return };
        stop.send_replace(true);
        if thread.join().is_err() {
            tracing::error!("the server's thread panicked");
        }
    }
}
