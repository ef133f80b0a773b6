//! Everything that can happen to an [`Engine`](super::Engine).

use std::{sync::Arc, time::Duration};

use headroom_model::{Namespace, NodeName, PodUid, Report, Timestamp};

use crate::{
    facts::{
        ClusterFacts, GuardrailResult, NamespaceFacts, NodeFacts, PodFacts, TunableHpa,
        WorkloadFacts, WorkloadId,
    },
    outcome::WriteOutcome,
    profile::Profile,
    record::{ChangeId, Revert, Slot, Stored},
    settings::Settings,
};

#[derive(Clone, Debug)]
pub enum Input {
    Cluster(ClusterFacts),
    Namespace(Namespace, NamespaceFacts),
    NamespaceGone(Namespace),
    Node(NodeName, NodeFacts),
    NodeGone(NodeName),
    /// A pod appeared or changed. Facts older than those already known are dropped.
    Pod(Box<PodFacts>),
    /// The top of a pod's owner chain changed, and the pod itself did not.
    Reowned(PodUid, WorkloadId),
    PodGone(PodUid),
    /// A policy covers this workload, or the workload or its settings changed.
    Manage {
        id: WorkloadId,
        facts: WorkloadFacts,
        settings: Arc<Settings>,
        /// The stored state, which is read only if the workload was not managed before.
        stored: Option<Box<Stored>>,
    },
    /// Another replica stored this state after the one that [`Self::Manage`] came with.
    Inherited(WorkloadId, Box<Stored>),
    /// The workload is gone, or no policy covers it any more. Its pods keep their sizes.
    Release(WorkloadId),
    /// The workload's HPAs that are to be tuned or restored, whether a policy covers it or not.
    TunableHpas(WorkloadId, Vec<TunableHpa>),
    /// Some workload's record says that reductions in this namespace are stopped until then.
    RevertStorm(Namespace, Timestamp),
    /// Every list has been passed in once. Nothing is written before this.
    Synced,
    /// Another replica leads, or may. Until [`Self::TakeOver`], no step has an effect, and writes
    /// in flight need no answer.
    StandBy,
    /// This replica leads. No other has been known to for so long.
    TakeOver {
        vacant_for: Duration,
    },

    /// An agent's stream opened. It is answered with the node's directives.
    AgentConnected {
        node: NodeName,
        /// Whether the kernel has PSI, which the agent needs to see a container wait for a CPU.
        has_psi: bool,
    },
    AgentDisconnected(NodeName),
    /// An agent sent a report. The node is the one that the agent's token proves.
    Report(NodeName, Report),

    /// A [`PodWrite`](crate::outcome::PodWrite) ended. Each gets exactly one such answer.
    Written(PodUid, WriteOutcome),
    /// An [`Effect::Evict`](crate::outcome::Effect::Evict) ended, or the API server said why not.
    Evicted(PodUid, Result<(), String>),
    /// What each of the policy's SLO guardrails says now about the change on trial.
    Guardrails(WorkloadId, ChangeId, Vec<GuardrailResult>),
    /// The user approved this canary.
    Promote(WorkloadId, ChangeId),
    /// The user wants the latest reductions taken back.
    Revert(WorkloadId, Revert),
    /// Usage from another source. It fills only the time that agents have not covered.
    /// A slot with no class stands for every class.
    Imported(WorkloadId, Slot, Box<Profile>),
    /// The time that [`Engine::next_wake`](super::Engine::next_wake) named has come.
    Wake,
    /// Publishes whatever of this workload's state is unsaved, as the controller is stopping.
    Checkpoint(WorkloadId),
}
