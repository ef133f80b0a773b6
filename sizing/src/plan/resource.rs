//! The rules for one resource of one container. Each can only pull the wish back towards the spec.

use headroom_model::{Allotment, Amount, Bytes, Harm, Resource};

use super::{
    ANY_PART, Planner, WORTHWHILE, boost, hpa_bounds, limit_range,
    room::{Room, bisect, most},
};
use crate::{
    facts::Role,
    outcome::{Hold, RejectionKind},
    recommend::{Controlled, Tuning, least_limit_to_start, whole_core},
    state::{Container, KernelView, Node, Sizable, ceiling, qos},
};

pub(super) struct ResourcePlanner<'a, A> {
    planner: &'a Planner<'a>,
    room: &'a Room<'a>,
    container: &'a Container,
    tuning: &'a Tuning,
    current: Allotment<A>,
    /// The most that a revert may give back. That much is allowed even where growth is not.
    restored: Allotment<A>,
    next: Allotment<A>,
    holds: &'a mut Vec<Hold>,
}

impl<'a, A: Sizable> ResourcePlanner<'a, A> {
    pub(super) fn new(
        room: &'a Room<'a>,
        baseline: Allotment<A>,
        holds: &'a mut Vec<Hold>,
    ) -> Self {
        let (planner, container) = (room.planner, &room.planner.pod.containers[room.index]);
        let current = A::of(&container.facts.spec);
        Self {
            planner,
            room,
            container,
            tuning: &planner.settings.container(&container.facts.name).tuning,
            current,
            restored: current.at_least(baseline.at_most(A::of(&container.record.last_good))),
            next: current.merge(baseline, |_, wanted| wanted),
            holds,
        }
    }

    /// Applies every rule in order, and subtracts the request's growth from `budget`.
    pub(super) fn decide(mut self, budget: &mut Option<A>) -> Allotment<A> {
        if self.container.has_finished() {
            return self.current;
        }
        let baseline = self.next;
        self.add_boost_and_raise_within_bounds();
        if self.container.guaranteed {
            let joined = qos::join(self.next);
            let held_by_its_limit = A::tuning(self.tuning).controlled == Controlled::RequestsOnly;
            if joined == self.current && held_by_its_limit {
                self.restrain(joined, || Hold::Guaranteed(A::RESOURCE));
            }
            self.next = joined;
        }
        let wanted = self.next.request;
        let is_raised = self.next.limit > self.current.limit.min(baseline.limit);
        if is_raised && self.planner.constraints.growth.is_none() {
            let most = ceiling(A::of(&self.container.record.original), A::tuning(self.tuning));
            self.next.request = self.request_for_limit(most.at_least(self.current).request);
        }
        if self.next == self.current {
            return self.current;
        }
        self.shrink_only_when_permitted();
        match self.planner.node {
            Some(node) => self.suit_the_running_container(node),
            None => self.cut_only_what_can_be_taken_back(),
        }
        self.leave_autoscalers_alone();
        let in_range = limit_range::clamp(self.room.range(), self.current, self.next);
        self.restrain(in_range, || Hold::LimitRange(A::RESOURCE));
        if self.container.facts.role == Role::Pod {
            let least = A::of(&self.planner.within(|index| self.room.sizes[index]));
            self.restrain(self.next.at_least(least.at_most(self.current)), || {
                Hold::WithinPod(A::RESOURCE)
            });
        }
        self.keep_guaranteed();
        self.fit_request_under_limit();

        let (room, free) = (self.room, self.restored.request.unwrap_or_default());
        let growth = |size: Allotment<A>| size.request.unwrap_or_default() - free;
        self.take_what_fits(WORTHWHILE, Hold::WithinPod, |size| room.fits_pod_level(size));
        self.take_what_fits(WORTHWHILE, Hold::LimitRange, |size| room.fits_pod_range(size));
        self.take_what_fits(WORTHWHILE, Hold::Quota, |size| room.fits_quotas(size));
        self.take_what_fits(ANY_PART, Hold::Budget, |size| {
            budget.is_none_or(|left| growth(size) <= left)
        });
        self.take_what_fits(WORTHWHILE, Hold::NodeFull, |size| room.fits_node(size));
        // Ratios come after the rest, because they depend on both final values.
        self.keep_ratios(wanted);
        // Cutting a wish down to what fits may have brought it back to the size that was refused.
        self.skip_what_was_refused();
        self.keep_guaranteed();
        self.keep_whole_cores();

        *budget = budget.map(|left| left - growth(self.next));
        self.next
    }

