//! Accepts TLS connections with whichever certificate is current.

use std::{
    io,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::TcpListenerStream;
use tracing::{debug, warn};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 1024;

/// This replica's serving certificate. Handshakes fail until it has one.
#[derive(Debug, Default)]
pub(crate) struct Certificate {
    key: RwLock<Option<Arc<CertifiedKey>>>,
    bundle: watch::Sender<Option<String>>,
}

impl Certificate {
    pub(crate) fn replace(&self, key: CertifiedKey) {
        *self.key.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(key));
    }

    pub(crate) fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.key.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_bundle(&self, bundle: String) {
        self.bundle.send_replace(Some(bundle));
    }

    /// The CAs that a client should trust, as soon as they are known.
    pub(crate) async fn bundle(&self) -> String {
        let mut bundle = self.bundle.subscribe();
        let known = bundle.wait_for(Option::is_some).await;
        known.ok().and_then(|known| known.clone()).unwrap_or_default()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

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
