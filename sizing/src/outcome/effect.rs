//! Everything that the engine can ask for.

use std::sync::Arc;

use headroom_model::{ContainerName, Directive, NodeName, PodUid, Size, SmallMap};

use super::Rejection;
use crate::{
    facts::{PodFacts, PodRef, Version, WorkloadId},
    outcome::{Notice, WorkloadStatus},
    record::{ChangeId, PodRecord},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Answer with `Input::Written`. A pod has one write in flight at most.
    Write(Box<PodWrite>),
    /// Through the Eviction API. Answer with `Input::Evicted`.
    Evict(PodRef),
    /// Replaces the workload's edits that have yet to be sent. An edit is asked for again, ever
    /// less often, until the facts show it.
    Edit(WorkloadId, Vec<Edit>),
    /// A Kubernetes Event on the pod, and a log line.
    Notify(Box<Notice>),
    /// The workload's status changed. A newer one replaces it, but for checkpoints that it lacks.
    Publish(Box<WorkloadStatus>),
    Direct(NodeName, Directive),
    /// The node reported on a pod that runs elsewhere, and was not believed.
    Refuse(NodeName, PodUid),
    /// An OOM kill goes unanswered, since no container of the node's pods could be matched to it.
    Unplaced(NodeName, PodUid),
}

/// A write to one of the user's own objects, which they have asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// A mean per pod for each of the HPA's targets. `None` gives the user's utilisation back.
    Hpa { name: Arc<str>, targets: Vec<Option<u64>> },
    /// The sizes for the pod template. With no change, they are the user's own again.
    Template { change: Option<ChangeId>, sizes: SmallMap<ContainerName, Size> },
}

/// Store `record` on the pod if it is still at `version`; then, if there is anything to resize,
/// patch `pods/resize` at the version that the first write returned.
#[derive(Clone, Debug, PartialEq)]
pub struct PodWrite {
    pub pod: PodRef,
    pub version: Version,
    pub record: PodRecord,
    pub resize: Vec<ContainerResize>,
    /// A revert or a raise. It goes ahead of planned work.
    pub urgent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerResize {
    pub name: ContainerName,
    pub sidecar: bool,
    pub from: Size,
    /// Sets the same values as `from` does: none is added or removed.
    pub to: Size,
}

/// How a [`PodWrite`] ended.
#[derive(Clone, Debug)]
pub enum WriteOutcome {
    /// With the pod as the API server returned it.
    Done(Box<PodFacts>),
    /// The precondition failed. With the pod read again, uncached.
    Conflict(Box<PodFacts>),
    Gone,
    /// Refused for good: the same write would be refused again.
    Rejected(Rejection),
    /// No answer, or a passing error. The write may or may not have happened.
    Unavailable(String),
}
