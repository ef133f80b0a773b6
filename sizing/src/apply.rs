//! Carries a plan out: write it, wait for the node to show it, and take back what the node refuses.

use std::time::Duration;

use headroom_model::{Allotment, Amount, Size, Timestamp};

use crate::{
    Effect, Hold, PodWrite, RejectionKind, WriteOutcome,
    cluster::Scene,
    facts::ResizeCondition,
    notice::{Cause, Outcome},
    plan::Plan,
    pod::{Container, Landing, Motives, Probation, Purpose, Refusal, Write},
    record::HistoryEntry,
};

/// The first waits. Each doubles with every failure in a row.
const RETRY_UNAVAILABLE: Duration = Duration::from_millis(250);
const RETRY_REFUSED: Duration = Duration::from_mins(1);
/// How often a hold that other pods can end is looked at again.
const RETRY_SHARED: Duration = Duration::from_secs(10);

impl Scene<'_> {
    /// Does the next thing that brings the pod nearer to the size wanted for it.
    pub(crate) fn advance(&mut self) {
        self.pod.flight.withdrawn.take_if(|it| it.reported_by() <= self.now);
        if self.pod.flight.write.is_some() {
            return;
        }
        self.pod.holds.clear();
        let is_owed =
            |it: &Container| it.facts.spec.is_below(it.record.baseline.at_most(it.record.original));
        let awaits_a_revert =
            self.pod.unstarted_deadline().is_some() && self.pod.containers.iter().any(is_owed);
        let is_changed = self.workload.settings.mode.changes_pods();
        if !self.pod.is_live() || !is_changed {
            self.pod.flight.landing = None;
            if !(awaits_a_revert && is_changed) {
                return;
            }
        }
        if let Some(hold) = self.pod.off_limits() {
            self.pod.flight.landing = None;
            return self.pod.holds.push(hold);
        }
        self.confirm_landing();
        self.nudge();
        self.follow_autoscalers();
        for container in &mut self.pod.containers {
            container
                .refusal
                .take_if(|refusal| refusal.until.is_some_and(|until| until <= self.now));
        }

        let plan = self.planner().plan(&self.pod.baselines());
        self.report_holds(&plan);
        self.pod.holds.extend(self.pod.blockage());
        if self.now < self.pod.flight.retry_at {
            return;
        }
        let specs = self.pod.specs();
        let mut step = self.planner().first_step(&plan.sizes);
        if let Some(landing) = &self.pod.flight.landing {
            let (deadline, hold) = landing.deadline(self.pod);
            let relieves = specs.iter().zip(&step).any(|(spec, size)| raises_a_limit(*spec, *size));
            let blocked = matches!(hold, Hold::Deferred(_) | Hold::Infeasible(_));
            // The kubelet may have applied a stuck one, and would restart the pod again to undo it.
            let disrupts = !blocked && self.pod.facts.ready && landing.restarts(self.pod);
            if self.now >= deadline || (relieves && blocked) {
                match self.permit.restart.clone().filter(|_| disrupts) {
                    Some(hold) => self.pod.holds.push(hold),
                    None => return self.withdraw(hold),
                }
            }
            // Only relief, or undoing the very change that is landing, does not wait its turn.
            let undoes = landing
                .from
                .iter()
                .zip(&specs)
                .zip(&step)
                .any(|((from, spec), size)| spec.is_below(from.at_most(*size)));
            // Nor does a revert wait for cgroups that the kubelet has done with.
            let reverts = self.pod.has_dropped_its_change() && self.pod.kubelet_is_done();
            if relieves {
                step = landing.sparing_raises(self.pod, &step);
                // The plan may have counted on the room that those raises would give up.
                if !self.planner().is_legal(&step) {
                    return;
                }
            } else if !undoes && !reverts {
                return;
            }
        } else if self.pod.facts.resize == Some(ResizeCondition::InProgress)
            && !specs.iter().zip(&step).any(|(spec, size)| spec.is_below(*size))
        {
            // The kubelet is at a resize that was given up on, and only the spec holds its room.
            step.clone_from(&specs);
        }
        // A write that succeeds is also what shows that an unanswered one never will.
        if step != specs || !self.pod.is_recorded() || self.pod.flight.in_doubt.is_some() {
            self.write(step, Purpose::Resize { goal: plan.sizes });
        } else if self.pod.holds.is_empty() {
            self.pod
                .containers
                .iter_mut()
                .for_each(|container| container.motives = Motives::default());
        }
    }

    /// The next time at which [`Self::advance`] would do something new with no further input.
    pub(crate) fn next_look(&self) -> Option<Timestamp> {
        let pod = &*self.pod;
        let landing = pod.flight.landing.as_ref().map(|landing| landing.deadline(pod).0);
        let unready = pod.probation.as_ref().and_then(Probation::deadline);
        let refusals =
            pod.containers.iter().filter_map(|container| container.refusal.as_ref()?.until);
        let boosted = pod.containers.iter().filter(|container| container.boosted);
        let boosts = boosted.filter_map(|container| self.workload.boost_deadline(container));
        let is_shared =
            |hold: &Hold| matches!(hold, Hold::Budget(_) | Hold::Quota(_) | Hold::Restarting);
        let shared = pod.holds.iter().any(is_shared).then(|| self.now + RETRY_SHARED);
        let times = [landing, unready, shared, pod.unstarted_deadline(), Some(pod.flight.retry_at)]
            .into_iter()
            .flatten()
            .chain(pod.flight.withdrawn.as_ref().map(Landing::reported_by))
            .chain(refusals)
            .chain(boosts)
            .chain(pod.containers.iter().filter_map(|it| it.witness?.deadline()))
            .chain(pod.containers.iter().filter_map(Container::startup_deadline));
        times.filter(|&at| at > self.now).min()
    }

    fn confirm_landing(&mut self) {
        let kernel = self.planner().kernel();
        let done = self
            .pod
            .flight
            .landing
            .as_ref()
            .is_some_and(|landing| landing.is_done(self.pod, kernel));
        let Some(landing) = done.then(|| self.pod.flight.land()).flatten() else { return };
        for (index, sizes) in changes(&landing.from, &self.pod.specs()) {
            let container = &self.pod.containers[index];
            let after = self
                .now
                .since(container.motive(sizes).map_or(landing.since, |motive| motive.since));
            self.notify(index, sizes, container.cause(sizes), Outcome::Confirmed { after });
        }
        if let Some(probation) = &mut self.pod.probation {
            probation.since = self.now;
        }
        // It landed before its withdrawal could, and to take it back is no planned work.
        if self.pod.has_dropped_its_change() {
            self.pod.containers.iter_mut().for_each(|it| it.motives.forget_the_plan());
        }
    }

    fn report_holds(&mut self, plan: &Plan) {
        for (index, holds) in plan.holds.iter().enumerate() {
            for hold in holds {
                let container = &self.pod.containers[index];
                let wanted = container.steady();
                self.remark(
                    index,
                    wanted,
                    container.cause((container.facts.spec, wanted)),
                    Outcome::Held(hold.clone()),
                );
                self.pod.holds.push(hold.clone());
            }
        }
        if self.pod.holds.iter().any(|hold| matches!(hold, Hold::NodeFull(_))) {
            self.node.waiting.insert(self.pod.facts.id.uid.clone());
        }
    }

    fn withdraw(&mut self, hold: Hold) {
        let Some(landing) = &self.pod.flight.landing else { return };
        let planner = self.planner();
        let retreat = planner.legal_retreat(landing.retreat(self.pod, planner.kernel()));
        let asked = changes(&landing.from, &self.pod.specs());
        self.refuse(&asked, &hold);

        if retreat == self.pod.specs() {
            self.pod.flight.landing = None;
            for (index, sizes) in asked {
                self.notify(
                    index,
                    sizes,
                    self.pod.containers[index].cause(sizes),
                    Outcome::Held(hold.clone()),
                );
            }
            // No write is made, so no answer would prompt what has been waiting its turn.
            self.advance();
        } else {
            self.abandon_plan(&retreat);
            self.write(retreat, Purpose::Withdraw(hold.clone()));
            self.pod.holds.push(hold);
        }
    }

    /// Remembers sizes that were refused, so that they are not sent again in a loop.
    fn refuse(&mut self, asked: &[(usize, (Size, Size))], hold: &Hold) {
        let changes = |is_changed: fn(Size, Size) -> bool| {
            asked.iter().any(|&(_, (from, to))| is_changed(from, to))
        };
        let is_of_both =
            changes(|from, to| from.cpu != to.cpu) && changes(|from, to| from.memory != to.memory);
        if matches!(hold, Hold::Infeasible(_))
            && is_of_both
            && !std::mem::replace(&mut self.pod.flight.one_resource_at_a_time, true)
        {
            return;
        }
        let lasting = match hold {
            Hold::Infeasible(_) => true,
            Hold::Rejected(rejection) => rejection.kind == RejectionKind::NodeCapacity,
            _ => false,
        };
        let until = (!lasting).then(|| self.now + self.pod.flight.back_off(RETRY_REFUSED));
        let spares_limits = matches!(hold, Hold::Deferred(_)) && changes(raises_a_request);
        for &(index, (from, to)) in asked {
            let refusal = &mut self.pod.containers[index].refusal;
            // Or the two resources, or a request and its limit, could take turns and never wait.
            let earlier = refusal.as_ref().map(|earlier| earlier.size).unwrap_or_default();
            let size = Size {
                cpu: refused(from.cpu, to.cpu, earlier.cpu),
                memory: refused(from.memory, to.memory, earlier.memory),
            };
            *refusal = Some(Box::new(Refusal { size, hold: hold.clone(), spares_limits, until }));
        }
    }

    /// A planned change that did not land is not tried again behind the rollout's back.
    fn abandon_plan(&mut self, sizes: &[Size]) {
        let mut abandoned = false;
        for (container, &size) in self.pod.containers.iter_mut().zip(sizes) {
            if container.cause((size, container.record.baseline)) == Cause::Planned {
                container.set_baseline(container.record.last_good, size);
                abandoned = true;
            }
        }
        if abandoned
            && self
                .pod
                .containers
                .iter()
                .all(|container| container.record.baseline == container.record.last_good)
        {
            self.pod.change = None;
            self.pod.probation = None;
        }
    }

    fn write(&mut self, to: Vec<Size>, purpose: Purpose) {
        let from = self.pod.specs();
        let urgent = changes(&from, &to).iter().any(|&(index, (from, to))| {
            from.is_below(to) && self.pod.containers[index].cause((from, to)) != Cause::Planned
        });
        self.effects.push(Effect::Write(Box::new(PodWrite {
            pod: self.pod.facts.id.clone(),
            version: self.pod.facts.version,
            record: self.pod.record(&to),
            resize: self.pod.resizes(&to),
            urgent,
        })));
        let (version, sent) = (self.pod.facts.version, self.now);
        self.pod.flight.write = Some(Box::new(Write { from, to, purpose, version, sent }));
    }

    /// Nothing is reported as done before the API server has accepted it.
    pub(crate) fn conclude(&mut self, write: Write, outcome: &WriteOutcome) {
        let asked = changes(&write.from, &write.to);
        if matches!(outcome, WriteOutcome::Done(_)) {
            self.pod.flight.in_doubt = None;
        }
        match (outcome, &write.purpose) {
            (WriteOutcome::Done(_), Purpose::Resize { .. }) => {
                self.announce(&write);
                if !asked.is_empty() {
                    self.pod.flight.await_landing(write.from, self.now).since = self.now;
                }
            }
            (WriteOutcome::Done(_), Purpose::Withdraw(hold)) => {
                self.pod.flight.landing = None;
                if matches!(hold, Hold::Stuck(_)) {
                    self.pod.flight.withdrawn = Some(Landing::new(write.from, self.now));
                }
                for (index, (withdrawn, kept)) in asked {
                    let container = &mut self.pod.containers[index];
                    let cause = container.cause((kept, withdrawn));
                    container.is_news(Some(hold), cause, self.now);
                    self.notify(index, (kept, withdrawn), cause, Outcome::Withdrawn(hold.clone()));
                }
            }
            (WriteOutcome::Rejected(rejection), _) => {
                let hold = Hold::Rejected(rejection.clone());
                self.refuse(&asked, &hold);
                self.abandon_plan(&write.from);
                // It may have been the record that was refused, and that has no size to avoid.
                self.pod.flight.retry_at =
                    self.now + self.pod.flight.back_off(Duration::from_secs(1));
                for (index, sizes) in asked {
                    self.remark(
                        index,
                        sizes.1,
                        self.pod.containers[index].cause(sizes),
                        Outcome::Held(hold.clone()),
                    );
                }
            }
            (WriteOutcome::Unavailable(_), _) => {
                self.pod.flight.retry_at = self.now + self.pod.flight.back_off(RETRY_UNAVAILABLE);
                self.pod.flight.in_doubt = Some(Box::new(write));
            }
            // The pod has not changed, so to try again at once would be to send the very same write.
            (WriteOutcome::Conflict(pod), _) if pod.version <= write.version => {
                self.pod.flight.retry_at = self.now + self.pod.flight.back_off(RETRY_UNAVAILABLE);
            }
            (WriteOutcome::Conflict(_) | WriteOutcome::Gone, _) => {}
        }
    }

    /// For a resize that the API server has taken.
    pub(crate) fn announce(&mut self, write: &Write) {
        let Purpose::Resize { goal } = &write.purpose else { return };
        for (index, sizes) in changes(&write.from, &write.to) {
            self.announce_container(index, sizes, goal[index]);
        }
    }

    fn announce_container(&mut self, index: usize, sizes: (Size, Size), goal: Size) {
        let container = &self.pod.containers[index];
        if let Some(motive) = container.motive(sizes)
            && let Some(action) = motive.cause.action()
        {
            let name = container.facts.name.clone();
            self.workload.log(HistoryEntry {
                at: self.now,
                container: name,
                action,
                from: motive.from,
                to: goal,
            });
        }
        self.notify(index, sizes, container.cause(sizes), Outcome::Requested);
    }
}

/// Each container whose size differs, with both sizes.
fn changes(from: &[Size], to: &[Size]) -> Vec<(usize, (Size, Size))> {
    from.iter()
        .copied()
        .zip(to.iter().copied())
        .enumerate()
        .filter(|(_, (from, to))| from != to)
        .collect()
}

/// What a write asked for, and the `earlier` refusal where it asked for nothing.
fn refused<A: Amount>(from: Allotment<A>, to: Allotment<A>, earlier: Allotment<A>) -> Allotment<A> {
    let request = if to.request == from.request { earlier.request } else { to.request };
    if to == from { earlier } else { Allotment { request, ..to } }
}

fn raises_a_limit(from: Size, to: Size) -> bool {
    to.cpu.limit > from.cpu.limit || to.memory.limit > from.memory.limit
}

fn raises_a_request(from: Size, to: Size) -> bool {
    to.cpu.request > from.cpu.request || to.memory.request > from.memory.request
}
