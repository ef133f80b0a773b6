//! Everything that the engine can ask for.

use headroom_model::{ContainerName, Directive, Name, NodeName, PodUid, Size, SmallMap};

use super::Rejection;
use crate::{
    facts::{PodFacts, PodRef, Role, Version, WorkloadId},
    outcome::{Notice, WorkloadStatus},
    record::{ChangeId, PodRecord},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Writes to a pod. Answer with `Input::Written`. A pod has at most one write in flight.
    Write(Box<PodWrite>),
    /// Evicts a pod through the Eviction API. Answer with `Input::Evicted`.
    Evict(PodRef),
    /// Edits a workload's HPAs or template, and replaces its edits that have yet to be sent. The
    /// engine repeats an edit, with back-off, until the facts show it.
    Edit(WorkloadId, Vec<Edit>),
    /// Emits a Kubernetes Event on the pod, and a log line.
    Notify(Box<Notice>),
    /// Stores a workload's status. A newer one replaces it, except for checkpoints that it lacks.
    Publish(Box<WorkloadStatus>),
    Direct(NodeName, Directive),
    /// Rejects a node's report on a pod that runs elsewhere.
    Refuse(NodeName, PodUid),
    /// Reports an OOM kill that goes unanswered, since it matches no container on the node.
    Unplaced(NodeName, PodUid),
}

/// A write to one of the user's own objects, which they have asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Sets each HPA target to a mean per pod, and the minimum. `None` restores the user's value.
    Hpa { name: Name, targets: Vec<Option<u64>>, min_replicas: Option<u32> },
    /// Sets the sizes in the pod template. With no `change`, they are the user's originals.
    Template { change: Option<ChangeId>, sizes: SmallMap<ContainerName, Size> },
}

/// A write to a pod that is still at `version`. Store `record` if there is one. Then, if there is
/// anything to resize, patch `pods/resize` at the version that the pod has by then.
#[derive(Clone, Debug, PartialEq)]
pub struct PodWrite {
    pub pod: PodRef,
    pub version: Version,
    /// `None` if the stored record covers the resize.
    pub record: Option<PodRecord>,
    pub resize: Vec<ContainerResize>,
    /// Whether this is a revert or a raise, which goes ahead of planned work.
    pub urgent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerResize {
    pub name: ContainerName,
    pub role: Role,
    pub from: Size,
    /// The new size. It sets the same values as `from`: none is added or removed.
    pub to: Size,
}

/// How a [`PodWrite`] ended.
#[derive(Clone, Debug)]
pub enum WriteOutcome {
    /// The write succeeded, and the API server returned this pod.
    Done(Box<PodFacts>),
    /// The precondition failed. The pod was read again, bypassing the cache.
    Conflict(Box<PodFacts>),
    Gone,
    /// The API server refused the write, and would refuse the same one again.
    Rejected(Rejection),
    /// There was no answer, or a transient error. The write may or may not have happened.
    Unavailable(String),
}
