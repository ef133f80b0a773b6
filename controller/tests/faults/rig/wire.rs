//! A TCP connection that can be made to fail.

use std::{
    future::pending,
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::JoinSet,
    time::sleep,
};

const TRICKLE_BYTES: usize = 64;
const TRICKLE_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Line {
    Open,
    /// Connections are closed, old and new.
    Cut,
    /// Connections carry nothing ever again, and neither end is told.
    HalfOpen,
    /// 640 bytes a second each way.
    Trickling,
}

pub(crate) struct Wire {
    pub(super) address: SocketAddr,
    line: watch::Sender<Line>,
    _listening: JoinSet<()>,
}

impl Wire {
    /// Asks for the far end's port, on loopback, at each connection.
    pub(super) async fn to<F>(port: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Option<u16>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let (line, state) = watch::channel(Line::Open);
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(connect(near, port(), state.clone()));
            }
        });
        Self { address, line, _listening: listening }
    }

    /// For setting it while the rig is in use.
    pub(crate) fn switch(&self) -> watch::Sender<Line> {
        self.line.clone()
    }

    pub(crate) fn set(&self, line: Line) {
        self.line.send_replace(line);
    }
}

async fn connect(
    near: TcpStream,
    port: impl Future<Output = Option<u16>>,
    line: watch::Receiver<Line>,
) -> io::Result<()> {
    let port = port.await.ok_or(io::ErrorKind::ConnectionRefused)?;
    let far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) =
        (near.into_split(), far.into_split());
    let mut changes = line.clone();
    let failure = async {
        changes.wait_for(|line| matches!(line, Line::Cut | Line::HalfOpen)).await.ok().map(|it| *it)
    };
    let failure = tokio::select! {
        biased;
        failure = failure => failure,
        ended = copy(&mut from_near, &mut to_far, &line) => return ended,
        ended = copy(&mut from_far, &mut to_near, &line) => return ended,
    };
    if failure == Some(Line::HalfOpen) { pending().await } else { Ok(()) }
}

async fn copy(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    line: &watch::Receiver<Line>,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let trickles = *line.borrow() == Line::Trickling;
        let most = if trickles { TRICKLE_BYTES } else { buffer.len() };
        match from.read(&mut buffer[..most]).await? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count]).await?,
        }
        if trickles {
            sleep(TRICKLE_EVERY).await;
        }
    }
}
