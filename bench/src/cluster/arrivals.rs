//! The events that have reached the controller and its raises, from its log, and so by the node's clock.

use std::{ops::Range, time::SystemTime};

use anyhow::Result;
use headroom_model::Harm;
use headroom_tests::{env::TestEnv, install};
use serde::{Deserialize, de::DeserializeOwned};

use super::pods::{BenchPod, millis_between};

#[derive(Deserialize)]
pub(super) struct Arrival {
    timestamp: jiff::Timestamp,
    pod_uid: String,
    harm: String,
    pub container_id: Option<String>,
}

impl Arrival {
    pub(super) fn at(&self) -> SystemTime {
        self.timestamp.into()
    }

    pub(super) fn is(&self, harm: Harm, pod: &BenchPod) -> bool {
        self.harm == harm.name() && self.pod_uid == pod.uid
    }

    /// Returns the milliseconds from `span`'s start to the pod's first throttling event within it.
    pub(super) fn throttled_after(all: &[Self], pod: &BenchPod, span: Range<SystemTime>) -> f64 {
        let mut times = all.iter().filter(|event| event.is(Harm::Throttled, pod)).map(Self::at);
        times
            .find(|at| span.contains(at))
            .map_or(f64::INFINITY, |at| millis_between(span.start, at))
    }

    /// Returns all of them, oldest first.
    pub(super) fn all(env: &TestEnv) -> Result<Vec<Self>> {
        logged(env)
    }
}

/// What the controller says about a pod. For a raise, it does so as the API server answers.
#[derive(Deserialize)]
pub(super) struct Notice {
    timestamp: jiff::Timestamp,
    pod: String,
    reason: String,
}

impl Notice {
    /// Returns the milliseconds from `span`'s start to the pod's first raise after that.
    pub(super) fn raised_after(all: &[Self], pod: &BenchPod, span: &Range<SystemTime>) -> f64 {
        let raises =
            all.iter().filter(|notice| notice.reason == "Raised" && notice.pod == pod.name);
        let mut times = raises.map(|notice| SystemTime::from(notice.timestamp));
        times
            .find(|&at| at >= span.start)
            .map_or(f64::INFINITY, |at| millis_between(span.start, at))
    }
}

pub(super) fn logged<T: DeserializeOwned>(env: &TestEnv) -> Result<Vec<T>> {
    let log = install::leaders_log(&env.kubectl)?;
    Ok(log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}
