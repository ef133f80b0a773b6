//! A profile over time, for showing to people. No decision reads it.

use std::time::Duration;

use headroom_model::{Amount, Bytes, Millicores, Ratio, Timestamp};

use super::{Demand, Profile};

/// The most that any replica needed in a slot of time, or in a Job's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct High<A> {
    pub from: Timestamp,
    pub to: Timestamp,
    pub amount: A,
}

impl Profile {
    /// Returns CPU demand over time, oldest first. Startups and unmeasured time are left out.
    pub fn cpu_timeline(&self) -> Vec<High<Millicores>> {
        self.cpu.timeline()
    }

    /// Like [`Self::cpu_timeline`], but for unreclaimable memory.
    pub fn unreclaimable_timeline(&self) -> Vec<High<Bytes>> {
        self.memory.unreclaimable.timeline()
    }

    /// Like [`Self::cpu_timeline`], but from the sources that know only the working set.
    pub fn working_set_timeline(&self) -> Vec<High<Bytes>> {
        self.memory.working_set.timeline()
    }

    /// Predicts the share of time for which a CPU limit would have throttled a replica. It is `None`
    /// unless agents have measured the `window` before `now`.
    pub fn throttled_at(
        &self,
        limit: Millicores,
        window: Duration,
        now: Timestamp,
    ) -> Option<Ratio> {
        self.rates.throttled_at(limit, window, now)
    }

    /// The highest limit at which the current image was OOM-killed after `from`.
    pub fn killed_since(&self, from: Timestamp) -> Option<Bytes> {
        self.memory.kills.since(from)
    }
}

impl<A: Amount> Demand<A> {
    fn timeline(&self) -> Vec<High<A>> {
        let mut highs = self.steady.timeline();
        highs.extend(self.runs.timeline());
        highs.sort_by_key(|high| high.from);
        highs
    }
}
