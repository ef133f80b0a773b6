//! What ends each hold. A status keeps only a hold's reason, so the reason is the key.

use super::Hold;

/// Reasons, with what releases them.
const RELEASES: [(&[&str], &str); 41] = [
    (&["PolicyPaused"], "Unset the policy's paused, or run `kubectl headroom resume` for it."),
    (&["NamespaceFrozen", "ClusterPaused"], "Run `kubectl headroom resume` for the same scope."),
    (&["Cooldown"], "Wait, or shorten updateStrategy.cooldown."),
    (&["OutsideSchedule"], "Wait for the next window, or widen updateStrategy.schedule."),
    (&["MidRollout"], "It ends when every pod has the new template."),
    (&["VpaConflict"], "Turn the VerticalPodAutoscaler off, or delete it."),
    (&["AwaitingVpa"], "It ends when the VerticalPodAutoscaler has a recommendation."),
    (&["GuardrailPending"], "It ends when each guardrail's query has passed."),
    (&["GuardrailNoData"], "Repair the guardrail's query or its Prometheus."),
    (&["RevertStorm", "RevertFloor", "Budget", "CatchingUp"], "It ends by itself."),
    (&["Skipped"], "Remove the annotation headroom.dev/skip."),
    (&["Unresizable"], "Kubernetes cannot resize this pod. Change its template."),
    (&["UnreadableRecord", "UserEdit"], "Delete the pod, and its successor is sized."),
    (&["NotReady", "Restarting"], "It ends when the pod is Ready."),
    (&["CrashLoop"], "Find out why the container exits, with `kubectl logs --previous`."),
    (&["Harmed", "MemoryInUse"], "It ends when the container uses less."),
    (&["AgentSilent", "NodeUnknown", "SuccessorUnsized"], "Run `kubectl headroom doctor`."),
    (&["BurstsUnknown"], "It ends when an agent has measured the container."),
    (&["NoPsi"], "Boot the node with psi=1."),
    (&["NoBrake"], "Remove the cause that is named, or turn guard.brake off."),
    (&["NoCacheProbe"], "Remove the cause that is named, or turn memory.probeCache off."),
    (
        &["QosClass", "RequestAtLimit"],
        "Set controlledValues: RequestsAndLimits, or change the template.",
    ),
    (&["WouldRestart"], "Set updateStrategy.allowContainerRestart."),
    (&["DisruptionBudget", "EvictionRefused"], "It ends when a disruption is allowed."),
    (&["DecreaseNotAllowed"], "Set allowDecrease for that resource."),
    (
        &["InitContainer", "PodLevelResources"],
        "Change the template, or let a new pod take the size.",
    ),
    (&["Irreversible"], "Set updateStrategy.allowIrreversibleDecrease."),
    (&["InitialSizingOff"], "Set updateStrategy.initialSizing."),
    (&["NoRequest", "NoLimit"], "Give the container one in its template."),
    (&["Capped"], "Set a higher maxAllowed for that resource."),
    (&["MemoryLimitFixed"], "Upgrade Kubernetes, or let a new pod take the size."),
    (&["HeapFixed"], "Give the runtime a smaller heap, and restart it."),
    (&["FutileRaise"], "Nothing needs to be done, since more memory did not help."),
    (
        &["Autoscaler"],
        "Let Headroom tune the HPA, with hpaTuning and the annotation headroom.dev/auto-tune.",
    ),
    (&["LimitRange", "ResourceQuota"], "Loosen that rule of the namespace."),
    (&["ClusterCeiling"], "Raise ceilings in the ClusterSizingDefaults."),
    (
        &["NodeFull", "NodePressure", "NodeOom", "Deferred", "Infeasible"],
        "Make room on the node, or move the pod to another.",
    ),
    (&["Stuck"], "Look at the kubelet's log, or delete the pod."),
    (&["Rejected"], "Remove the cause that the API server names."),
    (&["LastReplica"], "Run a second replica, or move the pod yourself."),
    (&["DoNotDisrupt"], "Remove that annotation, or move the pod yourself."),
];

impl Hold {
    /// Says what would release the hold with this [`reason`](Self::reason).
    pub fn release(reason: &str) -> Option<&'static str> {
        RELEASES.iter().find(|(reasons, _)| reasons.contains(&reason)).map(|&(_, release)| release)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::VariantNames;

    use super::*;

    #[test]
    fn every_reason_has_a_release_and_nothing_else_has() {
        let reasons: BTreeSet<_> = Hold::VARIANTS.iter().chain(&["Skipped"]).collect();
        assert_eq!(reasons, RELEASES.iter().flat_map(|(reasons, _)| *reasons).collect());
    }
}
