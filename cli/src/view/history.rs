//! The latest resizes, raises and reverts.

use headroom_api::{
    SizingPolicy, WorkloadRef, WorkloadSizing,
    status::{Conditions, Resources},
};
use headroom_model::Harm;
use headroom_sizing::record::{Action, HistoryEntry, Symptom};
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

pub(crate) fn describe(action: Action) -> String {
    let (response, symptom) = match action {
        Action::Resized => return "Resized from usage".into(),
        Action::SteppedBack => return "Stepped back from a raise".into(),
        Action::Raised(harm) => ("Raised", Symptom::Harm(harm)),
        Action::Reverted(symptom) => ("Reverted", symptom),
    };
    let cause = match symptom {
        Symptom::Harm(Harm::Throttled) => "CPU throttling",
        Symptom::Harm(Harm::CpuPressure) => "waiting for a CPU",
        Symptom::Harm(Harm::MemoryNearLimit) => "nearing the memory limit",
        Symptom::Harm(Harm::OomKill) => "an OOM kill",
        Symptom::Harm(_) => "memory pressure",
        Symptom::Requested => "someone asked for it",
        Symptom::Restarts => "restarts",
        Symptom::NotReady => "a pod stopped being Ready",
        Symptom::Guardrail => "an SLO guardrail was breached",
    };
    format!("{response} after {cause}")
}