    fn keep_guaranteed(&mut self) {
        if self.container.guaranteed {
            self.next = qos::rejoin(self.current, self.next);
        }
    }

    /// Rounds a planned size that was granted in part back to whole cores. A raise or a boost may
    /// be a fraction, since the kubelet refuses to resize cores that it has pinned.
    fn keep_whole_cores(&mut self) {
        let (record, guaranteed) = (&self.container.record, self.container.guaranteed);
        let is_planned = A::of(&record.raise) == Allotment::default() && !self.container.boosted;
        if let Some(core) = whole_core(A::of(&record.original), guaranteed).filter(|_| is_planned) {
            self.next = self.next.merge(self.current, |next, current| {
                current.clamp(next.round_down_to(core), next.round_up_to(core))
            });
        }
    }

    /// Returns the least request, up to `most`, that LimitRanges allow beside the next limit.
    fn request_for_limit(&self, most: Option<A>) -> Option<A> {
        let (request, limit) = (self.next.request?, self.next.limit);
        let suits = |request| self.room.suits_request(Allotment { request: Some(request), limit });
        let most = most.into_iter().chain(limit).min().unwrap_or(request);
        if most <= request || suits(request) {
            return Some(request);
        }
        Some(bisect(request, most, A::UNIT, suits).min(most))
    }

    /// Keeps to LimitRanges' ratios. The request gives up its fall before the limit gives up its
    /// rise, and exceeds `wanted` only as far as the remaining limit needs.
    fn keep_ratios(&mut self, wanted: Option<A>) {
        let granted = self.next.request;
        self.next.request = granted.min(wanted.max(self.current.request));
        self.next.request = self.request_for_limit(granted);
        let request = self.request_for_limit(self.current.request);
        let suits = |limit| self.room.suits_request(Allotment { request, limit: Some(limit) });
        let least = self.current.limit.min(self.next.limit).max(request.min(self.next.limit));
        let limit = most(least, self.next.limit, ANY_PART, suits);
        self.restrain(Allotment { request, limit }, || Hold::LimitRange(A::RESOURCE));
    }

    fn suit_the_running_container(&mut self, node: &Node) {
        if let Some(hold) = self.planner.objection_to_any_resize(self.container) {
            return self.restrain(self.current, || hold);
        }
        if A::restarts_on_resize(&self.container.facts) {
            let forbidden =
                (!self.planner.settings.allow_restart).then_some(Hold::WouldRestart(A::RESOURCE));
            if let Some(hold) = forbidden.or_else(|| self.planner.constraints.restart.clone()) {
                self.restrain(self.current, || hold);
            }
        }
        if A::RESOURCE == Resource::Cpu && node.lacks_psi {
            let seen =
                self.current.at_most(self.steady()).at_most(A::of(&self.container.record.original));
            self.restrain(self.next.at_least(Allotment { limit: None, ..seen }), || Hold::NoPsi);
        }
        self.shrink_only_when_safe(node);
        self.grow_only_on_a_healthy_node(node);
        self.skip_what_was_refused();
    }

