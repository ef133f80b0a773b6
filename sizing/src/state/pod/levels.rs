//! How much time a container has lost to harm lately, so that a change is blamed only for more.

use std::time::Duration;

use headroom_model::{Evidence, Harm, Ratio, Thresholds, Timestamp, Usage};

use crate::record::Health;

const WINDOW: Duration = Duration::from_hours(1);
/// How much worse harm must be to count, since two episodes never measure quite the same.
const NOISE: f64 = 1.25;
const MEASURED: [Harm; 3] = [Harm::Throttled, Harm::CpuPressure, Harm::MemoryPressure];

/// The worst share of time lost to each harm in [`MEASURED`], and when. Most containers have none.
#[derive(Debug, Default)]
pub(crate) struct HarmLevels(Option<Box<[(Ratio, Timestamp); 3]>>);

impl HarmLevels {
    pub(crate) fn note(&mut self, evidence: Evidence, at: Timestamp) {
        let Some((index, lost)) = time_lost(evidence) else { return };
        let (worst, seen) = &mut self.0.get_or_insert_default()[index];
        if lost >= *worst || at.since(*seen) > WINDOW {
            (*worst, *seen) = (lost, at);
        }
    }

    /// Returns these levels as they stand now, for a container with this many restarts.
    pub(super) fn health(&self, restarts: u32, now: Timestamp) -> Health {
        let recent = |(lost, seen)| if now.since(seen) > WINDOW { Ratio::default() } else { lost };
        let [throttled, cpu_pressure, memory_pressure] =
            self.0.as_deref().copied().unwrap_or_default().map(recent);
        Health { restarts, throttled, cpu_pressure, memory_pressure }
    }

    /// Updates an open episode's evidence from a summary, or returns `None` if it is now under the
    /// threshold. The agent reports an episode only as it begins, and it may get worse.
    pub(crate) fn sustained(
        mut evidence: Evidence,
        usage: &Usage,
        thresholds: Thresholds,
    ) -> Option<Evidence> {
        let cpu = usage.cpu.as_ref();
        let (lost, measured, threshold) = match &mut evidence {
            Evidence::Throttled { stalled, .. } => (stalled, cpu?.stalled?, thresholds.throttled),
            Evidence::CpuPressure { waiting, usage } => {
                *usage = cpu?.mean;
                (waiting, cpu?.waiting?, thresholds.cpu_pressure)
            }
            Evidence::MemoryPressure { stalled, .. } => {
                (stalled, usage.memory?.stalled?, thresholds.memory_pressure)
            }
            Evidence::MemoryNearLimit { .. }
            | Evidence::MemoryHeld { .. }
            | Evidence::OomKill { .. } => return None,
        };
        *lost = measured;
        (measured >= threshold).then_some(evidence)
    }

    /// Whether this harm is worse than before. A kill, a brake hold or a near miss always is.
    pub(crate) fn is_worse(evidence: Evidence, before: Health) -> bool {
        let before = [before.throttled, before.cpu_pressure, before.memory_pressure];
        time_lost(evidence)
            .is_none_or(|(index, lost)| lost.fraction() > before[index].fraction() * NOISE)
    }
}

fn time_lost(evidence: Evidence) -> Option<(usize, Ratio)> {
    let (Evidence::Throttled { stalled: lost, .. }
    | Evidence::CpuPressure { waiting: lost, .. }
    | Evidence::MemoryPressure { stalled: lost, .. }) = evidence
    else {
        return None;
    };
    Some((MEASURED.iter().position(|&harm| harm == evidence.harm())?, lost))
}
