//! All that is known of one workload: its explanation, its usage over time and what holds it.

use anyhow::Result;
use headroom_api::{
    WorkloadSizing, WorkloadSizingStatus,
    spec::UpdateType,
    status::{Conditions, Money},
};
use headroom_model::Timestamp;
use headroom_sizing::{outcome::Hold, record::HistoryEntry};
use itertools::Itertools;

use super::{
    explain::{self, Explanation},
    report::{self, Container, amounts::counted},
};
use crate::cluster::{Cluster, Key};

pub(crate) struct Workload {
    pub(crate) explanation: Explanation,
    pub(crate) containers: Vec<Container>,
    /// Oldest first.
    pub(crate) history: Vec<HistoryEntry>,
    pub(crate) holds: Vec<Held>,
}

/// Something that keeps pods from the recommended size.
pub(crate) struct Held {
    pub(crate) reason: String,
    /// What it holds.
    pub(crate) subject: String,
    pub(crate) message: String,
    pub(crate) release: String,
    pub(crate) monthly_savings: Option<Money>,
}

pub(crate) async fn read(cluster: &Cluster, key: &Key, now: Timestamp) -> Result<Workload> {
    let (cluster, sizing) = cluster.sizing_at(key).await?;
    let explanation = explain::of(&cluster, &sizing).await?;
    let (status, stored) = (sizing.status.clone().unwrap_or_default(), sizing.stored());
    Ok(Workload {
        containers: report::containers(&status, &stored, now),
        history: stored.record.history.entries().collect(),
        holds: holds(&sizing, &status, explanation.status.mode),
        explanation,
    })
}

fn holds(
    sizing: &WorkloadSizing,
    status: &WorkloadSizingStatus,
    mode: Option<UpdateType>,
) -> Vec<Held> {
    let held = |reason: &str, subject: &str, message: &str, release: &str| Held {
        reason: reason.into(),
        subject: subject.into(),
        message: message.into(),
        release: release.into(),
        monthly_savings: None,
    };
    let mut all = Vec::new();
    if let Some(mode @ (UpdateType::Observe | UpdateType::Recommend)) = mode {
        let release = "Set updateStrategy.type to Canary or Auto.";
        all.push(held(
            &format!("{mode:?}"),
            EVERY_CHANGE,
            "in this mode no pod is resized",
            release,
        ));
    }
    for condition in &status.conditions.0 {
        let release = match (condition.type_.as_str(), condition.reason.as_str()) {
            (Conditions::READY, "InsufficientData") => {
                Some("Wait, or give the policy a Prometheus as its metricsSource.".into())
            }
            (Conditions::RESIZING, "AwaitingPromotion") => {
                let name = crate::cluster::label(&sizing.spec.workload_ref);
                let namespace = sizing.metadata.namespace.as_deref().unwrap_or_default();
                Some(format!("Run `kubectl headroom promote {name} -n {namespace}`."))
            }
            (Conditions::RESIZING, reason) => Hold::release(reason).map(String::from),
            _ => None,
        };
        all.extend(
            release.map(|it| held(&condition.reason, EVERY_CHANGE, &condition.message, &it)),
        );
    }
    for pods in &status.held {
        let release = Hold::release(&pods.reason).unwrap_or_default();
        all.push(held(&pods.reason, &counted(pods.count as usize, "pod"), &pods.message, release));
    }
    for advice in &status.recommendations {
        for rest in &advice.out_of_reach {
            let subject = format!("the {} request of {}", rest.resource, advice.slot());
            let release = rest.reasons.iter().filter_map(|it| Hold::release(it)).unique().join(" ");
            let monthly_savings = Some(rest.estimated_monthly_savings).filter(|it| it.cents > 0);
            all.push(Held {
                monthly_savings,
                ..held(&rest.reasons.join(", "), &subject, &rest.message, &release)
            });
        }
    }
    all
}

const EVERY_CHANGE: &str = "planned changes";
