//! What Headroom says about a workload. Its size does not grow with replicas.

use std::collections::BTreeMap;

use headroom_model::{Capacity, Size, SmallMap};

use crate::{
    facts::{Role, WorkloadId},
    outcome::{Hold, Reach},
    profile::CheckpointError,
    recommend::{Collecting, Recommendation},
    record::{Recordings, Slot, WorkloadRecord},
};

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadStatus {
    pub id: WorkloadId,
    pub activity: Activity,
    /// Whether changes keep being reverted. The cooldown is `backoff` times the policy's.
    pub degraded: bool,
    pub backoff: u32,
    pub pods: PodCounts,
    /// Why some pods do not have the size that is wanted for them, one entry per reason.
    pub held: Vec<HeldPods>,
    /// The advice for each container. It is empty in Observe mode.
    pub advice: SmallMap<Slot, Advice>,
    pub hpa: Option<HpaAdvice>,
    pub record: WorkloadRecord,
    /// Whether the record differs from the last one published. The next leader would act on it.
    pub has_new_record: bool,
    pub recordings: Recordings,
    /// The checkpoints to store now, usually none. The others stay as they are.
    pub checkpoints: BTreeMap<Slot, Vec<u8>>,
    /// Slots whose history has expired, and whose checkpoints can go.
    pub expired: Vec<Slot>,
    /// Stored checkpoints that could not be read. They are never among `checkpoints`.
    pub unreadable: BTreeMap<Slot, CheckpointError>,
}

impl WorkloadStatus {
    /// The status of a steady workload of which nothing else is known.
    pub fn new(id: WorkloadId) -> Self {
        Self {
            id,
            activity: Activity::Steady,
            degraded: false,
            backoff: 1,
            pods: PodCounts::default(),
            held: Vec::new(),
            advice: SmallMap::default(),
            hpa: None,
            record: WorkloadRecord::default(),
            has_new_record: false,
            recordings: Recordings::default(),
            checkpoints: BTreeMap::new(),
            expired: Vec::new(),
            unreadable: BTreeMap::new(),
        }
    }

    /// Whether this status differs enough from `old` to be worth a write. Figures that drift with
    /// every summary wait for the next checkpoint, unless they have drifted far.
    pub(crate) fn is_news_after(&self, old: &Self) -> bool {
        let same_activity = match (&self.activity, &old.activity) {
            (Activity::Collecting(new), Activity::Collecting(old)) => {
                new.need == old.need && new.have.abs_diff(old.have) < new.need / 4
            }
            (new, old) => new == old,
        };
        let mut advice = self.advice.values().zip(old.advice.values());
        !same_activity
            || self.advice.keys().ne(old.advice.keys())
            || advice.any(|(new, old)| !new.is_much_like(old))
            || (self.pods, &self.held, &self.record) != (old.pods, &old.held, &old.record)
            || self.hpa.map(HpaAdvice::without_figures) != old.hpa.map(HpaAdvice::without_figures)
            || (&self.unreadable, &self.recordings) != (&old.unreadable, &old.recordings)
    }
}

/// What the workload is doing or waiting for.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    NoPods,
    /// The mode is Observe.
    Gathering,
    Collecting(Collecting),
    /// The mode is Recommend, or the workload's running pods get no planned changes.
    Recommending,
    /// The pods have the recommended size, or are as near to it as they can get.
    Steady,
    /// A change is wanted, but held.
    Waiting(Hold),
    /// A change is being rolled out. [`WorkloadRecord::trial`] has the phase.
    RollingOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub running: u32,
    /// The pods that differ from their original size.
    pub resized: u32,
    /// The pods that have the change on trial.
    pub on_trial: u32,
    /// The pods on nodes whose agent is not reporting.
    pub unguarded: u32,
    /// The pods with a container in a crash loop.
    pub crash_looping: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldPods {
    /// The hold of one of the pods. The others have the same reason.
    pub hold: Hold,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub role: Role,
    pub original: Size,
    /// The planned size that the pods have now, or the largest if they differ.
    pub current: Size,
    /// The size in the pods' specs, raises included, or the largest if they differ.
    pub in_force: Size,
    pub raises: Raises,
    pub recommendation: Recommendation,
    pub replicas: u32,
    pub reach: Reach,
}

/// What tuning the workload's HPA has done, and what it could still do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HpaAdvice {
    pub written_min: u32,
    pub min: u32,
    pub reachable_min: u32,
    /// The tuned target as a utilisation of the planned requests.
    pub target_percent: Option<u32>,
    /// Which of the two opt-ins are missing.
    pub lacks_policy: bool,
    pub lacks_annotation: bool,
    /// What would be freed at the present load, beyond the reachable sizes.
    pub freed: Capacity,
    pub monthly_savings: f64,
}

impl HpaAdvice {
    fn without_figures(self) -> Self {
        Self { freed: Capacity::default(), monthly_savings: 0.0, ..self }
    }
}

/// The reasons for which some pod has more than its planned size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them can hold at once")]
pub struct Raises {
    pub startup: bool,
    pub contention: bool,
    pub throttling: bool,
    pub memory: bool,
}

impl Raises {
    pub(crate) const fn or(self, other: Self) -> Self {
        Self {
            startup: self.startup || other.startup,
            contention: self.contention || other.contention,
            throttling: self.throttling || other.throttling,
            memory: self.memory || other.memory,
        }
    }
}

impl Advice {
    fn is_much_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.recommendation, &other.recommendation);
        (self.original, self.current, self.in_force, self.raises, self.replicas)
            == (other.original, other.current, other.in_force, other.raises, other.replicas)
            && ours.runtime == theirs.runtime
            && ours.collecting.is_some() == theirs.collecting.is_some()
            && ours.target.is_near(theirs.target)
            && self.reach.is_much_like(&other.reach)
    }
}
