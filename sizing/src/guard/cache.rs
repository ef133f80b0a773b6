//! Raises for page cache, each of which must show that it helped before the next is made.
//!
//! A program whose hot data does not fit and one that streams through files look alike: both stall
//! on reading back what was evicted. Only more room tells them apart.

use std::time::Duration;

use headroom_model::{Bytes, Event, MemorySplit, Timestamp};

use super::raise::is_answered;
use crate::{
    settings::Reaction,
    state::{Container, Node, OVER_AFTER, Received, Shortage, Workload},
};

/// The share of the refaults that a raise may leave, and still earn another raise.
const LESSENED: f64 = 0.85;
/// The share that proves the need. It is lower, since a change of load can pass for [`LESSENED`].
const PROVEN: f64 = 0.5;

/// Compares the first shortage under a raised limit with the one that the raise was for.
pub(super) fn assess_raise(
    container: &mut Container,
    workload: &mut Workload,
    node: &Node,
    event: &Received<Event>,
    now: Timestamp,
) -> Option<()> {
    let shortage = Shortage::of(event.report.evidence, container.facts.spec.memory.limit)
        .filter(|_| !is_answered::<Bytes>(container, event))?;
    let trial = container.cache.as_mut()?;
    let earlier = trial.raised_for.take_if(|earlier| earlier.limit < shortage.limit)?;
    if shortage.is_at_most(PROVEN, earlier) {
        let need = shortage.limit;
        workload
            .add_usage((container, node), now, |profile| profile.record_needed_cache(need, now));
    } else if !shortage.is_at_most(LESSENED, earlier) {
        container.cache = None;
        workload.profiles.edit(workload.shared_slot(container, node))?.memory.futile_raise_at =
            Some(now);
    }
    Some(())
}

/// Decides whether the cache that a summary says was missed is needed, and amends `split` if not.
pub(super) fn assess_need(
    container: &mut Container,
    workload: &mut Workload,
    node: &Node,
    (split, span): (&mut MemorySplit, Duration),
    now: Timestamp,
) {
    let is_short = split.needed_cache > Bytes(0);
    // Without a limit there is no raise to try, and the node's free memory is all that bounds it.
    if !(is_short || container.cache.is_some()) || container.facts.spec.memory.limit.is_none() {
        return;
    }
    let slot = workload.shared_slot(container, node);
    let streams_files = workload.streams_files(&slot, now);
    let guard = workload.settings.container(&slot.container).guard;
    let is_tried = workload.settings.mode.sizes_pods() && guard.memory_pressure == Reaction::Grow;
    let Some(profile) = workload.profiles.edit(slot) else { return };
    let needed = if streams_files {
        container.cache = None;
        if is_short {
            split.other_cache += std::mem::take(&mut split.needed_cache);
            split.cache_is_cold = true;
        }
        // The finding is renewed, so that no raise is ever put on top of one that failed.
        if is_short && container.record.raise.memory.limit.is_some() {
            profile.memory.futile_raise_at = Some(now);
        }
        None
    } else if is_tried {
        let needed = container.cache.get_or_insert_default().observe(*split, span);
        // A later shortage is a new one, and says nothing about the last raise.
        container.cache.take_if(|trial| trial.calm >= guard.step_back_after.max(OVER_AFTER));
        needed
    } else {
        is_short.then(|| split.needed())
    };
    if let Some(needed) = needed {
        workload
            .add_usage((container, node), now, |profile| profile.record_needed_cache(needed, now));
    }
}
