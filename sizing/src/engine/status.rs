//! Describes a workload for its `WorkloadSizing`.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::repeat,
};

use headroom_model::{PodUid, SmallMap, Timestamp};

use crate::{
    autoscale,
    outcome::{Activity, Advice, HeldPods, Hold, PodCounts, WorkloadStatus},
    plan::{brake, probe},
    recommend::Collecting,
    record::Slot,
    rollout::Progress,
    settings::Mode,
    state::{Cluster, Workload},
};

/// Builds the status after a review, without checkpoints.
pub(super) fn status(
    cluster: &Cluster,
    workload: &Workload,
    (advice, collecting): (SmallMap<Slot, Advice>, Option<Collecting>),
    Progress { waiting, passed_over }: Progress,
    now: Timestamp,
) -> WorkloadStatus {
    let (id, mode) = (&workload.id, workload.settings.mode);
    let pods = count_pods(cluster, workload, now);
    let passed_over = || passed_over.iter().map(|(uid, hold)| (uid, hold));
    let own = || cluster.live_pods(id).flat_map(|(pod, _)| repeat(pod.uid()).zip(&pod.holds));
    let holds = || own().chain(passed_over());
    let activity = match (waiting, collecting) {
        _ if pods.running == 0 && !id.kind.is_batch() => Activity::NoPods,
        _ if mode == Mode::Observe => Activity::Gathering,
        (Some(hold), _) => Activity::Waiting(hold),
        _ if mode == Mode::Restore && pods.resized > 0 => {
            least(holds()).map_or(Activity::RollingOut, Activity::Waiting)
        }
        _ if workload.record.trial.is_some() => Activity::RollingOut,
        (None, Some(collecting)) => Activity::Collecting(collecting),
        _ if advice.is_empty() && pods.running == 0 => Activity::NoPods,
        _ if !workload.plans_changes() => Activity::Recommending,
        _ => least(passed_over()).map_or(Activity::Steady, Activity::Waiting),
    };
    let watched = cluster.live_pods(id).filter(|(_, node)| node.is_watched(now));
    let of_agents = watched.flat_map(|(pod, node)| {
        let obstacles = [brake::obstacle, probe::obstacle].into_iter();
        repeat(pod.uid()).zip(obstacles.filter_map(move |find| find(&workload.settings, pod, node)))
    });
    let holds = holds().chain(of_agents);
    WorkloadStatus {
        id: id.clone(),
        activity,
        degraded: workload.is_degraded(),
        backoff: workload.backoff(),
        pods,
        held: count_held(holds),
        hpa: autoscale::advise(cluster, workload, &advice, now),
        advice,
        record: workload.record.clone(),
        has_new_record: workload.has_new_record(),
        recordings: workload.recordings.clone(),
        checkpoints: BTreeMap::new(),
        expired: Vec::new(),
        unreadable: workload.profiles.errors(),
    }
}

fn count_pods(cluster: &Cluster, workload: &Workload, now: Timestamp) -> PodCounts {
    let trial = workload.record.trial.as_ref().map(|trial| trial.change.id);
    let mut counts = PodCounts::default();
    for (pod, node) in cluster.live_pods(&workload.id) {
        counts.running += 1;
        counts.resized += u32::from(pod.is_resized());
        counts.on_trial += u32::from(trial.is_some_and(|trial| pod.has_change(trial)));
        counts.unguarded += u32::from(!node.is_watched(now));
        counts.crash_looping += u32::from(workload.has_crash_loop(pod, now));
    }
    counts
}

fn least<'a>(holds: impl Iterator<Item = (&'a PodUid, &'a Hold)>) -> Option<Hold> {
    holds.map(|(_, hold)| hold).min().cloned()
}

/// Counts the pods held for each reason. A pod counts once, however many of its values are held.
fn count_held<'a>(holds: impl Iterator<Item = (&'a PodUid, &'a Hold)>) -> Vec<HeldPods> {
    let (mut by_reason, mut counted) = (BTreeMap::new(), BTreeSet::new());
    for (_, hold) in holds.filter(|&(uid, hold)| counted.insert((uid, hold.reason()))) {
        let first = || HeldPods { hold: hold.clone(), count: 0 };
        by_reason.entry(hold.reason()).or_insert_with(first).count += 1;
    }
    by_reason.into_values().collect()
}
