//! The stories' policies. An emulated node is full of stalls that no story asked for, so a policy
//! starts out reacting to nothing, and each story turns on what it is about.

use headroom_model::Millicores;
use serde_json::{Value, json};

use crate::workload::APP;

pub(crate) struct Policy(Value);

impl Policy {
    /// By default hours of usage come before a planned change, so this makes none.
    pub(crate) fn new(mode: &str) -> Self {
        Self(json!({
            "targetRef": {"kind": "Deployment", "name": APP},
            "updateStrategy": {"type": mode},
            "guard": {
                "throttling": "Report",
                "cpuContention": "Report",
                "memoryPressure": "Report",
                "oomKill": "Report",
                "thresholds": {"throttlingPercent": 50, "cpuContentionPercent": 100},
            },
        }))
    }

    pub(crate) fn growing_on(mut self, harm: &str) -> Self {
        self.0["guard"][harm] = "Grow".into();
        self
    }

    /// Recommends CPU requests and limits from seconds of usage. The default cooldown of an hour
    /// keeps it to one planned change.
    pub(crate) fn sizing_in_seconds(mut self) -> Self {
        self.0["metricsSource"] =
            json!({"historyWindow": "30m", "queryStep": "2s", "minimumDataPoints": 8});
        self.0["cpu"] = json!({"controlledValues": "RequestsAndLimits", "minAllowed": "50m", "maxDecreasePercent": 80, "throttlingTargetPercent": 25});
        self.0["updateStrategy"]["safetyObservationPeriod"] = "30m".into();
        self
    }

    pub(crate) fn tolerating_throttling(mut self, percent: u8) -> Self {
        self.0["guard"]["thresholds"]["throttlingPercent"] = percent.into();
        self
    }

    pub(crate) fn with_least_cpu(mut self, least: Millicores) -> Self {
        self.0["cpu"]["minAllowed"] = json!(least);
        self
    }

    /// A third of the pods go first, and a person promotes the change.
    pub(crate) fn with_canary(mut self, observation: &str) -> Self {
        self.0["updateStrategy"]["canary"] =
            json!({"percentage": 33, "observationPeriod": observation, "autoPromote": false});
        self
    }

    pub(crate) fn manifest(&self) -> Value {
        json!({
            "apiVersion": "headroom.dev/v1alpha1",
            "kind": "SizingPolicy",
            "metadata": {"name": APP},
            "spec": self.0,
        })
    }
}
