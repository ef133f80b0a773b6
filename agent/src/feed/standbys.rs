//! Keeps a stream open to each standby, so that one which takes over has nothing to wait for.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use headroom_proto::{Addressee, FromController};
use tokio::{
    task::{AbortHandle, JoinSet},
    time::sleep,
};

use super::{
    ControllerAddress,
    connection::{Connection, Dialer, FeedError},
};

/// More would only add traffic.
const MOST: usize = 4;
/// The longest wait before a first attempt. Every node hears of a new standby at the same moment.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// The stream to a standby that has taken over, and the message that showed it.
pub(super) type Takeover = (Connection, FromController);

pub(super) struct Standbys {
    dialer: Arc<Dialer>,
    by_address: HashMap<SocketAddr, AbortHandle>,
    tasks: JoinSet<Takeover>,
}

impl Standbys {
    pub(super) fn new(dialer: Arc<Dialer>) -> Self {
        Self { dialer, by_address: HashMap::new(), tasks: JoinSet::new() }
    }

    /// Opens streams to these standbys, and closes those to any other.
    pub(super) fn set(&mut self, addresses: &[SocketAddr]) {
        let addresses = &addresses[..addresses.len().min(MOST)];
        let is_over = |address: &_, task: &mut AbortHandle| {
            !addresses.contains(address) || task.is_finished()
        };
        self.by_address.extract_if(is_over).for_each(|(_, task)| task.abort());
        for &address in addresses {
            let report = || self.tasks.spawn(report_to(address.into(), self.dialer.clone()));
            self.by_address.entry(address).or_insert_with(report);
        }
    }

    /// Waits until a standby takes over. Safe to cancel.
    pub(super) async fn takeover(&mut self) -> Takeover {
        loop {
            match self.tasks.join_next().await {
                Some(Ok(takeover)) => return takeover,
                Some(Err(_)) => {}
                None => std::future::pending().await,
            }
        }
    }
}

async fn report_to(standby: ControllerAddress, dialer: Arc<Dialer>) -> Takeover {
    let (mut pause, mut last_cause) = (FIRST_PAUSE, String::new());
    loop {
        sleep(pause.mul_f64(fastrand::f64())).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        let stream = async {
            let mut connection = dialer.connect(&standby, Addressee::Standby).await?;
            tracing::info!(%standby, "reporting to a standby too");
            pause = FIRST_PAUSE;
            // A standby only acknowledges.
            let first = connection.next().await?;
            Ok::<_, FeedError>((connection, first))
        };
        match stream.await.map_err(|error| error.to_string()) {
            Ok(takeover) => return takeover,
            Err(cause) if cause == last_cause => {}
            Err(cause) => {
                tracing::info!(%standby, cause, "no stream to a standby; retrying");
                last_cause = cause;
            }
        }
    }
}
