//! The life of a connection, whatever it speaks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::connection::{Connection, Stopping};
use super::context::Context;
use super::{http, thrift};

/// Connections past the limit that are being told so. Any more are closed without a word.
const MAX_REFUSALS: usize = 64;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// Probes free the place of a client that has vanished, and keep a firewall from forgetting one that is idle.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    Thrift,
}

pub(super) async fn accept(
    protocol: Protocol,
    listener: TcpListener,
    context: Arc<Context>,
    mut stopping: Stopping,
) {
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = stopping.wait() => return,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Usually no file is left, and trying again at once would spin.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        let place = find_place(&context).await;
        let admitted = place.is_some();
        context.turned_away.fetch_add(u64::from(!admitted), Ordering::Relaxed);
        let Some(place) = place.or_else(|| refusals.clone().try_acquire_owned().ok()) else { continue };
        let connection =
            Connection { context: context.clone(), stopping: stopping.clone(), admitted, evicted: false };
        let lifetime = if admitted { Duration::MAX } else { REFUSAL_TIMEOUT };
        tokio::spawn(async move {
            _ = timeout(lifetime, open(connection, protocol, stream)).await;
            drop(place);
        });
    }
}

async fn find_place(context: &Context) -> Option<OwnedSemaphorePermit> {
    match context.connections.clone().try_acquire_owned() {
        Err(_) if context.evict() => {
            timeout(REFUSAL_TIMEOUT, context.connections.clone().acquire_owned()).await.ok()?.ok()
        }
        place => place.ok(),
    }
}

async fn open(connection: Connection, protocol: Protocol, stream: TcpStream) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
    #[cfg(feature = "tls")]
    if let (Protocol::Http, Some(tls)) = (protocol, connection.context.tls.clone()) {
        // Boxed, so that plain connections do not carry room for TLS.
        return Box::pin(async move {
            match timeout(connection.context.limits.transfer_timeout, tls.accept(stream)).await {
                Ok(Ok(stream)) => serve(connection, protocol, stream).await,
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => tracing::debug!("a TLS handshake timed out"),
            }
        })
        .await;
    }
    serve(connection, protocol, stream).await;
}

async fn serve(
    mut connection: Connection,
    protocol: Protocol,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
) {
    let served = match protocol {
        Protocol::Http => http::serve(&mut stream, &mut connection).await,
        Protocol::Thrift => thrift::serve(&mut stream, &mut connection).await,
    };
    if let Err(error) = served {
        tracing::debug!(?protocol, %error, "a connection failed");
    }
    if connection.evicted {
        return;
    }
    // Closing with input unread resets the connection, and a client that is still sending would never
    // see why it was refused.
    let linger = timeout(LINGER, async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    });
    tokio::select! {
        _ = linger => {}
        () = connection.stopping.wait() => {}
    }
}
