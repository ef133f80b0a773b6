//! A `WorkloadSizing`'s status.

use headroom_model::{Size, SmallMap, Timestamp};
use headroom_sizing::{
    outcome::{self, Activity, WorkloadStatus},
    record::{RolloutPhase, Slot, Trial},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Autoscaler, Conditions, Recommendation, Savings, SourceState, Summary,
    conditions::{ConditionDraft, counted},
    or_default,
};
use crate::{
    PROMOTE_ANNOTATION, WorkloadSizing,
    schema::tidy,
    spec::Period,
    stored::{Checkpoints, Record, Recordings},
};

/// What Headroom recommends for the workload, what it is doing, and what it remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = tidy)]
pub struct WorkloadSizingStatus {
    /// The generation of this object that the status describes.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What it is doing or waiting for, in a word. The conditions say more.
    #[serde(deserialize_with = "or_default")]
    pub state: String,
    /// The ID of the change on trial. The annotation headroom.dev/promote takes it.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// Ready, Resizing, ResizeBlocked, Degraded, AgentsReporting, HistoryIntact, with a
    /// metricsSource SourceAvailable, and with an export Exported.
    #[serde(deserialize_with = "or_default")]
    pub conditions: Conditions,
    /// How many pods are in each state.
    #[serde(deserialize_with = "or_default")]
    pub pods: PodCounts,
    /// Why some pods do not have the size that is wanted for them, one entry per reason.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<HeldPods>,
    /// One for each container, and for a DaemonSet each class of node.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub recommendations: Vec<Recommendation>,
    /// The recommendations in short.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// What Auto would free, over all replicas, as nodes count requests.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub savings: Option<Savings>,
    /// What tuning its HPA has done, and what that could still free.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaler>,
    /// The rollout's state and the latest changes. The controller reads it back after a restart.
    pub record: Record,
    /// The usage history. The controller reads it back after a restart.
    pub checkpoints: Checkpoints,
    /// The minute before each of the latest kills and other harms, and what was done about them.
    #[serde(skip_serializing_if = "Recordings::is_empty")]
    pub recordings: Recordings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodCounts {
    /// Pods that are running.
    pub running: u32,
    /// Those that differ from their original size.
    pub resized: u32,
    /// Those that have the change on trial.
    pub on_trial: u32,
    /// Those on nodes whose agent is not reporting.
    pub unguarded: u32,
    /// Those with a container that keeps exiting.
    pub crash_looping: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HeldPods {
    /// A stable word, such as NodeFull.
    pub reason: String,
    /// The cause, as it stands for one of the pods.
    pub message: String,
    /// How many pods it holds.
    pub count: u32,
}

impl WorkloadSizingStatus {
    /// The recommender's next step for each container that has enough history to be graded.
    pub fn next_sizes(&self) -> SmallMap<Slot, Size> {
        let graded = self.recommendations.iter().filter(|advice| advice.grade != "-");
        graded.map(|advice| (advice.slot(), advice.next.into())).collect()
    }

    /// Whether they differ at most in checkpoints, and a little in figures that drift with usage.
    pub fn is_similar_to(&self, other: &Self) -> bool {
        let Self {
            observed_generation,
            state,
            change,
            conditions,
            pods,
            held,
            recommendations,
            summary: _,
            savings,
            autoscaler,
            record,
            checkpoints: _,
            recordings,
        } = other;
        (&self.observed_generation, &self.state, &self.change, &self.conditions)
            == (observed_generation, state, change, conditions)
            && (&self.pods, &self.held, &self.record, &self.recordings)
                == (pods, held, record, recordings)
            && self.savings.unwrap_or_default().agrees_once_reached(&savings.unwrap_or_default())
            && self.autoscaler.as_ref().map(Autoscaler::state)
                == autoscaler.as_ref().map(Autoscaler::state)
            && self.recommendations.len() == recommendations.len()
            && self.recommendations.iter().zip(recommendations).all(|(a, b)| a.is_similar_to(b))
    }
}

impl WorkloadSizing {
    /// What to replace this object's status with.
    pub fn next_status(
        &self,
        status: &WorkloadStatus,
        source: Option<&SourceState>,
        now: Timestamp,
    ) -> WorkloadSizingStatus {
        let blank = WorkloadSizingStatus::default();
        let previous = self.status.as_ref().unwrap_or(&blank);
        let record = previous.record.updated(&status.record);
        let checkpoints = previous.checkpoints.updated(status);
        let recordings = previous.recordings.updated(&status.recordings);

        let (ready, resizing) = (ready(&status.activity), resizing(status));
        let state = match status.activity {
            _ if status.pods.crash_looping > 0 => Conditions::CRASH_LOOP.into(),
            Activity::Waiting(_) | Activity::RollingOut => resizing.reason.clone(),
            _ => ready.reason.clone(),
        };
        let fault = record.fault().or_else(|| checkpoints.fault(status));
        let intact = history_intact(fault.or_else(|| recordings.fault()));
        let drafts = [ready, resizing, blocked(status), degraded(status), agents(status), intact];
        let drafts = drafts.into_iter().chain(source.map(SourceState::condition));

        let outcome::PodCounts { running, resized, on_trial, unguarded, crash_looping } =
            status.pods;
        let held = status.held.iter().map(|outcome::HeldPods { hold, count }| HeldPods {
            reason: hold.reason().into(),
            message: hold.to_string(),
            count: *count,
        });
        let advice = &status.advice;
        WorkloadSizingStatus {
            observed_generation: self.metadata.generation,
            state,
            change: status.record.trial.as_ref().map(|trial| trial.change.id.to_string()),
            conditions: previous.conditions.updated(drafts, self.metadata.generation, now),
            pods: PodCounts { running, resized, on_trial, unguarded, crash_looping },
            held: held.collect(),
            recommendations: advice.iter().map(Into::into).collect(),
            summary: Summary::of(advice),
            savings: (!advice.is_empty()).then(|| advice.values().map(Savings::from).sum()),
            autoscaler: status.hpa.map(Into::into),
            record,
            checkpoints,
            recordings,
        }
    }

    /// The status of a workload that is gone or has no policy. Only what it remembers stays.
    pub fn released_status(&self, now: Timestamp) -> WorkloadSizingStatus {
        let previous = self.status.clone().unwrap_or_default();
        let message = "the workload is gone, or no policy covers it; its history is kept";
        let ready = ConditionDraft::no(Conditions::READY, "Unmanaged", message);
        WorkloadSizingStatus {
            observed_generation: self.metadata.generation,
            state: ready.reason.clone(),
            conditions: previous.conditions.updated([ready], self.metadata.generation, now),
            record: previous.record,
            checkpoints: previous.checkpoints,
            recordings: previous.recordings,
            ..WorkloadSizingStatus::default()
        }
    }
}

fn ready(activity: &Activity) -> ConditionDraft {
    const KIND: &str = Conditions::READY;
    match activity {
        Activity::NoPods => ConditionDraft::no(KIND, "NoPods", "waiting for a pod to run"),
        Activity::Collecting(progress) => {
            let (have, need) = (Period(progress.have), Period(progress.need));
            ConditionDraft::no(
                KIND,
                "InsufficientData",
                format!("waiting for {need} of usage; {have} is known"),
            )
        }
        Activity::Gathering => ConditionDraft::yes(KIND, "Observing", "gathering history"),
        Activity::Recommending => ConditionDraft::yes(
            KIND,
            "Recommending",
            "recommending, with no planned changes to pods",
        ),
        Activity::Steady | Activity::Waiting(_) | Activity::RollingOut => {
            ConditionDraft::yes(KIND, "Monitoring", "following usage")
        }
    }
}

fn resizing(status: &WorkloadStatus) -> ConditionDraft {
    const KIND: &str = Conditions::RESIZING;
    match (&status.activity, &status.record.trial) {
        (Activity::Waiting(hold), _) => {
            ConditionDraft::no(KIND, hold.reason(), format!("a change is wanted, but {hold}"))
        }
        (Activity::RollingOut, Some(trial)) => rollout(trial, status),
        (Activity::RollingOut, None) => {
            ConditionDraft::yes(KIND, "InProgress", "pods are being resized")
        }
        _ => ConditionDraft::no(KIND, "Idle", "no change is under way"),
    }
}

fn rollout(trial: &Trial, status: &WorkloadStatus) -> ConditionDraft {
    let (id, pods) = (trial.change.id, status.pods);
    let progress = format!(
        "change {id} is on {} of {}, unharmed for {}",
        pods.on_trial,
        counted(pods.running, "pod"),
        Period(trial.observed)
    );
    let (reason, next) = match trial.stage {
        RolloutPhase::Canary => ("Canary", "waiting for the observation period to pass".into()),
        RolloutPhase::Spreading => ("InProgress", "waiting for every pod to be observed".into()),
        RolloutPhase::AwaitingPromotion => (
            "AwaitingPromotion",
            format!(
                "to promote it, run: kubectl annotate --overwrite -n {} workloadsizing {} \
                 {PROMOTE_ANNOTATION}={id}",
                status.id.namespace,
                WorkloadSizing::name_for(&status.id)
            ),
        ),
    };
    ConditionDraft::yes(Conditions::RESIZING, reason, format!("{progress}; {next}"))
}

fn blocked(status: &WorkloadStatus) -> ConditionDraft {
    const KIND: &str = Conditions::RESIZE_BLOCKED;
    match status.held.iter().max_by_key(|held| held.count) {
        Some(outcome::HeldPods { hold, count }) => ConditionDraft::yes(
            KIND,
            hold.reason(),
            format!("for {}, {hold}", counted(*count, "pod")),
        ),
        None => ConditionDraft::no(KIND, "NothingHeld", "no pod is kept from its size"),
    }
}

fn degraded(status: &WorkloadStatus) -> ConditionDraft {
    if status.pods.crash_looping > 0 {
        let pods = counted(status.pods.crash_looping, "pod");
        let message = format!(
            "a container keeps exiting in {pods}; look at `kubectl logs --previous`, \
             since a runtime can exhaust its heap with no OOM kill"
        );
        return ConditionDraft::yes(Conditions::DEGRADED, Conditions::CRASH_LOOP, message);
    }
    let reverts = counted(status.record.reverts, "revert");
    let message = format!("{reverts} since a change last passed");
    if !status.degraded {
        return ConditionDraft::no(Conditions::DEGRADED, "FewReverts", message);
    }
    let message = format!(
        "{message}, so the cooldown is {} times as long; raise overhead or minAllowed",
        status.backoff
    );
    ConditionDraft::yes(Conditions::DEGRADED, "HighRevertRate", message)
}

fn agents(status: &WorkloadStatus) -> ConditionDraft {
    const KIND: &str = Conditions::AGENTS_REPORTING;
    match status.pods.unguarded {
        0 => ConditionDraft::yes(KIND, "AllPodsWatched", "an agent watches every pod"),
        count => {
            let pods = counted(count, "pod");
            let message = format!("no agent watches {pods}; look at the headroom-agent DaemonSet");
            ConditionDraft::no(KIND, "AgentSilent", message)
        }
    }
}

fn history_intact(fault: Option<String>) -> ConditionDraft {
    const KIND: &str = Conditions::HISTORY_INTACT;
    let Some(fault) = fault else {
        return ConditionDraft::yes(KIND, "Readable", "all stored state can be read");
    };
    ConditionDraft::no(
        KIND,
        "Unreadable",
        format!("{fault}. It is kept, and nothing is saved over it"),
    )
}
