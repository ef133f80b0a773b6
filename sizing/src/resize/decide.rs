//! Chooses the next write, given the plan and the resize that is under way.

use headroom_model::Size;

use crate::{
    facts::ResizeCondition,
    outcome::Hold,
    plan::{Plan, PodContext},
    state::{PendingResize, PermitTurn},
};

pub(crate) struct Decision {
    pub(super) plan: Plan,
    /// The holds on the pod as a whole.
    pub(super) holds: Vec<Hold>,
    pub(super) next: Next,
}

pub(super) enum Next {
    Wait,
    /// Give up on the pending resize, and go back to these sizes.
    Withdraw(Vec<Size>, Hold),
    Write(Vec<Size>),
    /// The pod has what the plan gives it, and its record says so.
    UpToDate,
}

impl Decision {
    pub(crate) fn lacks_room_on_the_node(&self) -> bool {
        self.plan.holds.iter().flatten().any(|hold| matches!(hold, Hold::NodeFull(_)))
    }
}

pub(crate) fn decide(context: &PodContext<'_>) -> Decision {
    let pod = context.pod;
    let plan = context.planner().plan(&pod.baselines());
    let mut holds = Vec::from_iter(pod.kubelet_hold());
    if context.now < pod.resize.retry_at {
        return Decision { plan, holds, next: Next::Wait };
    }
    let (specs, sizes) = (pod.specs(), context.planner().first_step(&plan.sizes));
    let grows = specs.iter().zip(&sizes).any(|(spec, size)| spec.is_below(*size));
    let next = match &pod.resize.pending {
        Some(pending) => during(pending, context, sizes, &mut holds),
        // The kubelet is applying an abandoned resize, and only the spec reserves its room.
        None if pod.facts.resize == Some(ResizeCondition::InProgress) && !grows => {
            write_if_needed(context, specs)
        }
        None => write_if_needed(context, sizes),
    };
    Decision { plan, holds, next }
}

/// Decides what to do about `sizes` while the node has yet to show an earlier resize.
fn during(
    pending: &PendingResize,
    context: &PodContext<'_>,
    sizes: Vec<Size>,
    holds: &mut Vec<Hold>,
) -> Next {
    let (pod, planner, specs) = (context.pod, context.planner(), context.pod.specs());
    let (deadline, hold) = pending.deadline(pod);
    let relieves = specs.iter().zip(&sizes).any(|(spec, size)| {
        let is_nudge = pod.resize.nudges > 0 && pod.kubelet_is_done() && spec.is_below(*size);
        is_nudge || size.cpu.limit > spec.cpu.limit || size.memory.limit > spec.memory.limit
    });
    let blocked = matches!(hold, Hold::Deferred(_) | Hold::Infeasible(_));
    if context.now >= deadline || (relieves && blocked) {
        // The kubelet may have applied a stuck resize, and would restart the pod again to undo it.
        let disrupts = !blocked && pod.facts.ready && pending.restarts(pod);
        let Some(restart) = context.constraints().restart.clone().filter(|_| disrupts) else {
            let sizes = planner.legal_withdrawal(pending.withdrawal(pod, context.kernel()));
            return Next::Withdraw(sizes, hold);
        };
        holds.push(restart);
    }
    if relieves {
        // The plan may have counted on the room that the spared raises would give up.
        let sizes = pending.sparing_raises(pod, &sizes);
        return if planner.is_legal(&sizes) { write_if_needed(context, sizes) } else { Next::Wait };
    }
    // Apart from a raised limit, only undoing the pending change may overtake it.
    let mut each = pending.from.iter().zip(&specs).zip(&sizes);
    let undoes = each.any(|((from, spec), size)| spec.is_below(from.at_most(*size)));
    // A revert also need not wait for the cgroups once the kubelet has finished.
    let reverts = pod.has_dropped_its_change() && pod.kubelet_is_done();
    if undoes || reverts { write_if_needed(context, sizes) } else { Next::Wait }
}

/// Whether the pod should get a record ahead of need, once it is its turn.
pub(crate) fn wants_a_permit(context: &PodContext<'_>) -> bool {
    let pod = context.pod;
    pod.lacks_a_permit()
        && pod.resize.is_idle()
        && pod.is_live()
        && pod.off_limits(context.workload).is_none()
        && context.constraints().growth.is_none()
}

fn write_if_needed(context: &PodContext<'_>, sizes: Vec<Size>) -> Next {
    let pod = context.pod;
    // Only a successful write proves that an unanswered one will never happen.
    let is_in_doubt = pod.resize.in_doubt.is_some();
    // A record costs the kubelet a round, so that of a raise waits until the node shows the raise.
    let is_recorded =
        pod.is_recorded() || (pod.resize.pending.is_some() && pod.is_recorded_for(&sizes));
    let is_its_turn = pod.resize.permit == PermitTurn::Due && wants_a_permit(context);
    if sizes != pod.specs() || !is_recorded || is_in_doubt || is_its_turn {
        Next::Write(sizes)
    } else {
        Next::UpToDate
    }
}
