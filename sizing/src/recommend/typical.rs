//! A container's typical usage, by which replicas that differ for good are told from those that
//! differ by chance.

use headroom_model::{Amount, Bytes, Millicores, Ratio, Timestamp};

use super::{
    History,
    estimate::{BUSY_HOUR, quantile},
};
use crate::profile::{Demand, Profile};

/// The usage that a replica is above for a little less, and a little more, than half of the time.
/// Just after two replicas have had a role for equally long, the median could be on either side.
#[derive(Clone, Copy)]
pub(crate) struct Typical {
    cpu: [Millicores; 2],
    memory: [Bytes; 2],
}

/// How far apart replicas must be, by ratio and by amount.
#[derive(Clone, Copy)]
pub(crate) struct Gap(f64, Millicores, Bytes);

impl Gap {
    pub(crate) const TO_PART: Self = Self(1.5, Millicores(50), Bytes::mib(32));
    /// It is smaller, so that replicas near the bound do not go back and forth.
    pub(crate) const TO_STAY_APART: Self = Self(1.25, Millicores(25), Bytes::mib(16));

    pub(crate) fn is_between(self, replicas: &[Typical]) -> bool {
        fn differ<A: Amount>(all: impl Iterator<Item = [A; 2]> + Clone, ratio: f64, by: A) -> bool {
            let lightest = all.clone().map(|[low, _]| low).min().unwrap_or_default();
            all.into_iter().any(|[_, high]| high >= lightest.scale(ratio).max(lightest + by))
        }
        let Self(ratio, cpu, memory) = self;
        replicas.len() > 1
            && (differ(replicas.iter().map(|replica| replica.cpu), ratio, cpu)
                || differ(replicas.iter().map(|replica| replica.memory), ratio, memory))
    }
}

/// The CPU that a container reaches in a busy hour, which a rare spike does not move.
pub(crate) fn busy_cpu(profile: &Profile, history: History, now: Timestamp) -> Option<Millicores> {
    quantile(profile.cpu.steady.recent(history.window, now), BUSY_HOUR)
}

impl Typical {
    /// It takes half of the usage that a recommendation needs, so that it is known first.
    pub(crate) fn of(profile: &Profile, history: History, now: Timestamp) -> Option<Self> {
        fn middle<A: Amount>(
            demand: &Demand<A>,
            history: History,
            now: Timestamp,
        ) -> Option<[A; 2]> {
            let known = demand.steady.coverage.since(now - history.window);
            // A shorter span has finer slots.
            let highs = demand.steady.recent(history.window.min(known * 2), now);
            let [low, high] = [45, 55].map(|share| quantile(highs.clone(), Ratio::percent(share)));
            Some([low?, high?]).filter(|_| known >= history.needed() / 2)
        }
        let cpu = middle(&profile.cpu, history, now)?;
        Some(Self { cpu, memory: middle(&profile.memory.unreclaimable, history, now)? })
    }
}
