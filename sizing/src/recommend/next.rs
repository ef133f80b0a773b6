//! How far to move towards a target in one resize, if at all.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio, Resource};

use super::{MOST_STEPS, Part, Rule, Step, round::round_up, steps::Derivation, target::Inputs};
use crate::profile::Memory;

/// Works out the steps from one resource's current size to its target.
pub(super) struct Stepper<'a, A> {
    inputs: Inputs<'a, A>,
    pub(super) target: Allotment<A>,
    pub(super) steps: Vec<Step>,
    /// The request that usage calls for, even if the container has none or its limit is lower.
    wanted: Option<A>,
    /// The change of the request that is no more than usage's usual swing, and so worth no resize.
    noise: A,
    /// The floor of the limit, which overrides every rule, even `maxAllowed`.
    least_safe_limit: Option<A>,
}

impl Stepper<'_, Millicores> {
    pub(super) fn basis(&self) -> Option<Millicores> {
        self.wanted.filter(|_| self.inputs.known.has_usage)
    }
}

impl Stepper<'_, Bytes> {
    /// Keeps the limit above the memory in use. A lower one is refused, or causes an OOM kill.
    pub(super) fn keep_limit_above(&mut self, memory: &Memory, margin: Ratio) {
        let Inputs { now, history, .. } = self.inputs;
        let in_use = memory.charged.since(now - history.stale_after());
        let peak = memory.fatal_peak_since(now - history.window);
        let clear = in_use.map(|in_use| in_use.scale(1.0 + margin.fraction()));
        self.least_safe_limit = clear.max(peak).map(round_up);
    }
}

impl<'a, A: Amount> Stepper<'a, A> {
    /// Starts from the current size. A limit that `wanted` does not set stays as it is.
    pub(super) fn new(inputs: Inputs<'a, A>, wanted: Allotment<A>, mut steps: Vec<Step>) -> Self {
        let limit = wanted.limit.or(inputs.current.limit);
        let request = wanted.request.map(|request| beside(&inputs, limit, request, &mut steps));
        let target = Allotment { request, limit };
        let noise = match A::RESOURCE {
            // The margin for bursts is at most half of a request.
            Resource::Cpu => {
                A::new(inputs.bursts() as u64).min(request.unwrap_or_default().scale(0.5))
            }
            Resource::Memory => A::default(),
        };
        Self { inputs, target, steps, wanted: wanted.request, noise, least_safe_limit: None }
    }

    /// Whether this resource alone is worth a resize.
    pub(super) fn is_due(&self, floor: Allotment<A>) -> bool {
        self.peek(false).at_least(floor.at_most(self.inputs.current)) != self.inputs.current
    }

    /// Returns the next size without recording an explanation.
    pub(super) fn peek(&self, resizing: bool) -> Allotment<A> {
        self.step_all(resizing, &mut Vec::new())
    }

    /// Returns where the steps of this resource alone end. A missing request gets its target.
    pub(super) fn settle(mut self, floor: Allotment<A>) -> Allotment<A> {
        for _ in 0..MOST_STEPS {
            if !self.is_due(floor) {
                break;
            }
            self.start_from(self.peek(true));
        }
        let Allotment { request, limit } = self.inputs.current;
        Allotment { request: request.or(self.target.request), limit }
    }

    pub(super) const fn start_from(&mut self, current: Allotment<A>) {
        self.inputs.current = current;
    }

    /// Returns and explains the next size. If the pod is `resizing` anyway, small changes are made
    /// too, which puts off the next resize.
    pub(super) fn next(&mut self, resizing: bool) -> Allotment<A> {
        let mut steps = std::mem::take(&mut self.steps);
        let next = self.step_all(resizing, &mut steps);
        self.steps = steps;
        next
    }

    fn step_all(&self, resizing: bool, steps: &mut Vec<Step>) -> Allotment<A> {
        let current = self.inputs.current;
        if self.inputs.guaranteed && self.inputs.controls_limit() {
            let both = self.step(Part::Limit, resizing, steps).map(|limit| limit.value());
            return Allotment { request: both, limit: both };
        }
        let request = self.step(Part::Request, resizing, steps).map(|request| request.value());
        let limit = match self.step(Part::Limit, resizing, steps) {
            Some(mut limit) if self.inputs.controls_limit() => {
                // A request that falls more slowly than its limit holds the limit up.
                if request > Some(limit.value()) {
                    let covering = request.map(|request| request.round_up_to(A::LIMIT_STEP));
                    limit.at_least(Rule::LimitCoversRequest, covering.min(current.limit));
                    self.bound(&mut limit);
                }
                Some(limit.value())
            }
            _ => current.limit,
        };
        Allotment {
            request: request.map(|request| beside(&self.inputs, limit, request, steps)),
            limit,
        }
    }

