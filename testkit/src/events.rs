//! Made-up reports of an agent.

use std::time::Duration;

use headroom_model::{
    Amount, Bytes, ContainerId, ContainerState, Enforced, Event, Evidence, Limits, Millicores,
    OomScope, Phase, PodUid, QuotaLevel, Ratio, Sample, Samples,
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
    let (container, age, samples) = (Some(container), Duration::ZERO, Samples::default());
    Event { pod, container, phase, evidence, limits, age, samples }
}

/// Returns a kill at the container's own limit, with the minute before it.
pub fn kill(ContainerState { pod, container, limits, .. }: ContainerState) -> Event {
    let evidence = Evidence::OomKill { scope: OomScope::Container, processes: 1 };
    let samples = leak(limits.tightest().unwrap_or_default());
    let (container, phase, age) = (Some(container), Phase::Began, Duration::ZERO);
    Event { pod, container, phase, evidence, limits, age, samples }
}

/// Returns a minute in which memory grows ever faster, and pushes the cache out as it nears `limit`.
pub fn leak(limit: Bytes) -> Samples {
    let second = |number: u8| {
        let growth = (f64::from(number) / 59.0).powi(3);
        let unreclaimable = limit.scale(0.42 + 0.57 * growth);
        Sample {
            cpu: Some(Millicores(fastrand::u64(110..150)).scale(1.0 + growth)),
            throttled: Some(Ratio::ZERO),
            waiting: Some(Ratio::from_basis_points(fastrand::u32(..150))),
            unreclaimable: Some(unreclaimable),
            current: Some(limit.min(unreclaimable + limit.scale(0.2))),
            stalled: Some(Ratio::percent(number.saturating_sub(53) * 6)),
        }
    };
    (0..60).map(second).collect()
}

/// Returns a minute in which demand rises past `limit`.
pub fn surge(limit: Millicores, memory: Bytes) -> Samples {
    let second = |number: u8| {
        let demand = 0.4 + fastrand::f64() / 5.0 + f64::from(number.saturating_sub(48)) / 7.0;
        Sample {
            cpu: Some(limit.scale(demand.min(1.0))),
            throttled: Some(Ratio::percent((100.0 - 100.0 / demand) as u8)),
            waiting: Some(Ratio::from_basis_points(fastrand::u32(..150))),
            unreclaimable: Some(memory),
            current: Some(memory.scale(1.2)),
            stalled: Some(Ratio::ZERO),
        }
    };
    (0..60).map(second).collect()
}
