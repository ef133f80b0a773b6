//! The rules for one resource of one container. Each can only pull the wish back towards the spec.

use headroom_model::{Allotment, Amount, Bytes, Resource};

use super::{Planner, ceiling, qos};
use crate::{
    Hold, RejectionKind,
    node::{Ledger, Share},
    pod::Container,
    recommend::Tuning,
    resource::Sizable,
};

/// Part of a raise is worth a resize only if it adds at least this much.
const WORTHWHILE: f64 = 1.1;

pub(super) struct Lane<'a, A> {
    planner: &'a Planner<'a>,
    container: &'a Container,
    tuning: &'a Tuning,
    current: Allotment<A>,
    /// As much as a revert may give back. It is allowed where growth is not.
    restored: Allotment<A>,
    next: Allotment<A>,
    holds: &'a mut Vec<Hold>,
}

impl<'a, A: Sizable> Lane<'a, A> {
    pub(super) fn new(
        planner: &'a Planner<'a>,
        container: &'a Container,
        baseline: Allotment<A>,
        holds: &'a mut Vec<Hold>,
    ) -> Self {
        let current = A::of(&container.facts.spec);
        Self {
            planner,
            container,
            tuning: &planner.settings.container(&container.facts.name).tuning,
            current,
            restored: current.at_least(baseline.at_most(A::of(&container.record.last_good))),
            next: current.merge(baseline, |_, wanted| wanted),
            holds,
        }
    }

    /// `footprint` is what `ledger` holds for this container already.
    pub(super) fn decide(mut self, footprint: Allotment<A>, ledger: &mut Ledger) -> Allotment<A> {
        self.add_raise_within_bounds();
        if self.planner.guaranteed {
            let both = self.next.request.max(self.next.limit);
            let joined = Allotment { request: both, limit: both };
            if joined == self.current {
                self.restrain(joined, || Hold::QosClass);
            }
            self.next = joined;
        }
        if self.next == self.current {
            return self.current;
        }
        if A::restarts_on_resize(&self.container.facts) && !self.planner.settings.allow_restart {
            self.restrain(self.current, || Hold::WouldRestart(A::RESOURCE));
        }
        self.shrink_only_when_safe();
        self.grow_only_on_a_healthy_node();
        self.skip_what_was_refused();
        if self.planner.guaranteed {
            self.next = qos::rejoin(self.current, self.next);
        }
        self.fit_request_under_limit();
        self.reserve(footprint, ledger);
        self.next
    }

    fn restrain(&mut self, allowed: Allotment<A>, hold: impl FnOnce() -> Hold) {
        if allowed != self.next {
            self.next = allowed;
            self.holds.push(hold());
        }
    }

    fn add_raise_within_bounds(&mut self) {
        let record = &self.container.record;
        let original = A::of(&record.original);
        // The user's own size is always allowed, so that there is always a way back to it.
        if let Some(most) = A::tuning(self.tuning).max_allowed {
            let bound = Allotment::new(most, most).at_least(original).at_least(self.current);
            self.restrain(self.next.at_most(bound), || A::capped_at(most));
        }

        let baseline = self.next;
        self.next = baseline.at_least(A::of(&record.raise));
        let unraised = self.current.at_least(baseline);
        if let Some(hold) = &self.planner.permit.growth {
            self.restrain(self.next.at_most(unraised), || hold.clone());
        }
        let ceiling = ceiling(original, A::tuning(self.tuning));
        let allowed = self.next.at_most(ceiling.at_least(unraised));
        let reached =
            if allowed.limit == self.next.limit { allowed.request } else { allowed.limit };
        self.restrain(allowed, || A::capped_at(reached.unwrap_or_default()));
    }

    fn shrink_only_when_safe(&mut self) {
        if !self.next.is_below(self.current) {
            return;
        }
        if let Some(hold) = self.objection_to_shrinking() {
            self.restrain(self.next.at_least(self.current), || hold);
        }
        if A::RESOURCE == Resource::Memory
            && self.next.limit < self.current.limit
            && let Some(hold) = self.objection_to_a_lower_memory_limit()
        {
            self.restrain(Allotment { limit: self.current.limit, ..self.next }, || hold);
        }
    }

    fn objection_to_shrinking(&self) -> Option<Hold> {
        if let Some(hold) = &self.planner.permit.reduction {
            return Some(hold.clone());
        }
        let id = self.container.facts.id.as_ref();
        let watching =
            self.planner.kernel().filter(|kernel| id.is_some_and(|id| kernel.limits(id).is_some()));
        let Some(kernel) = watching else { return Some(Hold::AgentSilent) };
        kernel
            .harms(id)
            .any(|harm| harm.resource() == A::RESOURCE)
            .then_some(Hold::Harmed(A::RESOURCE))
    }

