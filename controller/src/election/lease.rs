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
    Api, Client, ResourceExt,
    api::{ObjectMeta, PostParams},
};
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout_at},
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
    /// The Lease as it was won.
    lease: Lease,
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
                Ok(Some(lease)) => {
                    let vacant_for = sighting.map(|(_, since)| since.elapsed()).unwrap_or_default();
                    return Term { election: self.clone(), lease, extend, fence, vacant_for };
                }
                Ok(None) => {}
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    warn!(%error, "cannot take part in the election");
                    sleep(self.renew_every()).await;
                }
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn try_to_take(&self, sighting: &mut Sighting) -> Result<Option<Lease>, CallError> {
        let Some(mut lease) = self.read().await? else {
            // If it was deleted under a leader, that one needs time to notice.
            if sighting.is_some() && unchanged_for(sighting, None) < self.writable_for() {
                return Ok(None);
            }
            let metadata = ObjectMeta { name: Some(names::CONTROLLER.into()), ..<_>::default() };
            let lease = Lease { metadata, spec: Some(self.claim(0)) };
            let params = PostParams::default();
            return call::with_deadline(self.leases.create(&params, &lease)).await.map(Some);
        };
        let silence = unchanged_for(sighting, lease.metadata.resource_version.clone());
        let spec = lease.spec.take().unwrap_or_default();
        let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let expired = silence >= Duration::from_secs(seconds.unwrap_or(self.seconds.into()));
        // Our own name there was left by this pod's earlier process or term, which has ended.
        let free = spec.holder_identity.is_none_or(|name| name.is_empty() || name == self.identity);
        if !(free || expired) {
            return Ok(None);
        }
        lease.spec = Some(self.claim(spec.lease_transitions.unwrap_or(0).saturating_add(1)));
        self.write(&lease).await.map(Some)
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

    /// Edits the Lease, or returns `None` if it is no longer ours. It is read only if it has changed
    /// since it was `last` written, so that a slow API server delays a renewal once and not twice.
    async fn edit_own(
        &self,
        last: &Lease,
        edit: impl Fn(&mut LeaseSpec),
    ) -> Result<Option<Lease>, CallError> {
        let mut lease = last.clone();
        loop {
            match &mut lease.spec {
                Some(spec) if spec.holder_identity.as_ref() == Some(&self.identity) => edit(spec),
                _ => return Ok(None),
            }
            match self.write(&lease).await {
                Err(error) if error.is_conflict() => {
                    let newer = self.read().await?.unwrap_or_default();
                    if newer.resource_version() == lease.resource_version() {
                        return Err(error);
                    }
                    lease = newer;
                }
                answer => return answer.map(Some),
            }
        }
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
        let (mut lease, writable_for) = (self.lease.clone(), self.election.writable_for());
        // A slow renewal has used up the pause before the next one.
        let mut turns = interval(self.election.renew_every());
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            turns.tick().await;
            let (sent, now) = (Instant::now(), MicroTime(jiff::Timestamp::now()));
            match self.election.edit_own(&lease, |spec| spec.renew_time = Some(now.clone())).await {
                Ok(Some(renewed)) => {
                    lease = renewed;
                    self.extend.send_replace(sent + writable_for);
                }
                Ok(None) => return self.extend.send_modify(|until| *until = sent),
                Err(error) => warn!(%error, "cannot renew the lease"),
            }
        }
    }

    /// Lets a standby take over without waiting for the lease to run out.
    pub(crate) async fn resign(self) {
        self.extend.send_replace(Instant::now());
        match self.election.edit_own(&self.lease, |spec| spec.holder_identity = None).await {
            Ok(_) => info!("released the lease"),
            Err(error) => warn!(%error, "cannot release the lease, so it has to run out"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        cell::Cell,
        future::pending,
        sync::{Arc, Mutex},
    };

    use http::{Method, Request, Response};
    use kube::client::Body;
    use tokio::time::timeout;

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

    /// An election whose Lease is free, and whose every request takes as long as `delay` says.
    fn election(delay: watch::Receiver<Duration>) -> Election {
        let stored = Arc::new(Mutex::new(serde_json::to_vec(&Lease::default()).unwrap()));
        let server = tower::service_fn(move |request: Request<Body>| {
            let (stored, delay) = (stored.clone(), *delay.borrow());
            async move {
                sleep(delay).await;
                if request.method() == Method::PUT {
                    *stored.lock().unwrap() = request.into_body().collect_bytes().await?.into();
                }
                Ok::<_, kube::Error>(Response::new(Body::from(stored.lock().unwrap().clone())))
            }
        });
        Election::new(Client::new(server, "default"), "default", "a", 15)
    }

    #[tokio::test(start_paused = true)]
    async fn a_term_lasts_for_as_long_as_requests_meet_their_deadline() {
        let delay = watch::Sender::new(Duration::ZERO);
        let term = election(delay.subscribe()).win().await;
        let mut holding = Box::pin(term.hold());
        for millis in [0, 2500, 4900, 0] {
            delay.send_replace(Duration::from_millis(millis));
            let ended = timeout(Duration::from_mins(5), &mut holding).await;
            assert!(ended.is_err(), "it ended with requests of {millis} ms");
        }
        delay.send_replace(Duration::from_millis(5100));
        timeout(WRITABLE_FOR, holding).await.unwrap();
    }
}