    fn step<'s>(
        &self,
        part: Part,
        resizing: bool,
        steps: &'s mut Vec<Step>,
    ) -> Option<Derivation<'s, A>> {
        let current = part.of(self.inputs.current)?;
        let mut next = Derivation::resume(steps, part, part.of(self.target)?);
        if next.value() == current {
            return Some(next);
        }
        if next.value() > current {
            self.cap_rise(&mut next, current);
        } else {
            self.cap_fall(&mut next, current);
        }
        // What Headroom has added is given back, however little it is.
        let (target, original) = (part.of(self.target)?, part.of(self.inputs.original));
        let gives_back = original.is_some_and(|original| target <= original && original < current);
        let is_small = match (part, self.inputs.multiplier()) {
            // A multiple of the request drifts as the request does, so a rise can be small too.
            (Part::Limit, Some(_)) => is_small(part, current.max(target), current.min(target)),
            (Part::Limit, None) => is_small(part, current, target),
            (Part::Request, _) => {
                is_small(part, current, target)
                    || current.max(target) - current.min(target) <= self.noise
            }
        };
        if !resizing && !gives_back && is_small {
            next.set(Rule::SmallChange, current);
        }
        self.bound(&mut next);
        Some(next)
    }

    /// Applies the policy's bounds, which override the step limits. Nothing is lowered on stale
    /// usage, or below the memory in use.
    fn bound(&self, next: &mut Derivation<'_, A>) {
        let current = next.part().of(self.inputs.current);
        if !self.inputs.is_within_bounds(next.value()) {
            self.inputs.bound(next);
        }
        self.inputs.leave_room_to_start(next);
        if !self.inputs.known.may_lower {
            next.at_least(Rule::Stale, current);
        }
        if let (Part::Limit, Some(safe), Some(current)) =
            (next.part(), self.least_safe_limit, current)
            && next.value() < safe
        {
            // Creeping after the page cache would free next to nothing.
            let stays = safe >= current || is_small(Part::Limit, current, safe);
            next.at_least(Rule::InUse, if stays { current } else { safe });
        }
    }

    fn cap_rise(&self, next: &mut Derivation<'_, A>, current: A) {
        let Some(most) = self.inputs.tuning.max_increase else { return };
        let step = self.inputs.step(next.part());
        let smallest_rise = current.round_down_to(step) + step;
        let cap = A::new((current.get() as f64 * (1.0 + most)) as u64).round_down_to(step);
        next.at_most(Rule::MaxIncrease, cap.max(smallest_rise));
    }

    fn cap_fall(&self, next: &mut Derivation<'_, A>, current: A) {
        if !self.inputs.tuning.allow_decrease {
            let original = next.part().of(self.inputs.original);
            next.at_least(Rule::DecreaseNotAllowed, original.min(Some(current)));
        }
        let step = self.inputs.step(next.part());
        let smallest_fall = current.round_up_to(step) - step;
        let cap = current.scale(1.0 - self.inputs.tuning.max_decrease.fraction());
        next.at_least(Rule::MaxDecrease, round_up(cap).round_up_to(step).min(smallest_fall));
    }
}

/// Whether a change is too small to be worth a resize. A limit's rise never is. The bands for a
/// rise are under the default overheads, so a request rises before usage exceeds it.
fn is_small<A: Amount>(part: Part, current: A, target: A) -> bool {
    let (rise_band, fall_band, not_worth_freeing) = match A::RESOURCE {
        Resource::Cpu => (0.03, 0.09, Millicores(5).get()),
        Resource::Memory => (0.05, 0.15, Bytes::mib(8).get()),
    };
    if target > current {
        return part == Part::Request && target <= current.scale(1.0 + rise_band);
    }
    target >= current.scale(1.0 - fall_band) || (current - target).get() < not_worth_freeing
}

/// Returns the nearest request that can stand beside this limit.
fn beside<A: Amount>(
    inputs: &Inputs<'_, A>,
    limit: Option<A>,
    request: A,
    steps: &mut Vec<Step>,
) -> A {
    let mut request = Derivation::resume(steps, Part::Request, request);
    request
        .at_least(Rule::Guaranteed, limit.filter(|_| inputs.guaranteed && inputs.controls_limit()));
    request.at_most(Rule::RequestWithinLimit, limit);
    request.value()
}
