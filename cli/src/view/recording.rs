//! The minute before a kill or other harm, and what the controller did about it.

use headroom_api::{WorkloadSizing, status::Resources};
use headroom_model::{Amount, Harm, Ratio, Sample, Timestamp};
use headroom_sizing::record::{self, DecisionPhase};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub(crate) struct Recording {
    pub(crate) time: jiff::Timestamp,
    pub(crate) pod: String,
    pub(crate) container: String,
    #[serde(serialize_with = "by_name")]
    pub(crate) harm: Harm,
    pub(crate) evidence: String,
    pub(crate) size: Resources,
    /// The time of each decision and of its taking effect, and what it was.
    pub(crate) outcome: Vec<Step>,
    /// One a second. The harm began in the last.
    #[serde(serialize_with = "in_numbers")]
    pub(crate) samples: Vec<Sample>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    /// Since the harm began.
    pub(crate) after_seconds: f64,
    pub(crate) reason: String,
    pub(crate) message: String,
}

/// Lists a workload's recordings, the latest first.
pub(crate) fn of(sizing: &WorkloadSizing) -> Vec<Recording> {
    let stored = sizing.status.as_ref().map(|status| status.recordings.read()).unwrap_or_default();
    stored.iter().rev().map(Recording::from).collect()
}

impl From<&record::Recording> for Recording {
    fn from(recording: &record::Recording) -> Self {
        let step = |at: Timestamp, reason: &str, message: &str| Step {
            after_seconds: at.since(recording.at).as_secs_f64(),
            reason: reason.into(),
            message: message.into(),
        };
        let outcome = recording.decision.iter().flat_map(|decision| {
            let message = match decision.phase {
                DecisionPhase::Requested => {
                    format!("{}; the kernel was not seen to take it", decision.message)
                }
                _ => decision.message.to_string(),
            };
            let confirmed = decision.confirmed_at();
            [step(decision.at, &decision.reason, &message)].into_iter().chain(
                confirmed.map(|at| step(at, "ResizeConfirmed", "the kernel has the new size")),
            )
        });
        Self {
            time: recording.at.into(),
            pod: recording.pod.to_string(),
            container: recording.container.to_string(),
            harm: recording.harm,
            evidence: recording.evidence.to_string(),
            size: recording.size.into(),
            outcome: outcome.collect(),
            samples: recording.samples.to_vec(),
        }
    }
}

impl Recording {
    /// What stands in for an empty `outcome`.
    pub(crate) const NO_DECISION: &str =
        "No change was asked for: a larger size was on its way, or the mode is Observe.";
}

pub(crate) const fn title(harm: Harm) -> &'static str {
    match harm {
        Harm::Throttled => "CPU throttling",
        Harm::CpuPressure => "Waiting for a CPU",
        Harm::MemoryPressure => "Memory pressure",
        Harm::MemoryNearLimit => "Near the memory limit",
        Harm::MemoryHeld => "Held by the brake",
        Harm::OomKill => "OOM kill",
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn by_name<S: Serializer>(harm: &Harm, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(harm.name())
}

fn in_numbers<S: Serializer>(samples: &[Sample], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(samples.iter().map(|sample| {
        serde_json::json!({
            "cpuMillicores": sample.cpu.map(Amount::get),
            "throttled": sample.throttled.map(Ratio::fraction),
            "cpuWaiting": sample.waiting.map(Ratio::fraction),
            "unreclaimableBytes": sample.unreclaimable.map(Amount::get),
            "memoryCurrentBytes": sample.current.map(Amount::get),
            "memoryStalled": sample.stalled.map(Ratio::fraction),
        })
    }))
}
