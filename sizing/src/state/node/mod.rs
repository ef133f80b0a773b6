//! A [`Node`] holds a [`Ledger`] of its room, its [`Agent`]'s state, and a [`KernelView`] per pod.

mod kernel;
mod ledger;

use std::{collections::BTreeSet, iter::repeat_n, time::Duration};

use foldhash::HashMap;
use headroom_model::{PodUid, Timestamp};

pub(crate) use kernel::{KernelView, Received};
pub(crate) use ledger::{Claim, Ledger, Share};

use crate::facts::NodeFacts;

/// How long an agent may be silent before its node counts as unwatched: four missed heartbeats.
pub(crate) const SILENCE: Duration = Duration::from_secs(20);
/// Bounds what an agent can make the controller hold about pods that the API has not shown.
const MAX_UNKNOWN_PODS: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Node {
    pub(crate) facts: Option<NodeFacts>,
    pub(crate) ledger: Ledger,
    pub(crate) agent: Agent,
    pub(crate) can_brake: bool,
    pub(crate) can_probe: bool,
    pub(crate) lacks_psi: bool,
    /// When its agent last began to report.
    pub(crate) reporting_from: Timestamp,
    pub(crate) pods: BTreeSet<PodUid>,
    /// Pods to look at again when room comes free.
    pub(crate) waiting: BTreeSet<PodUid>,
    kernel: HashMap<PodUid, Box<KernelView>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Agent {
    #[default]
    Absent,
    /// The stream is open, but the agent has not yet sent the node's state.
    Connected,
    Reporting {
        heard: Timestamp,
    },
    /// The stream is open, but nothing arrives.
    Silent,
}

impl Node {
    pub(crate) fn is_watched(&self, now: Timestamp) -> bool {
        matches!(self.agent, Agent::Reporting { heard } if now.since(heard) < SILENCE)
    }

    pub(crate) fn watched_since(&self, now: Timestamp) -> Option<Timestamp> {
        self.is_watched(now).then_some(self.reporting_from)
    }

    pub(crate) fn kernel(&self, pod: &PodUid) -> Option<&KernelView> {
        self.kernel.get(pod).map(AsRef::as_ref)
    }

    /// What the kernel shows of the pod, if the agent is reporting.
    pub(crate) fn watched_kernel(&self, pod: &PodUid, now: Timestamp) -> Option<&KernelView> {
        self.kernel(pod).filter(|_| self.is_watched(now))
    }

    pub(crate) fn kernel_mut(&mut self, pod: &PodUid) -> Option<&mut KernelView> {
        if self.pods.contains(pod) || self.kernel.len() < self.pods.len() + MAX_UNKNOWN_PODS {
            return Some(self.kernel.entry(self.pods.get(pod).unwrap_or(pod).clone()).or_default());
        }
        self.kernel.get_mut(pod).map(AsMut::as_mut)
    }

    pub(crate) fn reset_kernel(&mut self) {
        self.kernel.values_mut().for_each(|view| view.reset());
    }

    /// Drops the reports that no container matched in time, and returns the pod of each OOM kill.
    pub(crate) fn expire(&mut self, now: Timestamp) -> Vec<PodUid> {
        let mut unplaced = Vec::new();
        self.kernel.retain(|pod, view| {
            unplaced.extend(repeat_n(pod, view.expire(now)).cloned());
            self.pods.contains(pod) || !view.is_empty()
        });
        unplaced
    }

    /// Forgets a pod, and returns how many of its OOM kills never matched a container.
    pub(crate) fn remove(&mut self, pod: &PodUid) -> usize {
        self.pods.remove(pod);
        self.waiting.remove(pod);
        self.kernel.remove(pod).map_or(0, |view| view.unplaced_kills())
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.facts.is_none() && self.pods.is_empty() && self.agent == Agent::Absent
    }
}
