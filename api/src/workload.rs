//! `WorkloadSizing`: what the controller knows and says about one workload.

use headroom_sizing::{
    engine::Input,
    facts::WorkloadId,
    record::{ChangeId, Revert, Stored},
};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    PROMOTE_ANNOTATION, REVERT_ANNOTATION, WorkloadSizingStatus, spec::workload_kind,
    stored::parse_change_id,
};

/// The workload that this object is about. The controller writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "headroom.dev",
    version = "v1alpha1",
    kind = "WorkloadSizing",
    doc = "One workload's recommendation, rollout state and usage history, written by the controller. It outlives a workload that is deleted and made again.",
    namespaced,
    shortname = "wsz",
    category = "headroom",
    status = "WorkloadSizingStatus",
    derive = "PartialEq",
    printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policy"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.pods.running"),
    printcolumn(name = "Resized", type_ = "integer", json_path = ".status.pods.resized"),
    printcolumn(name = "CPU", type_ = "string", json_path = ".status.summary.cpu"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.summary.memory"),
    printcolumn(
        name = "Savings/mo",
        type_ = "string",
        json_path = ".status.savings.estimatedMonthlySavings"
    ),
    printcolumn(name = "Change", type_ = "string", json_path = ".status.change", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadSizingSpec {
    /// The workload, in this namespace.
    pub workload_ref: WorkloadRef,
    /// The SizingPolicy that covers it, or that last did. It is (enrolled) if none is needed.
    pub policy: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadRef {
    /// Such as Deployment.
    pub kind: String,
    /// The workload's name.
    pub name: String,
}

impl From<&WorkloadId> for WorkloadRef {
    fn from(id: &WorkloadId) -> Self {
        Self { kind: id.kind.name().into(), name: id.name.to_string() }
    }
}

impl WorkloadSizing {
    /// The object's name, `<lower-case kind>-<name>`. One that is too long ends in a hash.
    pub fn name_for(workload: &WorkloadId) -> String {
        Self::name_of(&workload.into())
    }

    pub fn name_of(WorkloadRef { kind, name }: &WorkloadRef) -> String {
        truncated_name(format!("{}-{name}", kind.to_ascii_lowercase()))
    }

    /// Makes the object. It has no owner, so that the history outlives the workload and the policy.
    pub fn for_workload(workload: &WorkloadId, policy: &str) -> Self {
        let spec = WorkloadSizingSpec { workload_ref: workload.into(), policy: policy.into() };
        let mut object = Self::new(&Self::name_for(workload), spec);
        object.metadata.namespace = Some(workload.namespace.to_string());
        object
    }

    /// The workload that it is about, or `None` for a copy under another name.
    pub fn workload(&self) -> Option<WorkloadId> {
        let WorkloadRef { kind, name } = &self.spec.workload_ref;
        let id = WorkloadId {
            namespace: self.namespace()?.into(),
            kind: workload_kind(kind),
            name: name.as_str().into(),
        };
        (self.metadata.name == Some(Self::name_for(&id))).then_some(id)
    }

    /// What can be read of the stored state. The rest stays stored, and shows in a condition.
    pub fn stored(&self) -> Stored {
        let Some(status) = &self.status else { return Stored::default() };
        let (record, recordings) = (status.record.read(), status.recordings.read());
        Stored { record, checkpoints: status.checkpoints.read(), recordings }
    }

    /// The canary that the user has approved.
    pub fn promotion(&self) -> Option<ChangeId> {
        parse_change_id(self.annotations().get(PROMOTE_ANNOTATION)?.trim())
    }

    /// The revert that the user has asked for.
    pub fn revert(&self) -> Option<Revert> {
        let time = |text: &str| text.parse::<jiff::Timestamp>().ok().map(Into::into);
        let (since, until) = self.annotations().get(REVERT_ANNOTATION)?.trim().split_once('/')?;
        Some(Revert { since: time(since)?, until: time(until)? })
    }

    /// The value of the annotation that asks for this revert.
    pub fn revert_text(Revert { since, until }: Revert) -> String {
        let [since, until] = [since, until].map(jiff::Timestamp::from);
        format!("{since}/{until}")
    }

    /// What the user's annotations ask for.
    pub fn requests(&self) -> Requests {
        Requests { promotion: self.promotion(), revert: self.revert() }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    promotion: Option<ChangeId>,
    revert: Option<Revert>,
}

impl Requests {
    /// Leaves out what was asked `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            promotion: self.promotion.filter(|&id| Some(id) != earlier.promotion),
            revert: self.revert.filter(|&revert| Some(revert) != earlier.revert),
        }
    }

    pub fn inputs(self, id: &WorkloadId) -> impl Iterator<Item = Input> + use<> {
        let promotion = self.promotion.map(|change| Input::Promote(id.clone(), change));
        promotion.into_iter().chain(self.revert.map(|revert| Input::Revert(id.clone(), revert)))
    }
}

/// Cuts a name that is too long for an object, and ends it in a hash of the whole.
pub(crate) fn truncated_name(whole: String) -> String {
    const LONGEST: usize = 253;
    if whole.len() <= LONGEST {
        return whole;
    }
    let hash = Sha256::digest(&whole).iter().fold(0_u64, |hash, &byte| hash << 8 | u64::from(byte));
    let suffix = format!("-{hash:016x}");
    let start = &whole[..whole.floor_char_boundary(LONGEST - suffix.len())];
    // A dot must be followed by a letter or a digit.
    format!("{}{suffix}", start.trim_end_matches('.'))
}
