//! The latest resizes, raises and reverts.

use headroom_api::{
    SizingPolicy, WorkloadRef, WorkloadSizing,
    status::{Conditions, Resources},
};
use headroom_sizing::record::{Action, HistoryEntry};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use super::listing::Listed;
use crate::cluster::condition;

#[derive(Serialize)]
pub(crate) struct HistoryRow {
    pub(crate) time: Timestamp,
    pub(crate) workload: WorkloadRef,
    pub(crate) container: String,
    pub(crate) action: &'static str,
    pub(crate) cause: Option<String>,
    pub(crate) from: Resources,
    pub(crate) to: Resources,
    pub(crate) policy: String,
}

impl Listed for HistoryRow {
    fn of_workload(sizing: &WorkloadSizing, _: Option<&SizingPolicy>) -> Vec<Self> {
        let row = |entry: HistoryEntry| {
            let (action, cause) = match entry.action {
                Action::Resized => ("Resized", None),
                Action::SteppedBack => ("SteppedBack", None),
                Action::Raised(harm) => ("Raised", Some(harm.to_string())),
                Action::Reverted(symptom) => ("Reverted", Some(symptom.to_string())),
            };
            Self {
                time: entry.at.into(),
                workload: sizing.spec.workload_ref.clone(),
                container: entry.container.to_string(),
                action,
                cause,
                from: entry.from.into(),
                to: entry.to.into(),
                policy: sizing.spec.policy.clone(),
            }
        };
        sizing.stored().record.history.entries().map(row).collect()
    }

    fn caveats(sizing: &WorkloadSizing) -> Vec<String> {
        let fault =
            condition(sizing, Conditions::HISTORY_INTACT).filter(|intact| intact.status == "False");
        let line = |(fault, id): (&Condition, _)| format!("warning: {id}: {}", fault.message);
        fault.zip(sizing.workload()).map(line).into_iter().collect()
    }
}
