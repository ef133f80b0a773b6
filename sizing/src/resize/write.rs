//! Asks for a write, and takes in the API server's answer.

use std::time::Duration;

use headroom_model::{Size, Timestamp};

use super::{
    changes,
    decide::{Decision, Next},
    refusal,
};
use crate::{
    outcome::{Cause, Effect, Hold, Outcome, PodWrite, WriteOutcome},
    record::HistoryEntry,
    state::{PendingResize, PermitTurn, Pod, Purpose, Workload, Write},
};

/// The first waits before a write is retried. Each doubles with every failure in a row.
const RETRY_UNAVAILABLE: Duration = Duration::from_millis(250);
const RETRY_REJECTED: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterWrite {
    /// Nothing more happens until the next input.
    Wait,
    /// A resize was abandoned without a write, so no answer will prompt what waited behind it.
    DecideAgain,
}

/// Carries the decision out, and reports what it holds back.
pub(crate) fn write(
    pod: &mut Pod,
    Decision { plan, holds, next }: Decision,
    now: Timestamp,
    effects: &mut Vec<Effect>,
) -> AfterWrite {
    for (index, holds) in plan.holds.into_iter().enumerate() {
        for hold in holds {
            let container = &pod.containers[index];
            let wanted = container.steady();
            let cause = container.cause((container.facts.spec, wanted));
            let outcome = Outcome::Held(hold.clone());
            effects.extend(pod.notice_once(index, (wanted, cause), outcome, now));
            pod.holds.push(hold);
        }
    }
    pod.holds.extend(holds);
    match next {
        Next::Withdraw(sizes, hold) => return withdraw(pod, sizes, hold, now, effects),
        Next::Write(sizes) => {
            effects.push(send(pod, sizes, Purpose::Resize { goal: plan.sizes }, now))
        }
        Next::UpToDate if pod.holds.is_empty() => {
            pod.containers.iter_mut().for_each(|container| container.triggers = <_>::default());
        }
        Next::UpToDate | Next::Wait => {}
    }
    AfterWrite::Wait
}

fn withdraw(
    pod: &mut Pod,
    sizes: Vec<Size>,
    hold: Hold,
    now: Timestamp,
    effects: &mut Vec<Effect>,
) -> AfterWrite {
    let Some(pending) = &pod.resize.pending else { return AfterWrite::Wait };
    let asked = changes(&pending.from, &pod.specs());
    refusal::remember(pod, &asked, &hold, now);
    if sizes != pod.specs() {
        refusal::abandon_plan(pod, &sizes);
        effects.push(send(pod, sizes, Purpose::Withdraw(hold.clone()), now));
        pod.holds.push(hold);
        return AfterWrite::Wait;
    }
    pod.resize.pending = None;
    for (index, sizes) in asked {
        let cause = pod.containers[index].cause(sizes);
        effects.extend(pod.notice(index, sizes, cause, Outcome::Held(hold.clone())));
    }
    AfterWrite::DecideAgain
}

fn send(pod: &mut Pod, to: Vec<Size>, purpose: Purpose, now: Timestamp) -> Effect {
    let (from, version) = (pod.specs(), pod.facts.version);
    let urgent = changes(&from, &to).iter().any(|&(index, (from, to))| {
        from.is_below(to) && pod.containers[index].cause((from, to)) != Cause::Planned
    });
    let resize = pod.resizes(&to);
    let record = (resize.is_empty() || !pod.is_recorded_for(&to)).then(|| pod.record(&to));
    if pod.resize.permit == PermitTurn::Due {
        pod.resize.permit = PermitTurn::NotQueued;
    }
    pod.resize.write = Some(Box::new(Write { from, to, purpose, version, sent: now }));
    Effect::Write(Box::new(PodWrite { pod: pod.facts.id.clone(), version, record, resize, urgent }))
}

/// Takes in how a write ended. Nothing is reported as done before the API server has accepted it.
pub(crate) fn conclude(
    pod: &mut Pod,
    workload: &mut Workload,
    (write, outcome): (Write, &WriteOutcome),
    now: Timestamp,
    effects: &mut Vec<Effect>,
) {
    let asked = changes(&write.from, &write.to);
    if let WriteOutcome::Done(facts) = outcome {
        pod.resize.accepted = (facts.version > pod.facts.version).then(|| write.to[..].into());
        (pod.resize.in_doubt, pod.is_written) = (None, true);
    }
    match (outcome, &write.purpose) {
        (WriteOutcome::Done(_), Purpose::Resize { .. }) => {
            announce(pod, workload, &write, now, effects);
            if !asked.is_empty() {
                pod.resize.await_node(write.from, now).since = now;
            }
        }
        (WriteOutcome::Done(_), Purpose::Withdraw(hold)) => {
            pod.resize.pending = None;
            if matches!(hold, Hold::Stuck(_)) {
                pod.resize.withdrawn = Some(PendingResize::new(write.from, now).into());
            }
            for (index, (withdrawn, kept)) in asked {
                let (container, sizes) = (&mut pod.containers[index], (kept, withdrawn));
                let cause = container.cause(sizes);
                container.should_report(Some(hold), cause, now);
                effects.extend(pod.notice(index, sizes, cause, Outcome::Withdrawn(hold.clone())));
            }
        }
        (WriteOutcome::Rejected(rejection), _) => {
            let hold = Hold::Rejected(rejection.clone());
            refusal::remember(pod, &asked, &hold, now);
            refusal::abandon_plan(pod, &write.from);
            if asked.is_empty() {
                pod.resize.permit = PermitTurn::Refused;
            }
            // The record itself may have been refused, and then there is no size to avoid.
            pod.resize.retry_at = now + pod.resize.back_off(RETRY_REJECTED);
            for (index, sizes) in asked {
                let wanted = (sizes.1, pod.containers[index].cause(sizes));
                effects.extend(pod.notice_once(index, wanted, Outcome::Held(hold.clone()), now));
            }
        }
        // It only permits raises, so it waits for another turn and holds up none of them.
        (WriteOutcome::Unavailable(_), _)
            if asked.is_empty() && pod.is_recorded() && pod.resize.in_doubt.is_none() => {}
        (WriteOutcome::Unavailable(_), _) => {
            pod.resize.retry_at = now + pod.resize.back_off(RETRY_UNAVAILABLE);
            pod.resize.in_doubt = Some(Box::new(write));
        }
        // The pod has not changed, so to try again at once would be to send the very same write.
        (WriteOutcome::Conflict(facts), _) if facts.version <= write.version => {
            pod.resize.retry_at = now + pod.resize.back_off(RETRY_UNAVAILABLE);
        }
        // A pod that has changed is planned anew at once.
        (WriteOutcome::Conflict(_) | WriteOutcome::Gone, _) => {}
    }
}

/// Reports a resize that the API server has taken, and adds it to the workload's history.
pub(crate) fn announce(
    pod: &Pod,
    workload: &mut Workload,
    write: &Write,
    now: Timestamp,
    effects: &mut Vec<Effect>,
) {
    let Purpose::Resize { goal } = &write.purpose else { return };
    for (index, sizes) in changes(&write.from, &write.to) {
        let container = &pod.containers[index];
        if let Some(trigger) = container.trigger(sizes)
            && let Some(action) = trigger.cause.action()
        {
            let (container, from, to) = (container.facts.name.clone(), trigger.from, goal[index]);
            workload.log(HistoryEntry { at: now, container, action, from, to });
        }
        effects.extend(pod.notice(index, sizes, container.cause(sizes), Outcome::Requested));
    }
}
