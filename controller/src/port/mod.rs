//! Accepts connections. Any pod can call, so those that have shown no credential are few and brief.

mod anonymous;
mod caller;

use std::{convert::Infallible, time::Duration};

use anonymous::AnonymousCallers;
#[cfg(test)]
pub(crate) use anonymous::MOST_PER_ADDRESS;
use axum::Router;
pub(crate) use caller::Caller;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use tracing::{debug, warn};

/// Out of descriptors, accept fails at once, and would spin.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// With hyper's default, every caller could park 400 KiB of headers here.
const HTTP1_BUFFER_BYTES: usize = 32 << 10;

pub(crate) type Ended = Result<(), axum::BoxError>;

/// Runs `handle` for each connection until its caller times out. A caller that has shown a
/// credential may be `idle` for so long.
pub(crate) async fn serve<F>(
    listener: TcpListener,
    idle: Duration,
    handle: impl Fn(TcpStream, Caller) -> F,
) -> Infallible
where
    F: Future<Output = Ended> + Send + 'static,
{
    let (mut anonymous, mut connections) = (AnonymousCallers::default(), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let (socket, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_AGAIN_AFTER).await;
                continue;
            }
        };
        let Some(caller) = anonymous.admit(peer.ip()) else { continue };
        socket.set_nodelay(true).ok();
        // Unless it is boxed, the task has room for the connection twice.
        let (timed_out, connection) = (caller.timed_out(idle), Box::pin(handle(socket, caller)));
        connections.spawn(async move {
            tokio::select! {
                () = timed_out => {}
                ended = connection => if let Err(error) = ended {
                    debug!(%peer, %error, "a connection failed");
                },
            }
        });
    }
}

pub(crate) async fn http1<S>(stream: S, routes: Router) -> Ended
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let connection = http1::Builder::new()
        .max_buf_size(HTTP1_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    Ok(connection.await?)
}
