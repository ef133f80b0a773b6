//! The level at which the brake sets `memory.high`, and the permit that an agent needs to set it.
//!
//! Past `memory.high`, the kernel puts a thread to sleep for each 256 KiB or huge page that it
//! takes: longer with the square of the overshoot, and for two seconds at most. So a hold lasts in
//! proportion to the gap below the limit, and in inverse proportion to the threads that allocate.

use std::time::Duration;

use crate::{Amount, Bytes, ContainerId, PodUid};

/// The smallest gap. Four threads that fault huge pages cross 8 MiB in 2 s, whatever the limit.
const LEAST_GAP: Bytes = Bytes::mib(32);
/// The gap's usual share of the limit. With small pages, a narrower gap gives too little sleep.
const LEAST_SHARE: f64 = 0.1;
/// The gap's largest share. A small container keeps most of its memory, but gets a shorter hold.
const MOST_SHARE: f64 = 0.25;
/// The tolerance when limits are compared, since the kernel rounds a limit down to a page.
const LARGEST_PAGE: Bytes = Bytes(64 << 10);

/// Returns the `memory.high` for a container with this limit, in whole MiB.
pub fn level(limit: Bytes) -> Bytes {
    let gap = limit.scale(LEAST_SHARE).max(LEAST_GAP).min(limit.scale(MOST_SHARE));
    (limit - gap).round_down_to(Bytes::mib(1))
}

/// Returns a limit whose [`level`] leaves room for `used`. It is nearly the smallest such limit.
pub fn limit_for(used: Bytes) -> Bytes {
    let used = used.round_up_to(Bytes::mib(1));
    let over = |share: f64| used.scale(1.0 / (1.0 - share)) + Bytes(2);
    over(LEAST_SHARE).max(used + LEAST_GAP).min(over(MOST_SHARE))
}

/// A permit to brake or probe some of a pod's containers. It replaces the last one, and ends with
/// the feed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrakePermit {
    pub pod: PodUid,
    pub grants: Vec<Grant>,
    /// The containers whose page cache may be probed.
    pub probes: Vec<ContainerId>,
    pub valid_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub to: Grantee,
    /// How far the limit could be raised now. A container is braked only under a lower limit, so
    /// the agent can follow a raise at once and still stop at the ceiling.
    pub reach: Bytes,
    /// The longest hold that the container's probes allow, over all raises. `None` without probes.
    pub longest_hold: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grantee {
    Named(ContainerId),
    /// Any other container of the pod that has this memory limit. A container starts seconds
    /// before the pod's status gives its ID.
    LimitedTo(Bytes),
}

impl BrakePermit {
    /// Finds a container's grant by its ID, or else by the memory `limit` that the kernel shows.
    pub fn grant(&self, container: &ContainerId, limit: Option<Bytes>) -> Option<&Grant> {
        let by_name = |grant: &&Grant| matches!(&grant.to, Grantee::Named(id) if id == container);
        let by_limit = |grant: &&Grant| match (&grant.to, limit) {
            (Grantee::LimitedTo(one), Some(other)) => one.0.abs_diff(other.0) < LARGEST_PAGE.0,
            _ => false,
        };
        self.grants.iter().find(by_name).or_else(|| self.grants.iter().find(by_limit))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_gap_is_a_tenth_but_32_mib_at_least_and_a_quarter_at_most() {
        let levels = [64, 128, 256, 320, 1024].map(|mib| level(Bytes::mib(mib)));
        assert_eq!(levels, [48, 96, 224, 288, 921].map(Bytes::mib));
    }

    proptest! {
        #[test]
        fn the_limit_for_a_use_clears_it_with_little_to_spare(used in 1..1_u64 << 40) {
            let level = level(limit_for(Bytes(used)));
            prop_assert!((Bytes(used)..Bytes(used) + Bytes::mib(2)).contains(&level), "{level}");
        }
    }
}