    /// Spares a new pod the changes that no resize could undo.
    fn cut_only_what_can_be_taken_back(&mut self) {
        // The kubelet refuses to resize cores that it has pinned, so these wait for a resize.
        if whole_core(self.current, self.container.guaranteed).is_some() {
            self.next = self.current;
        }
        let least = match self.planner.objection_to_any_resize(self.container) {
            _ if self.planner.settings.allow_irreversible => return,
            Some(Hold::PodLevelResources) => self.current,
            // Nothing else can keep an init container from finishing.
            Some(_) if A::RESOURCE == Resource::Memory => {
                Allotment { request: None, ..self.current }
            }
            _ => return,
        };
        self.restrain(self.next.at_least(least), || Hold::Irreversible);
    }

    /// Returns the wanted size without any boost. Going back down to it is not a new reduction.
    fn steady(&self) -> Allotment<A> {
        A::of(&self.container.steady())
    }

    fn shrink_only_when_permitted(&mut self) {
        let constraints = self.planner.constraints;
        let unsure = constraints.reduction.as_ref().filter(|&hold| *hold == Hold::CatchingUp);
        if let Some(hold) = constraints.growth.as_ref().or(unsure) {
            self.restrain(self.next.at_least(self.current), || hold.clone());
        } else if let Some(hold) = &constraints.reduction {
            self.restrain(self.next.at_least(self.current.at_most(self.steady())), || hold.clone());
        }
    }

