//! What tuning a workload's HPA has done, and would do.

use std::fmt;

use headroom_model::{Amount, Bytes, Millicores};
use headroom_sizing::outcome::HpaAdvice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Money;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Autoscaler {
    /// The minReplicas that you wrote.
    pub original_min_replicas: u32,
    /// The one that the HPA has now.
    pub min_replicas: u32,
    /// The one that tuning comes to, given the load so far, the policy and disruption budgets.
    pub reachable_min_replicas: u32,
    /// The tuned target, as a percentage of the planned requests.
    pub target_utilization_percent: Option<u32>,
    /// The policy field and the annotation that tuning needs, as far as they are not set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    /// The CPU that tuning would free at the present load, beyond the reachable sizes.
    #[schemars(with = "String")]
    pub cpu_request_reduction: Millicores,
    /// The memory that it would free.
    #[schemars(with = "String")]
    pub memory_request_reduction: Bytes,
    /// What both are worth. The status's savings do not include it.
    pub estimated_monthly_savings: Money,
}

impl Autoscaler {
    /// The values that do not drift with usage.
    pub(super) fn state(&self) -> impl PartialEq {
        let minimums = [self.original_min_replicas, self.min_replicas, self.reachable_min_replicas];
        (minimums, self.target_utilization_percent, &self.settings)
    }
}

impl From<HpaAdvice> for Autoscaler {
    fn from(advice: HpaAdvice) -> Self {
        let lacking = [
            advice.lacks_policy.then_some("hpaTuning.enabled"),
            advice.lacks_annotation.then_some("headroom.dev/auto-tune"),
        ];
        Self {
            original_min_replicas: advice.written_min,
            min_replicas: advice.min,
            reachable_min_replicas: advice.reachable_min,
            target_utilization_percent: advice.target_percent,
            settings: lacking.into_iter().flatten().map(Into::into).collect(),
            cpu_request_reduction: advice.freed.cpu,
            memory_request_reduction: advice.freed.memory.round_down_to(Bytes::UNIT),
            estimated_monthly_savings: advice.monthly_savings.into(),
        }
    }
}

impl fmt::Display for Autoscaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "minReplicas is {}", self.min_replicas)?;
        if self.min_replicas != self.original_min_replicas {
            write!(f, " (you wrote {})", self.original_min_replicas)?;
        }
        if let Some(percent) = self.target_utilization_percent {
            write!(f, ", and the target is {percent}% of the requests")?;
        }
        if self.estimated_monthly_savings.cents <= 0 {
            return Ok(());
        }
        write!(
            f,
            "; tuned to a minimum of {}, it would free another {} of CPU and {} of memory ({} a month)",
            self.reachable_min_replicas,
            self.cpu_request_reduction,
            self.memory_request_reduction,
            String::from(self.estimated_monthly_savings),
        )?;
        match self.settings.as_slice() {
            [] => Ok(()),
            settings => write!(f, "; set {} to allow that", settings.join(" and ")),
        }
    }
}
