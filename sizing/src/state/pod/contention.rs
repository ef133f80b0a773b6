//! When a CPU request that was raised for contention can go back.
//!
//! A container that no longer waits may owe that to quiet neighbours or to the raise. Only taking
//! the raise back tells which, so that is tried once.

use std::time::Duration;

use headroom_model::{Millicores, Ratio, Usage};

use crate::profile::UsagePhase;

/// The share of the pressure threshold above which a container still has busy neighbours.
const QUIET: f64 = 0.25;

#[derive(Debug, Default)]
pub(crate) struct Contention {
    /// How long the planned request may have been enough.
    quiet: Duration,
    last: Last,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Last {
    #[default]
    Nothing,
    Starting,
    TakenBack,
    /// Contention returned soon after a raise was taken back, so only lower usage ends the next.
    Relapsed,
}

impl Contention {
    /// Takes in a summary. `planned` is the container's CPU request without any raise.
    pub(crate) fn observe(
        &mut self,
        usage: &Usage,
        phase: UsagePhase,
        planned: Option<Millicores>,
        threshold: Ratio,
    ) {
        let Some(cpu) = &usage.cpu else { return };
        let waits = cpu.waiting.is_some_and(|lost| lost.fraction() >= threshold.fraction() * QUIET);
        let may_need_more = Some(cpu.mean) > planned && (waits || self.last == Last::Relapsed);
        self.quiet =
            if may_need_more { Duration::ZERO } else { self.quiet.saturating_add(usage.span) };
        // A restart does not undo what a relapse has shown.
        if phase == UsagePhase::Startup && self.last != Last::Relapsed {
            (self.quiet, self.last) = (Duration::ZERO, Last::Starting);
        } else if self.last == Last::Starting {
            (self.quiet, self.last) = (Duration::MAX, Last::Nothing);
        }
    }

    pub(crate) fn disturb(&mut self) {
        self.quiet = Duration::ZERO;
        if self.last == Last::TakenBack {
            self.last = Last::Relapsed;
        }
    }

    /// Whether a raise is to end now, after a `period` of quiet.
    pub(crate) fn end(&mut self, is_raised: bool, period: Duration) -> bool {
        let is_over = self.quiet >= period && self.last != Last::Starting;
        if is_over {
            self.last = if is_raised { Last::TakenBack } else { Last::Nothing };
        }
        if is_over && is_raised {
            self.quiet = Duration::ZERO;
        }
        is_over && is_raised
    }
}
