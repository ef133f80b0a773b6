//! Why a pod is, or is not, being changed now: in the engine's words, or else in the controller's.

use headroom_api::{WorkloadSizingStatus, status::Conditions};
use headroom_sizing::outcome::{Hold, PodReason};

use crate::view::Reason;

/// Words the reason that the engine `found`.
///
/// The controller also knows the nodes, the agents and the other workloads, so what it has
/// published comes first. `reported` are the reasons of the pod's `ResizeHeld` Events.
pub(super) fn pod_reason(
    found: &PodReason,
    status: &WorkloadSizingStatus,
    reported: &[String],
) -> Reason {
    // An Event alone may be old. A missing brake is among the holds, but stops no resize.
    let mut holds = status.held.iter().filter(|held| held.reason != Hold::NoBrake.reason());
    let held =
        holds.find(|held| held.count >= status.pods.running || reported.contains(&held.reason));
    let held = held.map(|held| Reason::new(&held.reason, &held.message));
    let unmet = |name| {
        let condition = status.conditions.with_status(name, false);
        let condition = condition.filter(|condition| condition.reason != "Idle")?;
        Some(Reason::new(&condition.reason, &condition.message))
    };
    let published = match found {
        PodReason::NotRunning
        | PodReason::Resizing
        | PodReason::Held(Hold::Exempt(_) | Hold::UnreadableRecord(_)) => None,
        PodReason::Held(_)
        | PodReason::OnTrial(_)
        | PodReason::Raised
        | PodReason::RecommendOnly
        | PodReason::NextRun => held,
        PodReason::Observing
        | PodReason::Restored
        | PodReason::NoRecommendation
        | PodReason::UpToDate => held.or_else(|| unmet(Conditions::READY)),
        PodReason::AwaitingPromotion
        | PodReason::AwaitingTurn
        | PodReason::AwaitingCanary
        | PodReason::Due => held.or_else(|| unmet(Conditions::RESIZING)),
    };
    published.unwrap_or_else(|| Reason::new(found.word(), found.to_string()))
}
