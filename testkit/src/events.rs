//! Made-up reports of an agent.

use std::time::Duration;

use headroom_model::{
    ContainerId, ContainerState, Enforced, Event, Evidence, Limits, Phase, PodUid, QuotaLevel,
    Ratio,
};

pub fn container(pod: &PodUid, id: ContainerId, own: Limits, of_pod: Limits) -> ContainerState {
    let limits = Enforced { container: own, pod: of_pod };
    ContainerState { pod: pod.clone(), container: id, limits, has_foreign_high: false }
}

/// Returns the start or end of throttling at the container's own limit, with shares in percent.
pub fn throttling(state: ContainerState, phase: Phase, periods: u8, stalled: u8) -> Event {
    let ContainerState { pod, container, limits, .. } = state;
    let [periods, stalled] = [periods, stalled].map(Ratio::percent);
    let (level, usage) = (QuotaLevel::Container, limits.tightest().unwrap_or_default());
    let evidence = Evidence::Throttled { level, periods, stalled, usage };
    Event { pod, container: Some(container), phase, evidence, limits, age: Duration::ZERO }
}
