//! Why a pod is, or is not, being changed now.

use headroom_api::{native, spec::UpdateType, status::Conditions};
use headroom_model::{Resource, Size};
use headroom_sizing::{
    facts::ResizeCondition,
    outcome::{HeldFor, Hold},
    record::RolloutPhase,
};
use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;

use super::{Workload, sizes::SizedPod};
use crate::{
    output::{Cell, Tone},
    workload::UNMANAGED,
};

#[derive(Clone, Serialize)]
pub(crate) struct Verdict {
    /// A stable word.
    reason: String,
    pub(crate) message: String,
}

impl Verdict {
    fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    pub(crate) fn cell(&self) -> Cell {
        let tone = match self.reason.as_str() {
            "UpToDate" => Tone::Good,
            "Due" | "Resizing" | "OnTrial" | "RecommendOnly" => Tone::Plain,
            _ => Tone::Warning,
        };
        tone.on(&self.reason)
    }
}

impl From<Hold> for Verdict {
    fn from(hold: Hold) -> Self {
        Self::new(hold.reason(), hold.to_string())
    }
}

impl Workload<'_> {
    /// `events` are the messages of the pod's `ResizeHeld` Events.
    pub(super) fn judge(&self, pod: &Pod, sized: &SizedPod, events: &[String]) -> Verdict {
        let wants_change = sized.containers.iter().any(|it| it.next != it.spec);
        let verdict = (self.out_of_reach(pod, sized))
            .or_else(|| in_flight(pod))
            .or_else(|| self.held(events))
            .or_else(|| self.on_trial(sized));
        verdict.unwrap_or_else(|| {
            if wants_change { self.ahead(pod, sized) } else { self.at_rest(pod, sized) }
        })
    }

    fn out_of_reach(&self, pod: &Pod, sized: &SizedPod) -> Option<Verdict> {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        Some(if self.status.state == UNMANAGED {
            Verdict::new(UNMANAGED, "no policy covers its workload")
        } else if self.mode.is_none() {
            Verdict::new("Unknown", "its policy is not valid, or you may not read it")
        } else if let Some(exemption) = native::exemption(pod) {
            Hold::Exempt(exemption).into()
        } else if phase != Some("Running") {
            Verdict::new("NotRunning", "it is not running yet")
        } else {
            Hold::UnreadableRecord(sized.fault.clone()?).into()
        })
    }

    /// An Event alone may be old, so its reason must still be among those of the status.
    fn held(&self, events: &[String]) -> Option<Verdict> {
        // A missing brake is reported among them, but stops no resize.
        let mut holds = self.status.held.iter().filter(|it| it.reason != Hold::NoBrake.reason());
        let held = holds.find(|held| {
            let mark = HeldFor(&held.reason).to_string();
            held.count >= self.status.pods.running || events.iter().any(|it| it.contains(&mark))
        });
        held.map(|it| Verdict::new(&it.reason, &it.message))
    }

    fn on_trial(&self, sized: &SizedPod) -> Option<Verdict> {
        let id = self.record.trial.as_ref()?.change.id;
        let message = format!("it has change {id}, which harm would revert");
        (sized.change == Some(id)).then(|| Verdict::new("OnTrial", message))
    }

    fn at_rest(&self, pod: &Pod, sized: &SizedPod) -> Verdict {
        let any = |test: fn(&_) -> bool| sized.containers.iter().any(test);
        if any(|it| it.record.pinned || it.spec != it.record.before && it.spec != it.record.after) {
            Hold::UserEdit.into()
        } else if any(|it| it.record.baseline.is_below(it.record.raise)) {
            Verdict::new("Raised", "the guard raised it after harm, and steps back once it is calm")
        } else if let Some(unready) = self.status.conditions.with_status(Conditions::READY, false) {
            Verdict::new(&unready.reason, &unready.message)
        } else if self.mode == Some(UpdateType::Observe) {
            Verdict::new("Observing", "the mode is Observe, which only gathers history")
        } else if self.mode == Some(UpdateType::Restore) {
            Verdict::new("UpToDate", "it has the size that you gave it")
        } else if qos_class(pod) == Some("BestEffort") {
            Hold::QosClass.into()
        } else if self.status.recommendations.is_empty() {
            Verdict::new("NoRecommendation", "none of its containers has a recommendation")
        } else {
            Verdict::new("UpToDate", "no planned change is wanted")
        }
    }

    /// For a pod that a change is wanted for. What would stop it in any mode comes first.
    fn ahead(&self, pod: &Pod, sized: &SizedPod) -> Verdict {
        let parted = sized.containers.iter().find_map(|it| {
            let Size { cpu, memory } = it.next;
            (cpu.request != cpu.limit)
                .then_some(Resource::Cpu)
                .or((memory.request != memory.limit).then_some(Resource::Memory))
        });
        let restart = sized.containers.iter().find_map(|it| it.restarts_for);
        let waiting = self.status.conditions.with_status(Conditions::RESIZING, false);
        let stage = self.record.trial.as_ref().map(|trial| trial.stage);
        if let Some(resource) = parted.filter(|_| qos_class(pod) == Some("Guaranteed")) {
            Hold::Guaranteed(resource).into()
        } else if let Some(resource) = restart.filter(|_| !self.settings.allow_restart) {
            Hold::WouldRestart(resource).into()
        } else if matches!(self.mode, Some(UpdateType::Recommend | UpdateType::Observe)) {
            Verdict::new("RecommendOnly", "the mode changes no pods; OneShot, Canary and Auto do")
        } else if self.id.kind.is_batch() {
            Verdict::new(
                "NextRun",
                "a running Job gets no planned change; a later run starts with it",
            )
        } else if !native::is_ready(pod) {
            Hold::NotReady.into()
        } else if let Some(waiting) = waiting.filter(|it| it.reason != "Idle") {
            Verdict::new(&waiting.reason, &waiting.message)
        } else if stage == Some(RolloutPhase::AwaitingPromotion) {
            Verdict::new(
                "AwaitingPromotion",
                "the canaries have passed; `kubectl headroom promote` goes on",
            )
        } else if self.mode == Some(UpdateType::OneShot) {
            Verdict::new("AwaitingTurn", "OneShot changes one pod per cooldown")
        } else if stage == Some(RolloutPhase::Canary) {
            Verdict::new("AwaitingCanary", "the canaries go first")
        } else {
            Verdict::new("Due", "it gets the change in its turn, if its node and quota have room")
        }
    }
}

fn in_flight(pod: &Pod) -> Option<Verdict> {
    Some(match native::resize_condition(pod)? {
        ResizeCondition::Infeasible(message) => Hold::Infeasible(message).into(),
        ResizeCondition::Deferred(message) => Hold::Deferred(message).into(),
        ResizeCondition::Error(message) => Hold::Stuck(message).into(),
        ResizeCondition::InProgress => Verdict::new("Resizing", "the kubelet is resizing it"),
    })
}

fn qos_class(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.qos_class.as_deref()
}
