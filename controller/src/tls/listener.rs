//! Accepts TLS connections with whichever certificate is current.

use std::{io, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::TcpListenerStream;
use tracing::{debug, warn};

use super::Certificate;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

/// Those that have finished their handshake.
pub(crate) struct Connections {
    pub(crate) streams: BoxStream<'static, TlsStream<TcpStream>>,
}

impl axum::serve::Listener for Connections {
    type Io = TlsStream<TcpStream>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        match self.streams.next().await {
            Some(stream) => (stream, ()),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Handshakes run side by side, so a client that stalls holds up no other.
pub(crate) fn accept(
    listener: TcpListener,
    certificate: Arc<Certificate>,
    protocol: Protocol,
) -> Result<Connections, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(super::provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![match protocol {
        Protocol::Http1 => b"http/1.1".to_vec(),
        Protocol::Http2 => b"h2".to_vec(),
    }];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let streams = TcpListenerStream::new(listener)
        .map(move |socket| handshake(acceptor.clone(), socket))
        .buffer_unordered(HANDSHAKES_AT_ONCE)
        .filter_map(std::future::ready);
    Ok(Connections { streams: streams.boxed() })
}

async fn handshake(
    acceptor: TlsAcceptor,
    socket: io::Result<TcpStream>,
) -> Option<TlsStream<TcpStream>> {
    let socket = match socket {
        Ok(socket) => socket,
        Err(error) => {
            // Out of descriptors, accept fails at once. Holding this slot keeps it from spinning.
            warn!(%error, "cannot accept a connection");
            tokio::time::sleep(HANDSHAKE_DEADLINE).await;
            return None;
        }
    };
    socket.set_nodelay(true).ok()?;
    let stream = tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(socket)).await.ok()?;
    stream.inspect_err(|error| debug!(%error, "a TLS handshake failed")).ok()
}
