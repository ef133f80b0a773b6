//! Takes a raise back, a step at a time, once measured usage shows that it is not needed.

use std::time::Duration;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio, Resource, Usage};

use super::contention::Contention;
use crate::recommend::Tuning;

/// The margin that a step back leaves above peak usage.
pub(crate) const MARGIN: f64 = 1.3;
/// A step back is worth a resize only if it leaves at most this share of the raise.
const WORTHWHILE: f64 = 0.8;
/// The percentile of CPU rates that a limit must cover. A rare spike is no reason to keep it up.
const SUSTAINED: Ratio = Ratio::percent(95);
/// The largest share of waiting that is allowed for, so usage counts at most four times over.
const LONGEST_WAIT: f64 = 0.75;

/// A container's usage since it was last harmed.
#[derive(Debug, Default)]
pub(crate) struct Calm {
    pub(crate) cpu: CalmPeriod<Millicores>,
    pub(crate) memory: CalmPeriod<Bytes>,
    pub(crate) contention: Contention,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CalmPeriod<A> {
    measured: Duration,
    /// The most that a request, and a limit, had to cover.
    request: A,
    limit: A,
}

impl Calm {
    pub(crate) fn observe(&mut self, usage: &Usage, tuning: &Tuning) {
        if let Some(cpu) = &usage.cpu {
            // Time spent waiting for a CPU hides how much of its limit the container would use.
            let running = 1.0 - cpu.waiting.unwrap_or_default().fraction().min(LONGEST_WAIT);
            let sustained = cpu.rates.quantile(SUSTAINED).unwrap_or(cpu.peak);
            self.cpu.extend(usage.span, cpu.mean, sustained.scale(1.0 / running));
        }
        if let Some(memory) = &usage.memory {
            let in_use = memory.in_use();
            self.memory.extend(usage.span, in_use, tuning.limit_to_use(in_use));
        }
    }

    pub(crate) fn disturb(&mut self, resource: Resource) {
        match resource {
            Resource::Cpu => {
                self.cpu = CalmPeriod::default();
                self.contention.disturb();
            }
            Resource::Memory => self.memory = CalmPeriod::default(),
        }
    }
}

impl<A: Amount> CalmPeriod<A> {
    fn extend(&mut self, span: Duration, request: A, limit: A) {
        self.measured += span;
        self.request = self.request.max(request);
        self.limit = self.limit.max(limit);
    }

    /// After a whole `period` of calm, returns what is left of `raise` and begins a new period. A
    /// step at most halves a value, and leaves `least`. A value that reaches the baseline is unset.
    pub(crate) fn step_back(
        &mut self,
        raise: Allotment<A>,
        baseline: Allotment<A>,
        least: Option<A>,
        period: Duration,
    ) -> Option<Allotment<A>> {
        if self.measured < period {
            return None;
        }
        let used = std::mem::take(self);
        let step = |raised: Option<A>, baseline: Option<A>, used: A| {
            let raised = raised?;
            let lower = used.scale(MARGIN).max(raised.scale(0.5)).max(least.unwrap_or_default());
            let lower = lower.round_up_to(A::LIMIT_STEP);
            if Some(lower.min(raised)) <= baseline {
                return None;
            }
            Some(if lower <= raised.scale(WORTHWHILE) { lower } else { raised })
        };
        Some(Allotment {
            request: step(raise.request, baseline.request, used.request),
            limit: step(raise.limit, baseline.limit, used.limit),
        })
    }
}
