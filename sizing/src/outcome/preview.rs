//! What lies ahead for a pod, as `preview` and `explain` show it.

use std::fmt;

use headroom_model::{PodUid, Size};

use super::Hold;
use crate::record::ChangeId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodPreview {
    pub pod: PodUid,
    /// Each container's size after the next planned change, or the wanted size if it is all held.
    pub next: Vec<Size>,
    pub reason: PodReason,
}

/// Why a pod is, or is not, being changed now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodReason {
    NotRunning,
    Resizing,
    Held(Hold),
    OnTrial(ChangeId),

    Raised,
    Observing,
    Restored,
    NoRecommendation,
    UpToDate,

    RecommendOnly,
    NextRun,
    AwaitingPromotion,
    AwaitingTurn,
    AwaitingCanary,
    Due,
}

impl PodReason {
    /// A stable word for tables and scripts.
    pub const fn word(&self) -> &'static str {
        match self {
            Self::NotRunning => "NotRunning",
            Self::Resizing => "Resizing",
            Self::Held(hold) => hold.reason(),
            Self::OnTrial(_) => "OnTrial",
            Self::Raised => "Raised",
            Self::Observing => "Observing",
            Self::NoRecommendation => "NoRecommendation",
            Self::Restored | Self::UpToDate => "UpToDate",
            Self::RecommendOnly => "RecommendOnly",
            Self::NextRun => "NextRun",
            Self::AwaitingPromotion => "AwaitingPromotion",
            Self::AwaitingTurn => "AwaitingTurn",
            Self::AwaitingCanary => "AwaitingCanary",
            Self::Due => "Due",
        }
    }
}

impl fmt::Display for PodReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Held(hold) => return hold.fmt(f),
            Self::OnTrial(id) => return write!(f, "it has change {id}, which harm would revert"),
            Self::NotRunning => "it is not running yet",
            Self::Resizing => "the kubelet is resizing it",
            Self::Raised => "the guard raised it after harm, and steps back once it is calm",
            Self::Observing => "the mode is Observe, which only gathers history",
            Self::Restored => "it has the size that you gave it",
            Self::NoRecommendation => "none of its containers has a recommendation",
            Self::UpToDate => "no planned change is wanted",
            Self::RecommendOnly => "the mode changes no pods; OneShot, Canary and Auto do",
            Self::NextRun => "a running Job gets no planned change; a later run starts with it",
            Self::AwaitingPromotion => {
                "the canaries have passed; `kubectl headroom promote` goes on"
            }
            Self::AwaitingTurn => "OneShot changes one pod per cooldown",
            Self::AwaitingCanary => "the canaries go first",
            Self::Due => "it gets the change in its turn, if its node has room",
        })
    }
}
