//! A policy with all its layers resolved. The API declares the fields and their built-in values.

mod schedule;

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc, time::Duration};

use headroom_model::{
    Bytes, ContainerName, Harm, Millicores, Name, PodDirective, Ratio, Thresholds,
};

pub use schedule::{Schedule, Window};

use crate::recommend::{Prices, Tuning};

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are a policy's independent switches")]
pub struct Settings {
    pub mode: Mode,
    pub paused: bool,
    /// The settings of every container that `overrides` does not name.
    pub containers: ContainerSettings,
    pub overrides: BTreeMap<ContainerName, Arc<ContainerSettings>>,
    /// The least time between planned changes to one workload, before any back-off.
    pub cooldown: Duration,
    /// How much measured time a pod must spend unharmed before a change counts as good.
    pub observation: Duration,
    pub auto_revert: bool,
    pub max_concurrent_resizes: NonZeroU32,
    /// When planned changes may be made. `None` is any time.
    pub schedule: Option<Schedule>,
    /// Whether a resize may restart a container whose `resizePolicy` is `RestartContainer`.
    pub allow_restart: bool,
    /// Whether a new pod may get a cut that no resize could take back.
    pub allow_irreversible: bool,
    /// Whether new pods are given the requests that they lack.
    pub add_missing_requests: bool,
    pub hpa_tuning: HpaTuning,
    pub thresholds: Thresholds,
    pub prices: Prices,
    /// Whether new pods are sized as they are created.
    pub initial_sizing: bool,
    /// Whether a pod that cannot grow on its node is evicted.
    pub recreate: bool,
    /// Whether a change that has passed is written into the pod template.
    pub template_persistence: bool,
    /// Whether these settings stand in for a policy that has never resolved.
    pub is_fallback: bool,
    /// The cluster's bound on any one value. It only ever tightens the policy's own.
    pub ceiling: Allowance,
    pub budget: Budget,
    /// With SLO guardrails, how long after a change their verdict on it is final.
    pub guardrail_window: Option<Duration>,
}

impl Settings {
    pub fn container(&self, name: &ContainerName) -> &ContainerSettings {
        self.overrides.get(name).map_or(&self.containers, AsRef::as_ref)
    }

    /// Whether this container is to be braked wherever its limit could be raised.
    pub fn brakes(&self, name: &ContainerName) -> bool {
        let container = self.container(name);
        container.tuning.braked && !container.excluded && self.mode.sizes_pods()
    }

    /// Whether the agent is to probe this container's page cache.
    pub fn probes(&self, name: &ContainerName) -> bool {
        let container = self.container(name);
        container.probe_cache
            && !container.excluded
            && !matches!(self.mode, Mode::Observe | Mode::Restore)
    }

    /// Returns an interval so short that the policy's shortest period sees several summaries.
    pub fn summary_interval(&self) -> Duration {
        let canary = match self.mode {
            Mode::Canary(canary) => canary.observation,
            _ => self.observation,
        };
        (self.observation.min(canary) / 4)
            .min(self.containers.tuning.history.step)
            .clamp(Duration::from_secs(1), PodDirective::DEFAULT_SUMMARY_INTERVAL)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Gathers history and says nothing.
    Observe,
    /// Publishes recommendations, and says what the guard would do.
    Recommend,
    /// Changes one pod per cooldown.
    OneShot,
    /// Changes some pods, watches them, then changes the rest.
    Canary(Canary),
    Auto,
    /// Takes every pod back to the size that the user gave it, a few at a time.
    Restore,
}

impl Mode {
    pub const fn changes_pods(self) -> bool {
        !matches!(self, Self::Observe | Self::Recommend)
    }

    /// Whether a change that passes goes to every pod, and to new ones.
    pub(crate) const fn spreads(self) -> bool {
        matches!(self, Self::Canary(_) | Self::Auto)
    }

    /// Whether the mode gives pods sizes that Headroom chooses, which Restore does not.
    pub(crate) const fn sizes_pods(self) -> bool {
        matches!(self, Self::OneShot | Self::Canary(_) | Self::Auto)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Canary {
    /// The share of pods that go first, from 1 to 100. At least one does.
    pub percentage: u8,
    pub observation: Duration,
    pub auto_promote: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerSettings {
    /// Whether the container is neither sized nor guarded.
    pub excluded: bool,
    pub tuning: Tuning,
    pub guard: GuardSettings,
    pub boost: Option<Boost>,
    /// Whether the agent reclaims its page cache, to find how much of it is in use.
    pub probe_cache: bool,
}

/// The bounds within which an HPA is tuned together with the requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HpaTuning {
    pub enabled: bool,
    pub min_replicas: u32,
    /// The share of its request that a pod may use at the HPA's target.
    pub max_utilization: Ratio,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuardSettings {
    pub throttling: Reaction,
    pub cpu_contention: Reaction,
    /// The reaction to memory pressure, and to usage near the limit.
    pub memory_pressure: Reaction,
    pub oom_kill: Reaction,
    /// How long a raise must go unneeded before it is taken back a step.
    pub step_back_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Grow,
    /// Only reports the raise that would have been made.
    Report,
}

/// More CPU from a container's start until its pod is Ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Boost {
    pub multiplier: f64,
    /// How long the boost lasts if the pod does not turn Ready.
    pub duration: Duration,
}

/// A bound on each resource. `None` is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    pub cpu: Option<Millicores>,
    pub memory: Option<Bytes>,
}

/// How much a policy may add to requests, over all its workloads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// The policy's name. Workloads of one namespace with the same name share the budget.
    pub policy: Name,
    pub per_minute: Allowance,
}

impl ContainerSettings {
    pub(crate) const fn reaction(&self, harm: Harm) -> Reaction {
        match harm {
            Harm::Throttled => self.guard.throttling,
            Harm::CpuPressure => self.guard.cpu_contention,
            Harm::MemoryHeld if self.tuning.braked => Reaction::Grow,
            Harm::MemoryPressure | Harm::MemoryNearLimit | Harm::MemoryHeld => {
                self.guard.memory_pressure
            }
            Harm::OomKill => self.guard.oom_kill,
        }
    }
}
