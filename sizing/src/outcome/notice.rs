//! What Headroom says about a pod: each change and each refusal, with its evidence.

use std::{fmt, time::Duration};

use headroom_model::{ContainerName, Evidence, Resource, Size};

use crate::{
    facts::{PodRef, Role, WorkloadId},
    outcome::Hold,
    record::{Action, Symptom},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub pod: PodRef,
    pub workload: WorkloadId,
    pub container: ContainerName,
    /// Whether the container is listed under `initContainers`.
    pub role: Role,
    pub from: Size,
    /// The new size, or the one that was wanted.
    pub to: Size,
    pub cause: Cause,
    pub outcome: Outcome,
}

/// Why a new size is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Cause {
    #[display("recommended from usage")]
    Planned,
    Harm(Evidence),
    /// A change is reverted. Only the pod that was harmed has the evidence.
    #[display("{}", revert_reason(*_0, *_1))]
    Revert(Symptom, Option<Evidence>),
    #[display("a container could not come up with less than its original size")]
    FailedStart(Symptom),
    /// The revert was stored earlier, on this pod or on its workload, and its evidence was not.
    #[display("following an earlier revert")]
    RememberedRevert,
    #[display("the kubelet left the pod's cgroup at its old {_0} limit")]
    Nudge(Resource),
    #[display("the need for the raise has passed")]
    StepBack,
    #[display("it is starting")]
    Boost,
    #[display("its start-up is over")]
    BoostEnded,
    #[display("its HorizontalPodAutoscaler needs the original requests to scale")]
    Autoscaler,
    #[display("the policy is restoring the original sizes")]
    Restore,
    /// The wish was stored earlier: on this pod before a controller restart, or on its workload.
    #[display("following an earlier decision")]
    Remembered,
}

fn revert_reason(symptom: Symptom, evidence: Option<Evidence>) -> String {
    match (symptom, evidence) {
        (_, Some(evidence)) => format!("after a reduction, {evidence}"),
        (Symptom::Requested, None) => "a revert was asked for".into(),
        (_, None) => format!("the change harmed a pod ({symptom})"),
    }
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
        matches!(self, Self::Revert(..) | Self::FailedStart(_) | Self::RememberedRevert)
    }

    pub(crate) const fn evidence(self) -> Option<Evidence> {
        match self {
            Self::Harm(evidence) | Self::Revert(_, Some(evidence)) => Some(evidence),
            _ => None,
        }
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
            | Self::RememberedRevert
            | Self::Remembered => None,
        }
    }
}

impl Notice {
    /// The Event's `reason`.
    pub fn reason(&self) -> &'static str {
        match (&self.outcome, self.cause) {
            (Outcome::Requested, Cause::Harm(_) | Cause::Nudge(_)) => "Raised",
            (
                Outcome::Requested,
                Cause::Revert(..) | Cause::FailedStart(_) | Cause::RememberedRevert,
            ) => "Reverted",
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

    /// The Event's message without the container and the cause.
    pub(crate) fn decision(&self) -> String {
        let change = Difference(self.from, self.to);
        match &self.outcome {
            Outcome::Requested => change.to_string(),
            Outcome::Confirmed { after } => {
                format!("{change} is in force after {:.1}s", after.as_secs_f64())
            }
            Outcome::Withdrawn(hold) => format!("withdrew {change} ({}): {hold}", hold.reason()),
            Outcome::Held(hold) => format!("{change} is held ({}): {hold}", hold.reason()),
            Outcome::Evicted => format!("evicted, as its node cannot give it {change}"),
            Outcome::Reported => format!("would make it {change}"),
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
        write!(f, "{}: {}", self.container, self.decision())?;
        match self.outcome {
            Outcome::Confirmed { .. } | Outcome::Withdrawn(_) => Ok(()),
            _ => write!(f, "; {}", self.cause),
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
