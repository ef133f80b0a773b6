//! Picks the one replica that may write.
//!
//! No two clocks are compared. A standby counts from when it saw the Lease last change, and the
//! leader from before it sent the renewal, so the leader's term always ends first.
//! `kube-lease-manager` cannot do that, since it does not tell when a renewal last succeeded.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use tracing::{info, warn};

use crate::{
    client::call::{self, CallError},
    names,
};

/// A short Lease is renewed more often, so that several tries fit into it.
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(500);

/// The right to write, which lapses unless the lease is renewed.
#[derive(Clone, Debug)]
pub(crate) struct Fence(watch::Receiver<Instant>);

impl Fence {
    pub(crate) fn open_for(span: Duration) -> (watch::Sender<Instant>, Self) {
        let (extend, until) = watch::channel(Instant::now() + span);
        (extend, Self(until))
    }

    /// Starts `request` only within the term, and gives up on it when the term ends.
    pub(crate) async fn call<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, CallError> {
        let until = *self.0.borrow();
        if Instant::now() >= until {
            return Err(CallError::NotLeader);
        }
        timeout_at(until, call::with_deadline(request)).await.unwrap_or(Err(CallError::NotLeader))
    }

    async fn lapsed(&self) {
        loop {
            let until = *self.0.borrow();
            if Instant::now() >= until {
                return;
            }
            sleep_until(until).await;
        }
    }
}

#[derive(Clone)]
pub(crate) struct Election {
    leases: Api<Lease>,
    identity: String,
    seconds: u16,
}

/// One unbroken period as leader.
#[derive(Clone)]
pub(crate) struct Term {
    election: Election,
    extend: watch::Sender<Instant>,
    pub(crate) fence: Fence,
    /// How long the Lease had not been renewed.
    pub(crate) vacant_for: Duration,
}

/// The version of the Lease that a standby last saw, and since when.
type Sighting = Option<(Option<String>, Instant)>;

impl Election {
    pub(crate) fn new(client: Client, namespace: &str, identity: &str, seconds: u16) -> Self {
        Self { leases: Api::namespaced(client, namespace), identity: identity.to_owned(), seconds }
    }

    /// The rest of the lease is for writes that are already on their way.
    fn writable_for(&self) -> Duration {
        Duration::from_secs(self.seconds.into()) * 2 / 3
    }

    fn renew_every(&self) -> Duration {
        RENEW_EVERY.min(self.writable_for() / 5)
    }

    pub(crate) async fn win(&self) -> Term {
        let mut sighting: Sighting = None;
        loop {
            let (extend, fence) = Fence::open_for(self.writable_for());
            match self.try_to_take(&mut sighting).await {
                Ok(true) => {
                    let vacant_for = sighting.map(|(_, since)| since.elapsed()).unwrap_or_default();
                    return Term { election: self.clone(), extend, fence, vacant_for };
                }
                Ok(false) => {}
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    warn!(%error, "cannot take part in the election");
                    sleep(self.renew_every()).await;
                }
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn try_to_take(&self, sighting: &mut Sighting) -> Result<bool, CallError> {
        let Some(mut lease) = self.read().await? else {
            // If it was deleted under a leader, that one needs time to notice.
            if sighting.is_some() && unchanged_for(sighting, None) < self.writable_for() {
                return Ok(false);
            }
            let metadata = ObjectMeta { name: Some(names::CONTROLLER.into()), ..<_>::default() };
            let lease = Lease { metadata, spec: Some(self.claim(0)) };
            call::with_deadline(self.leases.create(&PostParams::default(), &lease)).await?;
            return Ok(true);
        };
        let silence = unchanged_for(sighting, lease.metadata.resource_version.clone());
        let spec = lease.spec.take().unwrap_or_default();
        let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let expired = silence >= Duration::from_secs(seconds.unwrap_or(self.seconds.into()));
        // Our own name there was left by this pod's earlier process or term, which has ended.
        let free = spec.holder_identity.is_none_or(|name| name.is_empty() || name == self.identity);
        if free || expired {
            lease.spec = Some(self.claim(spec.lease_transitions.unwrap_or(0).saturating_add(1)));
            self.write(&lease).await?;
        }
        Ok(free || expired)
    }

    fn claim(&self, transitions: i32) -> LeaseSpec {
        let now = MicroTime(jiff::Timestamp::now());
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.seconds.into()),
            acquire_time: Some(now.clone()),
            renew_time: Some(now),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        }
    }

    /// Returns whether the Lease was still ours to edit.
    async fn edit_own(&self, edit: impl FnOnce(&mut LeaseSpec)) -> Result<bool, CallError> {
        let mut lease = self.read().await?.unwrap_or_default();
        match &mut lease.spec {
            Some(spec) if spec.holder_identity.as_ref() == Some(&self.identity) => edit(spec),
            _ => return Ok(false),
        }
        self.write(&lease).await.map(|_| true)
    }

    async fn read(&self) -> Result<Option<Lease>, CallError> {
        call::with_deadline(self.leases.get_opt(names::CONTROLLER)).await
    }

    async fn write(&self, lease: &Lease) -> Result<Lease, CallError> {
        let params = PostParams::default();
        call::with_deadline(self.leases.replace(names::CONTROLLER, &params, lease)).await
    }
}

fn unchanged_for(sighting: &mut Sighting, version: Option<String>) -> Duration {
    sighting.take_if(|(seen, _)| *seen != version);
    sighting.get_or_insert((version, Instant::now())).1.elapsed()
}

impl Term {
    /// Renews the lease, and returns once it is lost.
    pub(crate) async fn hold(self) {
        tokio::select! {
            biased;
            () = self.fence.lapsed() => warn!("the lease could not be renewed in time"),
            () = self.renew_while_ours() => warn!("the lease is no longer this replica's"),
        }
    }

    async fn renew_while_ours(&self) {
        let writable_for = self.election.writable_for();
        loop {
            sleep(self.election.renew_every()).await;
            let sent = Instant::now();
            let now = MicroTime(jiff::Timestamp::now());
            match self.election.edit_own(|spec| spec.renew_time = Some(now)).await {
                Ok(true) => self.extend.send_modify(|until| *until = sent + writable_for),
                Ok(false) => return self.extend.send_modify(|until| *until = sent),
                Err(error) => warn!(%error, "cannot renew the lease"),
            }
        }
    }

    /// Lets a standby take over without waiting for the lease to run out.
    pub(crate) async fn resign(self) {
        self.extend.send_replace(Instant::now());
        let release = || self.election.edit_own(|spec| spec.holder_identity = None);
        // A renewal that was cut short may still land, once.
        let released = match release().await {
            Err(error) if error.is_conflict() => release().await,
            other => other,
        };
        match released {
            Ok(_) => info!("released the lease"),
            Err(error) => warn!(%error, "cannot release the lease, so it has to run out"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending};

    use super::*;

    const WRITABLE_FOR: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_wakes_after_its_term_starts_no_write() {
        let (_extend, fence) = Fence::open_for(WRITABLE_FOR);
        let writes = Cell::new(0);
        let write = || async { Ok(writes.replace(writes.get() + 1)) };
        fence.call(write()).await.unwrap();
        sleep(WRITABLE_FOR).await;
        assert!(matches!(fence.call(write()).await, Err(CallError::NotLeader)));
        assert_eq!(writes.get(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_write_is_abandoned_when_the_term_ends() {
        let (_extend, fence) = Fence::open_for(Duration::from_secs(1));
        let outcome = fence.call(pending::<kube::Result<()>>()).await;
        assert!(matches!(outcome, Err(CallError::NotLeader)));
    }
}
