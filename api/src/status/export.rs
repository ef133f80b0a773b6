//! How the latest write of a workload's exported ConfigMap went.

use headroom_model::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Conditions, conditions::ConditionDraft};
use crate::WorkloadSizing;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExportState {
    Written,
    /// No ConfigMap is wanted, and none that Headroom can remove is left.
    Withdrawn,
    Forbidden,
    /// Someone else's ConfigMap has the name.
    NameTaken,
    /// With the cause.
    Failed(String),
}

impl Conditions {
    pub fn set_exported(&mut self, condition: Option<Condition>) {
        self.0.retain(|advice| advice.type_ != Self::EXPORTED);
        self.0.extend(condition);
    }
}

impl WorkloadSizing {
    /// Whether its ConfigMap may exist. The condition is how a new leader knows what to remove.
    pub fn may_be_exported(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|advice| advice.conditions.get(Conditions::EXPORTED).is_some())
    }

    /// The next `Exported` condition. With no `state`, the stored one stays.
    pub fn export_condition(
        &self,
        state: Option<&ExportState>,
        now: Timestamp,
    ) -> Option<Condition> {
        let previous = &self.status.as_ref()?.conditions;
        let Some(state) = state else { return previous.get(Conditions::EXPORTED).cloned() };
        previous.updated(self.export_draft(state), self.metadata.generation, now).0.pop()
    }

    fn export_draft(&self, state: &ExportState) -> Option<ConditionDraft> {
        const KIND: &str = Conditions::EXPORTED;
        let name = self.export_name();
        Some(match state {
            ExportState::Withdrawn => return None,
            ExportState::Written => {
                ConditionDraft::yes(KIND, "Written", format!("to ConfigMap {name}"))
            }
            ExportState::Forbidden => ConditionDraft::no(
                KIND,
                "Forbidden",
                "the controller may not write ConfigMaps here; bind the ClusterRole \
                 headroom-export to its ServiceAccount in this namespace",
            ),
            ExportState::NameTaken => ConditionDraft::no(
                KIND,
                "NameTaken",
                format!("ConfigMap {name} is not Headroom's; rename or delete it"),
            ),
            ExportState::Failed(cause) => ConditionDraft::no(
                KIND,
                "Failed",
                format!("cannot write ConfigMap {name}: {cause}"),
            ),
        })
    }
}