    /// The kubelet's own check is racy, and a limit that it refuses may land at any later time.
    fn objection_to_a_lower_memory_limit(&self) -> Option<Hold> {
        if !self.planner.can_lower_memory_limit(self.container) {
            return Some(Hold::MemoryLimitFixed);
        }
        let fresh = self.planner.settings.summary_interval() * 2;
        let measured =
            self.container.memory_in_use.filter(|&(_, at)| self.planner.now.since(at) <= fresh);
        let Some((in_use, _)) = measured else { return Some(Hold::AgentSilent) };
        let least = in_use.scale(1.0 + self.tuning.decrease_usage_margin.fraction());
        self.next.limit.is_some_and(|limit| Bytes(limit.get()) < least).then_some(Hold::MemoryInUse)
    }

    fn grow_only_on_a_healthy_node(&mut self) {
        let Some(node) = &self.planner.node.facts else {
            return self.restrain(self.next.at_most(self.current), || Hold::NodeUnknown);
        };
        let unraised = self.next.at_most(self.restored);
        if node.memory_pressure && A::RESOURCE == Resource::Memory {
            self.restrain(unraised, || Hold::NodePressure);
        } else if node.other_pressure {
            self.restrain(Allotment { limit: self.next.limit, ..unraised }, || Hold::NodePressure);
        }
    }

    fn skip_what_was_refused(&mut self) {
        let Some(refusal) = &self.container.refusal else { return };
        let refused = A::of(&refusal.size);
        let request_would_not_fit = refused.request > self.current.request
            && match &refusal.hold {
                Hold::Deferred(_) => self.next.request > self.current.request,
                Hold::Infeasible(_) => self.next.request >= refused.request,
                Hold::Rejected(rejection) => {
                    rejection.kind != RejectionKind::Invalid && self.next.request >= refused.request
                }
                _ => false,
            };
        let limit_was_refused =
            refused.limit == self.next.limit && !matches!(refusal.hold, Hold::Deferred(_));
        if request_would_not_fit {
            let limit = if limit_was_refused { self.current.limit } else { self.next.limit };
            self.restrain(Allotment { request: self.current.request, limit }, || {
                refusal.hold.clone()
            });
        } else if refused == self.next || (limit_was_refused && refused.limit != self.current.limit)
        {
            self.restrain(self.current, || refusal.hold.clone());
        }
    }

    fn fit_request_under_limit(&mut self) {
        let (Some(request), Some(limit)) = (self.next.request, self.next.limit) else { return };
        if request > limit {
            // A request that was kept from falling keeps its limit up, too.
            let both = limit.max(request.min(self.current.request.unwrap_or_default()));
            self.restrain(Allotment::new(both, both), || Hold::RequestAtLimit(A::RESOURCE));
        }
    }

    /// Takes as much as the node has room for, the limit first because it relieves the harm.
    fn reserve(&mut self, footprint: Allotment<A>, ledger: &mut Ledger) {
        let original = A::of(&self.container.record.original);
        let share = |size: Allotment<A>| Share::of(size.at_least(footprint), original);
        let fits = |size: Allotment<A>| ledger.admits(share(footprint), share(size));

        if !fits(self.next) {
            let Allotment { request, limit } = self.next.at_most(self.current);
            let granted = if self.planner.guaranteed {
                let both = most(limit, self.next.limit, |both| fits(Allotment::new(both, both)));
                Allotment { request: both, limit: both }
            } else {
                let limit = most(limit, self.next.limit, |limit| {
                    fits(Allotment { request, limit: Some(limit) })
                });
                let wanted =
                    self.next.request.map(|wanted| limit.map_or(wanted, |limit| wanted.min(limit)));
                let request = most(request, wanted, |request| {
                    fits(Allotment { request: Some(request), limit })
                });
                Allotment { request, limit }
            };
            self.restrain(granted, || Hold::NodeFull(A::RESOURCE));
        }
        ledger.exchange(share(footprint), share(self.next));
    }
}

/// The largest worthwhile value from `have` to `want` that fits, or else `have`.
fn most<A: Amount>(have: Option<A>, want: Option<A>, fits: impl Fn(A) -> bool) -> Option<A> {
    let (have, want) = have.zip(want)?;
    if fits(want) {
        return Some(want);
    }
    let (mut low, mut high) = (have.get(), want.get());
    while high.saturating_sub(low) > 1 {
        let middle = low.midpoint(high);
        if fits(A::new(middle)) { low = middle } else { high = middle }
    }
    let found = A::new(low).round_down_to(A::LIMIT_STEP);
    Some(if found >= have.scale(WORTHWHILE) { found } else { have })
}
