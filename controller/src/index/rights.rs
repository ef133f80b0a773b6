//! What a policy asks for that this install may not do.

use headroom_api::{native::ObjectKey, status::Right};
use headroom_sizing::facts::WorkloadId;

use super::{Index, Update};

impl Index {
    /// The first right that the policy needs and the install withholds.
    pub(crate) fn withheld_from(&self, key: &ObjectKey) -> Option<Right> {
        let policy = self.policies.get(key)?;
        let resolved =
            policy.outcome().ok().filter(|resolved| resolved.settings.mode.changes_pods())?;
        let mut won = policy.matched.iter().filter(|id| self.policies.winner(id) == Some(key));
        let mut withheld = Right::ALL.into_iter().filter(|&right| self.policies.withholds(right));
        withheld.find(|right| match right {
            Right::Eviction => resolved.settings.recreate,
            Right::TemplatePersistence => resolved.settings.template_persistence,
            Right::HpaTuning => won.any(|id| self.autoscalers.tunable(id).next().is_some()),
        })
    }

    /// Asks for a new policy status after a workload's HPA has changed, and so may have opted in or
    /// out.
    pub(super) fn review_rights(&self, id: &WorkloadId) -> Option<Update> {
        let policy = self.policies.winner(id).filter(|_| self.policies.withholds(Right::HpaTuning));
        policy.cloned().map(Update::PolicyStatus)
    }
}
