//! The stories' policies. An emulated node is full of stalls that no story asked for, so a policy
//! starts out reacting to nothing, and each story turns on what it is about.

use std::time::Duration;

use headroom_model::{Bytes, Millicores};
use serde_json::{Value, json};

use crate::workload::{APP, Kind};

/// The history window of [`Policy::in_minutes`].
pub(crate) const SHORT_WINDOW: Duration = Duration::from_mins(2);

pub(crate) struct Policy(Value);

impl Policy {
    /// By default hours of usage come before a planned change, so this makes none.
    pub(crate) fn new(mode: &str) -> Self {
        Self(json!({
            "targetRef": {"kind": "Deployment"},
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

    /// As a user would write it, with every reaction on.
    pub(crate) fn with_defaults(mode: &str) -> Self {
        let mut policy = Self::new(mode);
        policy.0["guard"] = json!({});
        policy
    }

    /// Auto with every cut allowed, and with nothing else changed but the time scales.
    pub(crate) fn cutting_in_minutes() -> Self {
        Self::with_defaults("Auto").in_minutes().cutting_limits()
    }

    /// Does in minutes what takes days by default.
    pub(crate) fn in_minutes(mut self) -> Self {
        let window = format!("{}s", SHORT_WINDOW.as_secs());
        self.0["metricsSource"] =
            json!({"historyWindow": window, "queryStep": "2s", "minimumDataPoints": 8});
        self.0["updateStrategy"]["cooldown"] = "10s".into();
        self.0["guard"]["stepBackAfter"] = "30s".into();
        self.observing("10s")
    }

    pub(crate) fn cutting_limits(mut self) -> Self {
        self.0["cpu"]["controlledValues"] = "RequestsAndLimits".into();
        self.cutting_memory()
    }

    pub(crate) fn cutting_memory(mut self) -> Self {
        self.0["memory"]["controlledValues"] = "RequestsAndLimits".into();
        self.cutting_memory_requests()
    }

    pub(crate) fn cutting_memory_requests(mut self) -> Self {
        self.0["memory"]["allowDecrease"] = true.into();
        self
    }

    /// One change to this CPU request, which only a disruption budget keeps from all pods at once.
    pub(crate) fn restarting_all_for(self, request: Millicores) -> Self {
        let mut policy = self.sizing_in_seconds();
        policy.0["cpu"] = json!({"minAllowed": request, "maxAllowed": request});
        policy.0["updateStrategy"]["allowContainerRestart"] = true.into();
        policy.0["updateStrategy"]["maxConcurrentResizes"] = 10.into();
        policy
    }

    pub(crate) fn of(mut self, kind: Kind) -> Self {
        self.0["targetRef"]["kind"] = json!(kind);
        self
    }

    pub(crate) fn growing_on(mut self, harm: &str) -> Self {
        self.0["guard"][harm] = "Grow".into();
        self
    }

    pub(crate) fn braking(mut self) -> Self {
        self.0["guard"]["brake"] = true.into();
        self
    }

    pub(crate) fn with_most_memory(mut self, most: Bytes) -> Self {
        self.0["memory"]["maxAllowed"] = json!(most);
        self
    }

    /// Recommends CPU requests and limits from seconds of usage. The default cooldown of an hour
    /// keeps it to one planned change.
    pub(crate) fn sizing_in_seconds(mut self) -> Self {
        self.0["metricsSource"] =
            json!({"historyWindow": "30m", "queryStep": "2s", "minimumDataPoints": 8});
        self.0["cpu"] = json!({"controlledValues": "RequestsAndLimits", "minAllowed": "50m", "maxDecreasePercent": 80, "throttlingTargetPercent": 25});
        self.observing("30m")
    }

    /// Changes requests every few seconds to fit the usual load, which would upset any HPA.
    pub(crate) fn chasing_usage(mut self) -> Self {
        self.0["metricsSource"]["historyWindow"] = "1m".into();
        self.0["cpu"] = json!({"controlledValues": "RequestsOnly", "percentile": 50});
        self.0["updateStrategy"]["cooldown"] = "10s".into();
        self.observing("5s")
    }

    pub(crate) fn observing(mut self, period: &str) -> Self {
        self.0["updateStrategy"]["safetyObservationPeriod"] = period.into();
        self
    }

    /// Only turning Ready ends this boost within a story's time.
    pub(crate) fn boosting(mut self, multiplier: u64) -> Self {
        self.0["cpu"]["startupBoost"] = json!({"multiplier": multiplier, "duration": "1h"});
        self
    }

    pub(crate) fn tolerating_throttling(mut self, percent: u8) -> Self {
        self.0["guard"]["thresholds"]["throttlingPercent"] = percent.into();
        self
    }

    pub(crate) fn with_most_cpu(mut self, most: Millicores) -> Self {
        self.0["cpu"]["maxAllowed"] = json!(most);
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
        self.manifest_for(APP)
    }

    pub(crate) fn manifest_for(&self, workload: &str) -> Value {
        let mut spec = self.0.clone();
        spec["targetRef"]["name"] = workload.into();
        json!({
            "apiVersion": "headroom.dev/v1alpha1",
            "kind": "SizingPolicy",
            "metadata": {"name": workload},
            "spec": spec,
        })
    }
}