    fn leave_autoscalers_alone(&mut self) {
        let Planner { workload, pod, now, .. } = *self.planner;
        let Some(bounds) = hpa_bounds::<A>(workload, pod, self.container, now) else { return };
        let Some((wanted, has)) = self.next.request.zip(self.current.request) else { return };
        let on_record = self.steady().request == Some(wanted) && bounds.to_stay.contains(&wanted);
        let bounded =
            wanted.max(has.min(*bounds.to_move.start())).min(has.max(*bounds.to_move.end()));
        if bounded != wanted && !on_record {
            // The bound drifts with the load, and is not worth following closely.
            let worthwhile = bounded.max(has) >= bounded.min(has).scale(WORTHWHILE);
            let request = if worthwhile { bounded.round_up_to(A::UNIT) } else { has };
            let allowed = Allotment { request: Some(request), ..self.next };
            self.restrain(allowed, || Hold::Autoscaler(A::RESOURCE));
        }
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
        let tuning = A::tuning(self.tuning);
        let ceiling = ceiling(original, tuning);
        // The baseline may have been derived from another pod, which its user has enlarged.
        let most = tuning.max_allowed.or(ceiling.limit).unwrap_or_default();
        let mut allowed = bound(most);
        // Without `maxAllowed`, a request follows usage as far as its limit.
        allowed.request.take_if(|_| tuning.max_allowed.is_none());
        self.restrain(self.next.at_most(allowed), || A::capped_at(most));

        // An earlier release may have stored a limit that is too small to start under.
        let least = Allotment { request: None, limit: Some(least_limit_to_start()) };
        self.next = self.next.at_least(least.at_most(original));

        let baseline = self.next;
        let Planner { workload, constraints, .. } = *self.planner;
        let can_end = self.planner.objection_to_any_resize(self.container).is_none();
        let is_boosted = self.container.boosted
            && A::RESOURCE == Resource::Cpu
            && can_end
            && !constraints.looks_ahead();
        let boost = boost::setting(workload, self.container).filter(|_| is_boosted);
        let mut boosted =
            boost.map_or(baseline, |boost| boost::boosted(boost, baseline).at_most(ceiling));
        // An HPA that scales up counts a pod that is not Ready as idle, at its full request.
        boosted.request.take_if(|_| {
            is_boosted && workload.facts.is_scaled_on::<A>(&self.container.facts.name)
        });
        self.next = baseline.at_least(boosted).at_least(A::of(&record.raise));
        let unraised = self.current.at_least(baseline);
        if let Some(hold) = &self.planner.constraints.growth {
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
        let Planner { workload, settings, constraints, now, .. } = *self.planner;
        let id = self.container.facts.id.as_ref();
        // A sandbox hides its containers from the agent, and must not keep a boost for that.
        let ends_a_boost = A::RESOURCE == Resource::Cpu
            && !self.next.is_below(self.steady())
            && boost::setting(workload, self.container).is_some();
        let sees_container =
            |kernel: &&KernelView| id.is_some_and(|id| ends_a_boost || kernel.limits(id).is_some());
        let Some(kernel) = self.planner.kernel().filter(sees_container) else {
            return (!constraints.looks_ahead()).then_some(Hold::AgentSilent);
        };
        // A forecast assumes that the guard ends harm, unless it has already tried for a while.
        let lasts = |since| settings.mode.sizes_pods() && now.since(since) >= settings.observation;
        let is_now = !constraints.looks_ahead();
        let episodes = kernel.episodes_of(id).filter(|episode| is_now || lasts(episode.arrived));
        let is_curable = |&evidence: &_| !workload.is_futile(self.container, node, evidence, now);
        let harms = episodes.map(|episode| episode.report.evidence).filter(is_curable);
        let killed = self.planner.was_killed_lately(self.container).then_some(Harm::OomKill);
        let mut harms = harms.map(|evidence| evidence.harm()).chain(killed);
        harms.any(|harm| harm.resource() == A::RESOURCE).then_some(Hold::Harmed(A::RESOURCE))
    }

    /// Returns why the memory limit may not be lowered. The kubelet's own check is racy, and a
    /// limit that it refuses may take effect at any later time.
    fn objection_to_a_lower_memory_limit(&self, node: &Node) -> Option<Hold> {
        if !self.planner.can_lower_memory_limit(self.container) {
            return Some(Hold::MemoryLimitFixed);
        }
        let is_below =
            |least: Bytes| self.next.limit.is_some_and(|limit| Bytes(limit.get()) < least);
        let Planner { workload, settings, constraints, now, .. } = *self.planner;
        if workload.least_limit_for(self.container, node, now).is_some_and(is_below) {
            return Some(Hold::HeapFixed);
        }
        let fresh = settings.summary_interval() * 2;
        let measured = self.container.memory_in_use.filter(|&(_, at)| now.since(at) <= fresh);
        let Some((in_use, _)) = measured else {
            return (!constraints.looks_ahead()).then_some(Hold::AgentSilent);
        };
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
        // With swap or a static manager, a kubelet that refuses a smaller request refuses all.
        let is_fixed = matches!(refusal.hold, Hold::Infeasible(_))
            && refused.request.is_some_and(|request| Some(request) < self.current.request);
        if request_would_not_fit || is_fixed {
            let limit = match self.next.limit {
                _ if limit_was_refused => self.current.limit,
                wanted if is_fixed => wanted.max(self.current.limit),
                wanted => wanted,
            };
            self.restrain(Allotment { limit, ..self.current }, || refusal.hold.clone());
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

    /// Grants as much growth as fits, and the limit first because that relieves the harm. A partial
    /// raise must reach `least` times the current value.
    fn take_what_fits(
        &mut self,
        least: f64,
        hold: fn(Resource) -> Hold,
        fits: impl Fn(Allotment<A>) -> bool,
    ) {
        if !self.current.is_below(self.next) || fits(self.next) {
            return;
        }
        let Allotment { request, limit } = self.next.at_most(self.current);
        let granted = if self.container.guaranteed {
            let both = most(limit, self.next.limit, least, |both| fits(Allotment::new(both, both)));
            Allotment { request: both, limit: both }
        } else {
            let limit = most(limit, self.next.limit, least, |limit| {
                fits(Allotment { request, limit: Some(limit) })
            });
            let wanted =
                self.next.request.map(|wanted| limit.map_or(wanted, |limit| wanted.min(limit)));
            let request = most(request, wanted, least, |request| {
                fits(Allotment { request: Some(request), limit })
            });
            Allotment { request, limit }
        };
        self.restrain(granted, || hold(A::RESOURCE));
    }
}
