//! Which change a workload's pods are offered now.

use headroom_model::{Size, SmallMap, Timestamp};

use crate::{
    outcome::Hold,
    plan::Constraints,
    record::{Change, Slot, Trial},
    state::{Cluster, Workload},
};

pub(crate) enum Goal {
    /// The change on trial, unless something holds it.
    Trial(Trial, Option<Hold>),
    /// No new change may begin. In a cooldown, a new pod still gets the change that others have.
    Held(Hold, Option<Change>),
    /// The change that passed last, since the recommender asks for no other.
    Accepted(Change),
    /// A new change, to the recommender's next sizes.
    Next,
}

impl Goal {
    pub(crate) fn of(
        cluster: &Cluster,
        workload: &Workload,
        next: &SmallMap<Slot, Size>,
        now: Timestamp,
    ) -> Self {
        let record = &workload.record;
        let barred = Constraints::on_workload(cluster, workload, now).planned;
        let accepted = workload.accepted_for_all().cloned();
        if let Some(trial) = record.trial.clone() {
            Self::Trial(trial, barred)
        } else if let Some(hold) = barred {
            Self::Held(hold, None)
        } else if let Some(until) = workload.cooldown_end().filter(|&until| until > now) {
            Self::Held(Hold::Cooldown { until }, accepted.filter(|_| record.reverts == 0))
        } else {
            let is_enough = |it: &Change| it.sizes == *next && workload.next_min.is_none();
            accepted.filter(is_enough).map_or(Self::Next, Self::Accepted)
        }
    }
}
