//! Which containers' page cache an agent may probe.

use headroom_model::ContainerId;

use super::PodContext;
use crate::{
    outcome::Hold,
    settings::Settings,
    state::{Container, Node, Pod},
};

/// Lists the containers that may be probed now. One that is starting has yet to show what it reads.
pub(crate) fn grants(context: &PodContext<'_>) -> Vec<ContainerId> {
    let &PodContext { pod, node, workload, now, .. } = context;
    let is_possible = node.can_probe && node.is_watched(now) && pod.facts.ready && pod.is_live();
    let may_probe = |container: &&Container| {
        is_possible
            && workload.settings.probes(&container.facts.name)
            && pod.off_limits(workload).is_none()
            && context.constraints().growth.is_none()
    };
    pod.lasting().filter(may_probe).filter_map(|container| container.facts.id.clone()).collect()
}

/// Returns why a probe that the policy asks for cannot run.
pub(crate) fn obstacle(settings: &Settings, pod: &Pod, node: &Node) -> Option<&'static Hold> {
    let is_asked = pod.lasting().any(|container| settings.probes(&container.facts.name));
    let hold = if node.can_brake { &Hold::NoMemoryReclaim } else { &Hold::NoCacheProbe };
    (is_asked && !node.can_probe).then_some(hold)
}
