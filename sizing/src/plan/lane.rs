//! The rules for one resource of one container. Each can only pull the wish back towards the spec.

use headroom_model::{Allotment, Amount, Bytes, Harm, Resource, Size};

use super::{ANY_PART, Permit, Planner, WORTHWHILE, ceiling, most, namespace::draw, qos};
use crate::{
    Hold, RejectionKind,
    autoscaler::leeway,
    node::{Ledger, Node, Share},
    pod::Container,
    recommend::{Controlled, Tuning},
    resource::Sizable,
};

/// What is left for a pod's containers to grow into, as one after another takes its part.
pub(super) struct Room {
    ledger: Option<Ledger>,
    pod_range: Size,
    quota: Size,
    budget: Size,
}

impl Room {
    pub(super) fn new(planner: &Planner<'_>) -> Self {
        let Permit { namespace, budget, .. } = planner.permit;
        let specs = || planner.pod.containers.iter().map(|container| container.facts.spec);
        let range = &namespace.pod_range;
        Self {
            ledger: planner.node.map(|node| node.ledger),
            pod_range: Size { cpu: range.cpu.room(specs()), memory: range.memory.room(specs()) },
            quota: namespace.quota_room,
            budget: Size {
                cpu: Allotment { request: budget.cpu, limit: None },
                memory: Allotment { request: budget.memory, limit: None },
            },
        }
    }
}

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

    /// `footprint` is what the node's ledger holds for this container already.
    pub(super) fn decide(mut self, footprint: Allotment<A>, room: &mut Room) -> Allotment<A> {
        self.add_boost_and_raise_within_bounds();
        if self.planner.guaranteed {
            let joined = qos::join(self.next);
            let held_by_its_limit = A::tuning(self.tuning).controlled == Controlled::RequestsOnly;
            if joined == self.current && held_by_its_limit {
                self.restrain(joined, || Hold::QosClass);
            }
            self.next = joined;
        }
        if self.next == self.current {
            return self.current;
        }
        self.shrink_only_when_permitted();
        match self.planner.node {
            Some(node) => self.suit_the_running_container(node),
            None => self.keep_exclusive_cores(),
        }
        self.leave_autoscalers_alone();
        self.draw_on(&mut room.pod_range, self.current, WORTHWHILE, Hold::LimitRange);
        self.draw_on(&mut room.quota, self.current, WORTHWHILE, Hold::Quota);
        self.draw_on(&mut room.budget, self.restored, ANY_PART, Hold::Budget);
        if self.planner.guaranteed {
            self.next = qos::rejoin(self.current, self.next);
        }
        self.fit_request_under_limit();
        if let Some(ledger) = &room.ledger {
            self.fit_the_node(footprint, ledger);
        }
        // After the rest, because a ratio depends on both values as they come out.
        let range = A::range(&self.planner.permit.namespace.container_range);
        self.restrain(range.restrain(self.current, self.next), || Hold::LimitRange(A::RESOURCE));
        // Cutting a wish down to what fits may have brought it back to the size that was refused.
        self.skip_what_was_refused();

        if let Some(ledger) = &mut room.ledger {
            ledger.exchange(self.share(footprint, footprint), self.share(self.next, footprint));
        }
        self.next
    }

    fn suit_the_running_container(&mut self, node: &Node) {
        if A::restarts_on_resize(&self.container.facts) && !self.planner.settings.allow_restart {
            self.restrain(self.current, || Hold::WouldRestart(A::RESOURCE));
        }
        self.shrink_only_when_safe(node);
        self.grow_only_on_a_healthy_node(node);
        self.skip_what_was_refused();
    }

    /// Under the static CPU manager, whole cores in a Guaranteed pod are exclusive. Only the
    /// kubelet knows whether it has that, so the change waits for a resize that it can refuse.
    fn keep_exclusive_cores(&mut self) {
        let whole_cores =
            self.current.request.is_some_and(|request| request.get().is_multiple_of(1000));
        if A::RESOURCE == Resource::Cpu && self.planner.guaranteed && whole_cores {
            self.next = self.current;
        }
    }

    /// Going back down to this is not a new reduction.
    fn steady(&self) -> Allotment<A> {
        A::of(&self.container.steady())
    }

    fn shrink_only_when_permitted(&mut self) {
        let permit = self.planner.permit;
        let unsure = permit.reduction.as_ref().filter(|&hold| *hold == Hold::CatchingUp);
        if let Some(hold) = permit.growth.as_ref().or(unsure) {
            self.restrain(self.next.at_least(self.current), || hold.clone());
        } else if let Some(hold) = &permit.reduction {
            self.restrain(self.next.at_least(self.current.at_most(self.steady())), || hold.clone());
        }
    }

    fn leave_autoscalers_alone(&mut self) {
        let leeway =
            leeway::<A>(&self.planner.workload.facts.scaling, self.planner.pod, self.container);
        // An HPA does not count the CPU of a pod that is not Ready.
        let starting = self.container.boosted && A::RESOURCE == Resource::Cpu;
        let (Some(leeway), Some(wanted), Some(has), false) =
            (leeway, self.next.request, self.current.request, starting)
        else {
            return;
        };
        let on_record = self.steady().request == Some(wanted) && leeway.to_stay.contains(&wanted);
        let bounded =
            wanted.max(has.min(*leeway.to_move.start())).min(has.max(*leeway.to_move.end()));
        if bounded != wanted && !on_record {
            // The bound drifts with the load, and is not worth following closely.
            let worthwhile = bounded.max(has) >= bounded.min(has).scale(WORTHWHILE);
            let request = if worthwhile { bounded.round_up_to(A::UNIT) } else { has };
            self.restrain(Allotment { request: Some(request), ..self.next }, || {
                Hold::Autoscaler(A::RESOURCE)
            });
        }
    }

    fn draw_on(
        &mut self,
        room: &mut Size,
        free: Allotment<A>,
        least: f64,
        hold: fn(Resource) -> Hold,
    ) {
        self.restrain(draw(A::of_mut(room), free, self.next, least), || hold(A::RESOURCE));
    }

    fn restrain(&mut self, allowed: Allotment<A>, hold: impl FnOnce() -> Hold) {
        if allowed != self.next {
            self.next = allowed;
            self.holds.push(hold());
        }
    }

    fn add_boost_and_raise_within_bounds(&mut self) {
        let record = &self.container.record;
        let original = A::of(&record.original);
        // The user's own size is always allowed, so that there is always a way back to it.
        let current = self.current;
        let bound = |most| Allotment::new(most, most).at_least(original).at_least(current);
        if let Some(most) = A::tuning(self.tuning).max_allowed {
            self.restrain(self.next.at_most(bound(most)), || A::capped_at(most));
        }

        let baseline = self.next;
        let ceiling = ceiling(original, A::tuning(self.tuning));
        let boost = self
            .planner
            .workload
            .boost_for(self.container)
            .filter(|_| self.container.boosted && A::RESOURCE == Resource::Cpu);
        let boosted = boost.map_or(baseline, |boost| boost.over(baseline).at_most(ceiling));
        self.next = baseline.at_least(boosted).at_least(A::of(&record.raise));
        let unraised = self.current.at_least(baseline);
        if let Some(hold) = &self.planner.permit.growth {
            self.restrain(self.next.at_most(self.restored), || hold.clone());
        }
        let allowed = self.next.at_most(ceiling.at_least(unraised));
        let reached =
            if allowed.limit == self.next.limit { allowed.request } else { allowed.limit };
        self.restrain(allowed, || A::capped_at(reached.unwrap_or_default()));

        if let Some(most) = A::allowance(self.planner.settings.ceiling) {
            self.restrain(self.next.at_most(bound(most)), || Hold::ClusterCeiling(A::RESOURCE));
        }
    }

    fn shrink_only_when_safe(&mut self, node: &Node) {
        if !self.next.is_below(self.current) {
            return;
        }
        if let Some(hold) = self.objection_to_shrinking(node) {
            self.restrain(self.next.at_least(self.current), || hold);
        }
        if A::RESOURCE == Resource::Memory
            && self.next.limit < self.current.limit
            && let Some(hold) = self.objection_to_a_lower_memory_limit(node)
        {
            self.restrain(Allotment { limit: self.current.limit, ..self.next }, || hold);
        }
    }

    fn objection_to_shrinking(&self, node: &Node) -> Option<Hold> {
        let id = self.container.facts.id.as_ref();
        // A sandbox hides its containers from the agent, and must not keep a boost for that.
        let ends_a_boost = A::RESOURCE == Resource::Cpu
            && !self.next.is_below(self.steady())
            && self.planner.workload.boost_for(self.container).is_some();
        let watching = self
            .planner
            .kernel()
            .filter(|kernel| id.is_some_and(|id| ends_a_boost || kernel.limits(id).is_some()));
        let Some(kernel) = watching else { return Some(Hold::AgentSilent) };
        // A kill has no end to wait for.
        let killed =
            self.container.was_killed_within(self.planner.settings.observation, self.planner.now);
        let Planner { workload, now, .. } = *self.planner;
        let harms =
            kernel.harms(id).filter(|&it| !workload.is_futile(self.container, node, it, now));
        let mut harms = harms.map(|it| it.harm()).chain(killed.then_some(Harm::OomKill));
        harms.any(|harm| harm.resource() == A::RESOURCE).then_some(Hold::Harmed(A::RESOURCE))
    }

    /// The kubelet's own check is racy, and a limit that it refuses may land at any later time.
    fn objection_to_a_lower_memory_limit(&self, node: &Node) -> Option<Hold> {
        if !self.planner.can_lower_memory_limit(self.container) {
            return Some(Hold::MemoryLimitFixed);
        }
        let is_below =
            |least: Bytes| self.next.limit.is_some_and(|limit| Bytes(limit.get()) < least);
        let Planner { workload, now, .. } = *self.planner;
        if workload.least_limit_for(self.container, node, now).is_some_and(is_below) {
            return Some(Hold::HeapFixed);
        }
        let fresh = self.planner.settings.summary_interval() * 2;
        let measured =
            self.container.memory_in_use.filter(|&(_, at)| self.planner.now.since(at) <= fresh);
        let Some((in_use, _)) = measured else { return Some(Hold::AgentSilent) };
        let margin = 1.0 + self.tuning.decrease_usage_margin.fraction();
        is_below(self.tuning.limit_to_use(in_use.scale(margin))).then_some(Hold::MemoryInUse)
    }

    fn grow_only_on_a_healthy_node(&mut self, node: &Node) {
        let Some(node) = &node.facts else {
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
        let limit_was_refused = refused.limit == self.next.limit && !refusal.spares_limits;
        // The static CPU and memory managers refuse a smaller size, and so every size.
        let fixed =
            matches!(refusal.hold, Hold::Infeasible(_)) && refused.request < self.current.request;
        if request_would_not_fit {
            let limit = if limit_was_refused { self.current.limit } else { self.next.limit };
            self.restrain(Allotment { request: self.current.request, limit }, || {
                refusal.hold.clone()
            });
        } else if fixed
            || refused == self.next
            || (limit_was_refused && refused.limit != self.current.limit)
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
    fn fit_the_node(&mut self, footprint: Allotment<A>, ledger: &Ledger) {
        let fits =
            |size| ledger.admits(self.share(footprint, footprint), self.share(size, footprint));

        if !fits(self.next) {
            let Allotment { request, limit } = self.next.at_most(self.current);
            let granted = if self.planner.guaranteed {
                let both = most(limit, self.next.limit, WORTHWHILE, |both| {
                    fits(Allotment::new(both, both))
                });
                Allotment { request: both, limit: both }
            } else {
                let limit = most(limit, self.next.limit, WORTHWHILE, |limit| {
                    fits(Allotment { request, limit: Some(limit) })
                });
                let wanted =
                    self.next.request.map(|wanted| limit.map_or(wanted, |limit| wanted.min(limit)));
                let request = most(request, wanted, WORTHWHILE, |request| {
                    fits(Allotment { request: Some(request), limit })
                });
                Allotment { request, limit }
            };
            self.restrain(granted, || Hold::NodeFull(A::RESOURCE));
        }
    }

    fn share(&self, size: Allotment<A>, footprint: Allotment<A>) -> Share<A> {
        Share::of(size.at_least(footprint), A::of(&self.container.record.original))
    }
}
