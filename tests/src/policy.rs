//! The stories' policies. An emulated node is full of stalls that no story asked for, so a policy
//! starts out reacting to nothing, and each story turns on what it is about.

use std::time::Duration;

use headroom_model::Millicores;
use serde::Serialize;
use serde_json::{Value, json};

use crate::workload::APP;

/// The history window of [`Policy::in_minutes`].
pub const SHORT_WINDOW: Duration = Duration::from_mins(2);

pub struct Policy(Value);

impl Policy {
    /// By default hours of usage come before a planned change, so this makes none.
    pub fn new(mode: &str) -> Self {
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

    /// Sets the field at a path such as `cpu.maxAllowed`.
    pub fn with(mut self, path: &str, value: impl Serialize) -> Self {
        *path.split('.').fold(&mut self.0, |parent, name| &mut parent[name]) = json!(value);
        self
    }

    /// As a user would write it, with every reaction on.
    pub fn with_defaults(mode: &str) -> Self {
        Self::new(mode).with("guard", json!({}))
    }

    /// Auto with every cut allowed, and with nothing else changed but the time scales.
    pub fn cutting_in_minutes() -> Self {
        Self::with_defaults("Auto").in_minutes().cutting_limits()
    }

    /// Does in minutes what takes days by default.
    pub fn in_minutes(mut self) -> Self {
        let window = format!("{}s", SHORT_WINDOW.as_secs());
        self.0["metricsSource"] =
            json!({"historyWindow": window, "queryStep": "2s", "minimumDataPoints": 8});
        self.0["updateStrategy"]["cooldown"] = "10s".into();
        self.0["guard"]["stepBackAfter"] = "30s".into();
        self.observing("10s")
    }

    pub fn cutting_limits(self) -> Self {
        self.with("cpu.controlledValues", "RequestsAndLimits").cutting_memory()
    }

    pub fn cutting_memory(self) -> Self {
        self.with("memory.controlledValues", "RequestsAndLimits").with("memory.allowDecrease", true)
    }

    /// One change to this CPU request, which only a disruption budget keeps from all pods at once.
    pub fn restarting_all_for(self, request: Millicores) -> Self {
        self.sizing_in_seconds()
            .with("cpu", json!({"minAllowed": request, "maxAllowed": request}))
            .with("updateStrategy.allowContainerRestart", true)
            .with("updateStrategy.maxConcurrentResizes", 10)
    }

    pub fn growing_on(self, harm: &str) -> Self {
        self.with(&format!("guard.{harm}"), "Grow")
    }

    /// Recommends CPU requests and limits from seconds of usage. The default cooldown keeps it
    /// to one planned change.
    pub fn sizing_in_seconds(mut self) -> Self {
        self.0["metricsSource"] =
            json!({"historyWindow": "30m", "queryStep": "2s", "minimumDataPoints": 8});
        self.0["cpu"] = json!({"controlledValues": "RequestsAndLimits", "minAllowed": "50m", "maxDecreasePercent": 80, "throttlingTargetPercent": 25});
        self.observing("30m")
    }

    /// Changes requests every few seconds to fit the usual load, which would upset any HPA.
    pub fn chasing_usage(mut self) -> Self {
        self.0["metricsSource"]["historyWindow"] = "1m".into();
        self.0["cpu"] = json!({"controlledValues": "RequestsOnly", "percentile": 50});
        self.0["updateStrategy"]["cooldown"] = "10s".into();
        self.observing("5s")
    }

    pub fn observing(self, period: &str) -> Self {
        self.with("updateStrategy.safetyObservationPeriod", period)
    }

    /// Only turning Ready ends this boost within a story's time.
    pub fn boosting(self, multiplier: u64) -> Self {
        self.with("cpu.startupBoost", json!({"multiplier": multiplier, "duration": "1h"}))
    }

    pub fn tolerating_throttling(self, percent: u8) -> Self {
        self.with("guard.thresholds.throttlingPercent", percent)
    }

    /// A third of the pods go first, and a person promotes the change.
    pub fn with_canary(mut self, observation: &str) -> Self {
        self.0["updateStrategy"]["canary"] =
            json!({"percentage": 33, "observationPeriod": observation, "autoPromote": false});
        self
    }

    pub fn manifest(&self) -> Value {
        self.manifest_for(APP)
    }

    pub fn manifest_for(&self, workload: &str) -> Value {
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
