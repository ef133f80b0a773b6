//! Keeps the samples that come with harm, and notes beside them what was decided.

use headroom_model::{Allotment, Amount, Enforced, Event, PodUid, Size};

use super::{DEBOUNCE, Reconciler};
use crate::{
    outcome::{Cause, Effect, Notice, Outcome},
    record::{Decision, DecisionPhase, Recording},
    state::{ManagedPod, Received},
};

impl Reconciler<'_> {
    pub(super) fn record(&mut self, uid: &PodUid, index: usize, event: &Received<Event>) {
        let Event { evidence, limits, samples, .. } = &event.report;
        let managed = self.cluster.managed_pod(uid).filter(|_| !samples.is_empty());
        let Some(ManagedPod { pod, workload, .. }) = managed else { return };
        let container = &pod.containers[index].facts;
        if workload.settings.container(&container.name).excluded {
            return;
        }
        let size = container.actual.unwrap_or(container.spec);
        workload.recordings.add(Recording {
            at: event.happened(),
            pod: pod.facts.id.name.clone(),
            container: container.name.clone(),
            harm: evidence.harm(),
            evidence: evidence.to_string().into(),
            size: Size {
                cpu: as_enforced(size.cpu, limits),
                memory: as_enforced(size.memory, limits),
            },
            samples: samples.clone(),
            decision: None,
        });
        self.review_owner(uid, DEBOUNCE);
    }

    /// Notes this step's new notices. Returns false if there were none.
    pub(super) fn note_decisions(&mut self) -> bool {
        let from = std::mem::replace(&mut self.noted_effects, self.effects.len());
        let notices = self.effects[from..].iter().filter_map(|effect| match effect {
            Effect::Notify(notice) if !matches!(notice.cause, Cause::Planned) => {
                Some(notice.clone())
            }
            _ => None,
        });
        let notices: Vec<_> = notices.collect();
        for notice in &notices {
            self.note_decision(notice);
        }
        !notices.is_empty()
    }

    /// Notes a refusal, which may make no Event because it repeats one.
    pub(super) fn note_refusal(
        &mut self,
        (uid, index): (&PodUid, usize),
        (wanted, cause): (Size, Cause),
        outcome: Outcome,
    ) -> Option<()> {
        let pod = self.cluster.pods.get(uid)?;
        let sizes = (pod.containers[index].facts.spec, wanted);
        let Effect::Notify(notice) = pod.notice(index, sizes, cause, outcome)? else { return None };
        self.note_decision(&notice);
        Some(())
    }

    /// Notes what the planner holds back of the raises that are wanted for a pod.
    pub(super) fn note_holds(&mut self, uid: &PodUid) -> Option<()> {
        let context = self.context(uid).filter(|it| !it.workload.recordings.is_empty())?;
        let held = context.pod.containers.iter().enumerate().filter_map(|(index, container)| {
            let wanted = container.steady();
            let cause = container.cause((container.facts.spec, wanted));
            let resource = cause.evidence()?.harm().resource();
            let hold = context.pod.holds.iter().find(|hold| hold.bears_on(resource))?;
            Some((index, (wanted, cause), Outcome::Held(hold.clone())))
        });
        for (index, wanted, outcome) in held.collect::<Vec<_>>() {
            self.note_refusal((uid, index), wanted, outcome);
        }
        Some(())
    }

    fn note_decision(&mut self, notice: &Notice) {
        let Some(workload) = self.cluster.workloads.get_mut(&notice.workload) else { return };
        let (now, before) = (self.now, workload.recordings.clone());
        let made = |phase| Some(Decision::new(notice.reason(), &notice.decision(), phase, now));
        workload.recordings.decide((&notice.pod.name, &notice.container), now, |recording| {
            let resource = recording.harm.resource();
            let answers_it = match notice.cause.evidence() {
                Some(evidence) => evidence.harm().resource() == resource,
                None => notice.cause.is_revert(),
            };
            match (&notice.outcome, recording.phase()) {
                (Outcome::Confirmed { .. }, Some(DecisionPhase::Requested)) => Some(Decision {
                    phase: DecisionPhase::Confirmed(now),
                    ..recording.decision.clone()?
                }),
                _ if !answers_it => None,
                (Outcome::Requested, None | Some(DecisionPhase::Declined)) => {
                    made(DecisionPhase::Requested)
                }
                (Outcome::Withdrawn(_), Some(DecisionPhase::Requested))
                | (Outcome::Evicted, Some(DecisionPhase::Declined))
                | (Outcome::Held(_) | Outcome::Reported | Outcome::Evicted, None) => {
                    made(DecisionPhase::Declined)
                }
                _ => None,
            }
        });
        if workload.recordings != before {
            self.review_spaced(notice.workload.clone(), DEBOUNCE);
        }
    }
}

/// Takes the kernel's limit, since a late report may come after the size has changed.
fn as_enforced<A: Amount>(size: Allotment<A>, limits: &Enforced) -> Allotment<A> {
    let enforced = A::enforced(&limits.container).and(limits.tightest::<A>());
    let is_another = |enforced: &A| {
        size.limit.is_none_or(|limit| limit.get().abs_diff(enforced.get()) >= A::LIMIT_STEP.get())
    };
    let limit = enforced.filter(is_another).or(size.limit);
    Allotment { request: size.request.min(limit.or(size.request)), limit }
}
