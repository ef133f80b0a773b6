//! What lies ahead for a pod, as `preview` and `explain` show it.

use derive_more::Display;
use headroom_model::{PodUid, Size};
use strum::IntoStaticStr;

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
#[derive(Clone, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum PodReason {
    #[display("it is not running yet")]
    NotRunning,
    #[display("the kubelet is resizing it")]
    Resizing,
    Held(Hold),
    #[display("it has change {_0}, which harm would revert")]
    OnTrial(ChangeId),

    #[display("the guard raised it after harm, and steps back once it is calm")]
    Raised,
    #[display("the mode is Observe, which only gathers history")]
    Observing,
    #[display("it has the size that you gave it")]
    #[strum(serialize = "UpToDate")]
    Restored,
    #[display("none of its containers has a recommendation")]
    NoRecommendation,
    #[display("no planned change is wanted")]
    UpToDate,

    #[display("the mode changes no pods; OneShot, Canary and Auto do")]
    RecommendOnly,
    #[display("a running Job gets no planned change; a later run starts with it")]
    NextRun,
    #[display("the canaries have passed; `kubectl headroom promote` goes on")]
    AwaitingPromotion,
    #[display("OneShot changes one pod per cooldown")]
    AwaitingTurn,
    #[display("the canaries go first")]
    AwaitingCanary,
    #[display("it gets the change in its turn, if its node has room")]
    Due,
}

impl PodReason {
    /// A stable word for tables and scripts.
    pub fn word(&self) -> &'static str {
        if let Self::Held(hold) = self { hold.reason() } else { self.into() }
    }
}
