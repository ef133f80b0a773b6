//! A TCP proxy on loopback that counts bytes, and can be made to fail.

use std::{
    future::pending,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::JoinSet,
    time::sleep,
};

use crate::http;

const TRICKLE_BYTES: usize = 64;
const TRICKLE_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Open,
    /// Connections are closed, old and new.
    Cut,
    /// Connections carry nothing ever again, and neither end is told.
    HalfOpen,
    /// 640 bytes a second each way.
    Trickling,
}

pub struct TcpProxy {
    pub address: SocketAddr,
    bytes: Arc<AtomicU64>,
    link: watch::Sender<Link>,
    _listening: JoinSet<()>,
}

impl TcpProxy {
    /// Starts a proxy that asks `port` for the far end, on loopback, at each connection.
    pub async fn to<F>(port: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Option<u16>> + Send + 'static,
    {
        let (listener, address) = http::listen().await;
        let (link, state) = watch::channel(Link::Open);
        let bytes = Arc::<AtomicU64>::default();
        let counter = Arc::clone(&bytes);
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(connect(near, port(), state.clone(), Arc::clone(&counter)));
            }
        });
        Self { address, bytes, link, _listening: listening }
    }

    /// Returns how much has passed, in both directions.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Returns a handle that sets the link while the proxy is borrowed.
    pub fn switch(&self) -> watch::Sender<Link> {
        self.link.clone()
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn connect(
    near: TcpStream,
    port: impl Future<Output = Option<u16>>,
    link: watch::Receiver<Link>,
    bytes: Arc<AtomicU64>,
) -> io::Result<()> {
    let port = port.await.ok_or(io::ErrorKind::ConnectionRefused)?;
    let far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) =
        (near.into_split(), far.into_split());
    let mut changes = link.clone();
    let failure = async {
        changes
            .wait_for(|link| matches!(link, Link::Cut | Link::HalfOpen))
            .await
            .ok()
            .map(|link| *link)
    };
    let failure = tokio::select! {
        biased;
        failure = failure => failure,
        ended = copy(&mut from_near, &mut to_far, &link, &bytes) => return ended,
        ended = copy(&mut from_far, &mut to_near, &link, &bytes) => return ended,
    };
    if failure == Some(Link::HalfOpen) { pending().await } else { Ok(()) }
}

async fn copy(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    link: &watch::Receiver<Link>,
    bytes: &AtomicU64,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let trickles = *link.borrow() == Link::Trickling;
        let most = if trickles { TRICKLE_BYTES } else { buffer.len() };
        let count @ 1.. = from.read(&mut buffer[..most]).await? else { return Ok(()) };
        bytes.fetch_add(count as u64, Relaxed);
        to.write_all(&buffer[..count]).await?;
        if trickles {
            sleep(TRICKLE_EVERY).await;
        }
    }
}
