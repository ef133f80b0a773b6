//! Everything that can happen to a [`Cluster`](crate::Cluster).

use std::sync::Arc;

use headroom_model::{Namespace, NodeName, PodUid, Report, Timestamp};

use crate::{
    Revert,
    facts::{ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, WorkloadFacts, WorkloadId},
    profile::Profile,
    record::{ChangeId, Slot, Stored},
    settings::Settings,
};

#[derive(Clone, Debug)]
pub enum Input {
    Cluster(ClusterFacts),
    Namespace(Namespace, NamespaceFacts),
    NamespaceGone(Namespace),
    Node(NodeName, NodeFacts),
    NodeGone(NodeName),
    /// Facts older than those already known are dropped.
    Pod(Box<PodFacts>),
    PodGone(PodUid),
    /// A policy covers this workload, or the workload or its settings changed.
    Manage {
        id: WorkloadId,
        facts: WorkloadFacts,
        settings: Arc<Settings>,
        /// Read only when the workload was not managed before.
        stored: Option<Box<Stored>>,
    },
    /// The last leader stored this, later than what [`Self::Manage`] came with.
    Inherited(WorkloadId, Box<Stored>),
    /// The workload is gone, or no policy covers it any more. Its pods keep their sizes.
    Release(WorkloadId),
    /// Some workload's record says that reductions in this namespace are stopped until then.
    RevertStorm(Namespace, Timestamp),
    /// Every list has been passed in once. Nothing is written before this.
    Synced,

    /// An agent's stream opened. It is answered with the node's directives.
    AgentConnected {
        node: NodeName,
        /// Without pressure stall information, it cannot see a container wait for a CPU.
        has_psi: bool,
    },
    AgentDisconnected(NodeName),
    /// The node is the one that the agent's token proves.
    Report(NodeName, Report),

    /// How a [`PodWrite`](crate::PodWrite) ended. Each gets exactly one.
    Written(PodUid, WriteOutcome),
    /// How an [`Effect::Evict`](crate::Effect::Evict) ended. The error is the API server's reason.
    Evicted(PodUid, Result<(), String>),
    /// What the policy's SLO guardrails say now about the change on trial.
    Guardrails(WorkloadId, ChangeId, Verdict),
    /// The user approved this canary.
    Promote(WorkloadId, ChangeId),
    /// The user wants the latest reductions taken back.
    Revert(WorkloadId, Revert),
    /// Usage from another source. It fills only the time that agents have not covered.
    /// A slot with no class stands for every class.
    Imported(WorkloadId, Slot, Box<Profile>),
    /// The time that [`Cluster::next_wake`](crate::Cluster::next_wake) named has come.
    Wake,
    /// Publishes every unsaved checkpoint.
    Shutdown,
}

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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rejection {
    pub kind: RejectionKind,
    /// The API server's own words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RejectionKind {
    /// 403 with the cause `NodeCapacity`.
    NodeCapacity,
    /// Any other 403: RBAC, a quota, a LimitRange or an admission policy.
    Forbidden,
    /// 400 or 422.
    Invalid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Breach,
    /// With the cause. It holds the rollout.
    NoData(String),
}
