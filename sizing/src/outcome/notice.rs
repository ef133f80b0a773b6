//! What Headroom says about a pod: each change and each refusal, with its evidence.

use std::{fmt, time::Duration};

use headroom_model::{ContainerName, Evidence, Resource, Size};

use crate::{
    facts::{PodRef, WorkloadId},
    outcome::Hold,
    record::{Action, Symptom},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub pod: PodRef,
    pub workload: WorkloadId,
    pub container: ContainerName,
    /// Whether the container is listed under `initContainers`.
    pub sidecar: bool,
    pub from: Size,
    /// The new size, or the one that was wanted.
    pub to: Size,
    pub cause: Cause,
    pub outcome: Outcome,
}

/// Why a new size is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Planned,
    Harm(Evidence),
    /// A change is reverted. Only the pod that was harmed has the evidence.
    Revert(Symptom, Option<Evidence>),
    /// A container of the workload could not start with less than its original size.
    FailedStart(Symptom),
    /// The kubelet has left the pod's cgroup at an older limit.
    Nudge(Resource),
    StepBack,
    Boost,
    BoostEnded,
    /// An HPA is free to move again, and needs the requests that the user gave.
    Autoscaler,
    Restore,
    /// The wish was stored earlier: on this pod before a controller restart, or on its workload.
    Remembered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The API server accepted the resize.
    Requested,
    /// The node shows the new size, this long after it was first wanted.
    Confirmed {
        after: Duration,
    },
    /// The resize was taken back, because the kubelet would not or could not finish it.
    Withdrawn(Hold),
    Held(Hold),
    /// The pod was evicted, and its successor gets the size.
    Evicted,
    /// The mode, or the reaction's setting, allows only a report.
    Reported,
}

impl Cause {
    pub const fn is_revert(self) -> bool {
        matches!(self, Self::Revert(..) | Self::FailedStart(_))
    }

    pub const fn action(self) -> Option<Action> {
        match self {
            Self::Planned => Some(Action::Resized),
            Self::Harm(evidence) => Some(Action::Raised(evidence.harm())),
            Self::Revert(symptom, _) | Self::FailedStart(symptom) => {
                Some(Action::Reverted(symptom))
            }
            Self::StepBack => Some(Action::SteppedBack),
            Self::Nudge(_)
            | Self::Boost
            | Self::BoostEnded
            | Self::Autoscaler
            | Self::Restore
            | Self::Remembered => None,
        }
    }
}

impl Notice {
    /// The Event's `reason`.
    pub fn reason(&self) -> &'static str {
        match (&self.outcome, self.cause) {
            (Outcome::Requested, Cause::Harm(_) | Cause::Nudge(_)) => "Raised",
            (Outcome::Requested, Cause::Revert(..) | Cause::FailedStart(_)) => "Reverted",
            (Outcome::Requested, Cause::StepBack) => "SteppedBack",
            (Outcome::Requested, Cause::Boost) => "Boosted",
            (Outcome::Requested, Cause::BoostEnded) => "BoostEnded",
            (Outcome::Requested, Cause::Autoscaler | Cause::Restore) => "Restored",
            (Outcome::Evicted, _) => "Evicted",
            (Outcome::Requested, Cause::Remembered) if self.from.is_below(self.to) => "Raised",
            (Outcome::Requested, Cause::Planned | Cause::Remembered) => "Resized",
            (Outcome::Confirmed { .. }, _) => "ResizeConfirmed",
            (Outcome::Withdrawn(_), _) => "ResizeWithdrawn",
            (Outcome::Held(_), _) => "ResizeHeld",
            (Outcome::Reported, _) => "WouldRaise",
        }
    }

    /// Whether the Event's `type` is `Warning`.
    pub const fn is_warning(&self) -> bool {
        match self.outcome {
            Outcome::Requested => self.cause.is_revert(),
            Outcome::Confirmed { .. } => false,
            Outcome::Withdrawn(_) | Outcome::Held(_) | Outcome::Evicted | Outcome::Reported => true,
        }
    }
}

/// The Event's message.
impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { container, cause, .. } = self;
        let change = Difference(self.from, self.to);
        match &self.outcome {
            Outcome::Requested => write!(f, "{container}: {change}; {cause}"),
            Outcome::Confirmed { after } => {
                write!(f, "{container}: {change} is in force after {:.1}s", after.as_secs_f64())
            }
            Outcome::Withdrawn(hold) => {
                write!(f, "{container}: withdrew {change} ({}): {hold}", hold.reason())
            }
            Outcome::Held(hold) => {
                write!(f, "{container}: {change} is held ({}): {hold}; {cause}", hold.reason())
            }
            Outcome::Evicted => {
                write!(f, "{container}: evicted, as its node cannot give it {change}; {cause}")
            }
            Outcome::Reported => write!(f, "{container}: would make it {change}; {cause}"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned => f.write_str("recommended from usage"),
            Self::Nudge(resource) => {
                write!(f, "the kubelet left the pod's cgroup at its old {resource} limit")
            }
            Self::Harm(evidence) => evidence.fmt(f),
            Self::Revert(_, Some(evidence)) => write!(f, "after a reduction, {evidence}"),
            Self::Revert(Symptom::Requested, None) => f.write_str("a revert was asked for"),
            Self::Revert(symptom, None) => write!(f, "the change harmed a pod ({symptom})"),
            Self::FailedStart(_) => {
                f.write_str("a container could not come up with less than its original size")
            }
            Self::StepBack => f.write_str("the need for the raise has passed"),
            Self::Boost => f.write_str("it is starting"),
            Self::BoostEnded => f.write_str("its start-up is over"),
            Self::Autoscaler => {
                f.write_str("its HorizontalPodAutoscaler needs the original requests to scale")
            }
            Self::Restore => f.write_str("the policy is restoring the original sizes"),
            Self::Remembered => f.write_str("following an earlier decision"),
        }
    }
}

/// Formats the resources that differ as `cpu 100m/200m -> 100m/400m`, or the size if none does.
pub struct Difference(pub Size, pub Size);

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(from, to) = self;
        let cpu = format_args!("cpu {} -> {}", from.cpu, to.cpu);
        let memory = format_args!("memory {} -> {}", from.memory, to.memory);
        match (from.cpu != to.cpu, from.memory != to.memory) {
            (true, true) => write!(f, "{cpu}, {memory}"),
            (true, false) => f.write_fmt(cpu),
            (false, true) => f.write_fmt(memory),
            (false, false) => from.fmt(f),
        }
    }
}
