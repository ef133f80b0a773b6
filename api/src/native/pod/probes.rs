//! How long a container may stall before the kubelet kills it.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Probe};

pub(super) fn shortest_fatal_stall(
    spec: &Container,
    status: Option<&ContainerStatus>,
) -> Option<Duration> {
    let has_started = status.is_some_and(|status| status.started == Some(true));
    let startup = spec.startup_probe.iter().filter(|_| !has_started);
    startup.chain(&spec.liveness_probe).map(fatal_stall).min()
}

/// The shortest stall that can fail this probe. At worst the first attempt begins with the stall,
/// and attempts do not overlap.
fn fatal_stall(probe: &Probe) -> Duration {
    let or = |set: Option<i32>, default| {
        let set = set.and_then(|value| u64::try_from(value).ok());
        set.filter(|&value| value > 0).unwrap_or(default)
    };
    let (period, timeout) = (or(probe.period_seconds, 10), or(probe.timeout_seconds, 1));
    Duration::from_secs((or(probe.failure_threshold, 3) - 1) * period.max(timeout) + timeout)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::yaml;

    #[test]
    fn the_strictest_probe_that_can_still_kill_counts() {
        let hasty = "{periodSeconds: 2, failureThreshold: 2}";
        for (probes, started, seconds) in [
            (format!("readinessProbe: {hasty}"), true, None),
            ("livenessProbe: {}".into(), true, Some(21)),
            ("livenessProbe: {periodSeconds: 1, timeoutSeconds: 4}".into(), true, Some(12)),
            (format!("livenessProbe: {{}}, startupProbe: {hasty}"), false, Some(3)),
            (format!("livenessProbe: {{}}, startupProbe: {hasty}"), true, Some(21)),
        ] {
            let spec = yaml(&format!("{{name: app, {probes}}}"));
            let status = ContainerStatus { started: Some(started), ..ContainerStatus::default() };
            let stall = shortest_fatal_stall(&spec, Some(&status));
            assert_eq!(stall, seconds.map(Duration::from_secs), "{probes}");
        }
    }
}
