//! What is kept of a resize that the API server or the kubelet refused.

use std::time::Duration;

use headroom_model::{Allotment, Amount, Size, Timestamp};

use super::Changes;
use crate::{
    outcome::{Cause, Hold, RejectionKind},
    state::{Pod, Refusal},
};

/// The first wait after a refusal. It doubles with every failure in a row.
const RETRY_REFUSED: Duration = Duration::from_mins(1);

/// Remembers sizes that were refused, so that they are not sent again in a loop.
pub(super) fn remember(pod: &mut Pod, asked: &Changes, hold: &Hold, now: Timestamp) {
    let changes = |is_changed: fn(Size, Size) -> bool| {
        asked.iter().any(|&(_, (from, to))| is_changed(from, to))
    };
    let is_of_both =
        changes(|from, to| from.cpu != to.cpu) && changes(|from, to| from.memory != to.memory);
    if matches!(hold, Hold::Infeasible(_))
        && is_of_both
        && !std::mem::replace(&mut pod.resize.one_resource_at_a_time, true)
    {
        return;
    }
    let lasting = match hold {
        Hold::Infeasible(_) => true,
        Hold::Rejected(rejection) => rejection.kind == RejectionKind::NodeCapacity,
        _ => false,
    };
    let until = (!lasting).then(|| now + pod.resize.back_off(RETRY_REFUSED));
    let spares_limits = matches!(hold, Hold::Deferred(_)) && changes(raises_a_request);
    for &(index, (from, to)) in asked {
        let refusal = &mut pod.containers[index].refusal;
        // Refusals add up. Otherwise CPU and memory, or request and limit, could take turns.
        let earlier = refusal.as_ref().map(|earlier| earlier.size).unwrap_or_default();
        let size = Size {
            cpu: refused(from.cpu, to.cpu, earlier.cpu),
            memory: refused(from.memory, to.memory, earlier.memory),
        };
        *refusal = Some(Box::new(Refusal { size, hold: hold.clone(), spares_limits, until }));
    }
}

/// Drops a planned change that did not take effect. Only the rollout may try it again.
pub(super) fn abandon_plan(pod: &mut Pod, sizes: &[Size]) {
    let mut abandoned = false;
    for (container, &size) in pod.containers.iter_mut().zip(sizes) {
        if container.cause((size, container.record.baseline)) == Cause::Planned {
            container.record.baseline = container.baseline_for(container.record.last_good, size);
            abandoned = true;
        }
    }
    let mut records = pod.containers.iter().map(|container| &container.record);
    if abandoned && records.all(|record| record.baseline == record.last_good) {
        pod.drop_change();
    }
}

/// Returns the values that a write asked for, and the `earlier` refusal where it asked for nothing.
fn refused<A: Amount>(from: Allotment<A>, to: Allotment<A>, earlier: Allotment<A>) -> Allotment<A> {
    let request = if to.request == from.request { earlier.request } else { to.request };
    if to == from { earlier } else { Allotment { request, ..to } }
}

fn raises_a_request(from: Size, to: Size) -> bool {
    to.cpu.request > from.cpu.request || to.memory.request > from.memory.request
}
