//! The engine's state for one managed workload.
//!
//! A [`Workload`] holds its facts, settings, stored record and usage [`Profiles`]. It gives the
//! recommender a profile and the [`PodSizes`] of its pods, and gets advice for each container.

mod advice;
mod inheritance;
mod profiles;
mod raises;
mod replicas;
mod slots;
mod untried;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use headroom_model::{Allotment, Amount, ContainerName, Resource, Size, SmallMap, Timestamp};

pub(crate) use advice::PodSizes;

use crate::{
    facts::{GuardrailResult, WorkloadFacts, WorkloadId},
    outcome::{Cause, WorkloadStatus},
    profile::Profile,
    recommend::Tuning,
    record::{
        Change, ChangeId, ContainerRecord, Floor, HistoryEntry, Recordings, Revert, RolloutPhase,
        Slot, Stored, WorkloadRecord,
    },
    settings::{Mode, Settings},
    state::{Container, Node, Pod},
};
use profiles::Profiles;

/// How long a floor or an inherited raise lasts, which must span the daily peak that caused it.
const FLOOR_LIFETIME: Duration = Duration::from_hours(24);
/// A run that ends sooner than this, after another has ended, is part of a crash loop.
const SHORT_RUN: Duration = Duration::from_hours(1);
const MAX_DOUBLINGS: u32 = 4;
const DEGRADED_AFTER_REVERTS: u32 = 3;
const CHECKPOINT_INTERVAL: Duration = Duration::from_hours(1);
/// Memory that creeps up is stored each time that it has grown by this factor.
const PEAK_STEP: f64 = 1.1;

#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) id: WorkloadId,
    pub(crate) facts: WorkloadFacts,
    pub(crate) settings: Arc<Settings>,
    pub(crate) record: WorkloadRecord,
    pub(crate) profiles: Profiles,
    pub(crate) recordings: Recordings,
    pub(crate) reviewed_at: Timestamp,
    pub(crate) checkpoint_due: Timestamp,
    pub(crate) published: Option<Box<WorkloadStatus>>,
    /// The guardrails' latest result, with the change that it is about and its time.
    pub(crate) guardrails: Option<(ChangeId, GuardrailResult, Timestamp)>,
    pub(crate) eviction: Option<Eviction>,
    /// The user's request for a revert, until it has reached every pod.
    pub(crate) revert: Option<Revert>,
    /// The lower `minReplicas` that the next planned change is to give its HPA.
    pub(crate) next_min: Option<u32>,
}

/// The latest attempt to evict one of a workload's pods.
#[derive(Debug)]
pub(crate) struct Eviction {
    pub(crate) at: Timestamp,
    /// The index of each container that needs more, with its wanted size and the cause.
    pub(crate) wanted: Vec<(usize, Size, Cause)>,
    pub(crate) refusal: Option<String>,
    pub(crate) successor: Successor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Successor {
    Awaited,
    Sized,
    Unsized,
}

impl Workload {
    pub(crate) fn new(
        id: WorkloadId,
        facts: WorkloadFacts,
        settings: Arc<Settings>,
        stored: Stored,
        now: Timestamp,
    ) -> Self {
        let mut workload = Self {
            id,
            facts: WorkloadFacts::default(),
            settings: Arc::clone(&settings),
            record: stored.record,
            profiles: Profiles::default(),
            recordings: stored.recordings,
            reviewed_at: Timestamp::default(),
            checkpoint_due: now,
            published: None,
            guardrails: None,
            eviction: None,
            revert: None,
            next_min: None,
        };
        workload.profiles.merge(stored.checkpoints);
        workload.update(facts, settings, now);
        workload.schedule_checkpoint(now);
        workload
    }

    pub(crate) fn update(&mut self, facts: WorkloadFacts, settings: Arc<Settings>, now: Timestamp) {
        let sizing = |settings: &Settings, slot: &Slot| {
            let container = settings.container(&slot.container);
            (container.excluded, container.tuning.clone())
        };
        let is_retuned = |slot| sizing(&self.settings, slot) != sizing(&settings, slot);
        let retuned = self.profiles.slots().any(is_retuned);
        let restoring = settings.mode == Mode::Restore;
        // Sizes that were worked out under other settings must not reach any more pods.
        if retuned || restoring || !settings.mode.changes_pods() {
            self.record.trial = None;
        }
        if retuned || restoring {
            self.record.accepted = None;
        }
        if restoring {
            self.record.raises.clear();
        }
        // Just after an HPA has scaled, the usage in its status is that of the old replica count.
        let mut metrics = self.facts.scaling.iter().zip(&facts.scaling);
        let mut hpas = self.facts.hpa.iter().zip(&facts.hpa);
        if metrics.any(|(old, new)| old.position != new.position)
            || hpas.any(|(old, new)| old.tuning.lowered_min != new.tuning.lowered_min)
        {
            self.record.cooldown_from = Some(now);
        }
        self.facts = facts;
        self.settings = settings;
        self.follow_template(now);
    }

    /// Reacts to a changed template. A new image may need another size, and the user's edit wins.
    fn follow_template(&mut self, now: Timestamp) {
        let template: SmallMap<_, _> = (self.facts.template.iter())
            .map(|(name, container)| (name.clone(), (container.image.clone(), container.size)))
            .collect();
        for (name, (old_image, old_size)) in &std::mem::replace(&mut self.record.template, template)
        {
            let Some(new) = self.facts.template.get(name) else { continue };
            if new.image != *old_image {
                self.profiles.edit_all(name, |profile| profile.restart_confidence(now));
            }
            if new.size != *old_size {
                self.record.cooldown_from = Some(now);
                self.record.raises.retain(|slot, _| slot.container != *name);
                if let Some(accepted) = &mut self.record.accepted {
                    accepted.sizes.retain(|slot, _| slot.container != *name);
                }
            }
            if new.image != *old_image || new.size != *old_size {
                self.record.trial = None;
                self.record.floors.retain(|slot, _| slot.container != *name);
            }
        }
    }

    /// Whether it has history or a record that has not been published.
    pub(crate) fn has_unsaved(&self) -> bool {
        self.profiles.has_unsaved() || self.has_new_record()
    }

    pub(crate) fn has_new_record(&self) -> bool {
        self.published.as_ref().is_some_and(|published| published.record != self.record)
    }

    pub(crate) fn tuning(&self, slot: &Slot) -> &Tuning {
        &self.settings.container(&slot.container).tuning
    }

    /// Returns the accepted change, unless OneShot sizes each pod by itself.
    pub(crate) fn accepted_for_all(&self) -> Option<&Change> {
        self.record.accepted.as_ref().filter(|_| self.settings.mode != Mode::OneShot)
    }

    /// Whether running pods get planned changes. A Job's pods are never shrunk while they run.
    pub(crate) fn plans_changes(&self) -> bool {
        self.settings.mode.changes_pods() && !self.id.kind.is_batch()
    }

    /// How long a pod is watched after a planned change.
    pub(crate) fn observation_period(&self) -> Duration {
        match (self.settings.mode, &self.record.trial) {
            (Mode::Canary(canary), Some(trial)) if trial.stage != RolloutPhase::Spreading => {
                canary.observation
            }
            _ => self.settings.observation,
        }
    }

    /// Whether the container is in a crash loop. That lasts until a run has been twice as long as
    /// the last one.
    pub(crate) fn keeps_exiting(&self, container: &Container, now: Timestamp) -> bool {
        let facts = &container.facts;
        let exits = facts.restarts.saturating_add(facts.running_since.is_none().into());
        container.own_exit().is_some_and(|exit| {
            let proof = (exit.ran * 2).max(self.settings.observation);
            exits >= 2
                && exit.ran < SHORT_RUN
                && (exit.failed || !self.runs_to_completion(container))
                && facts.running_since.is_none_or(|since| now.since(since) < proof)
        })
    }

    pub(crate) fn runs_to_completion(&self, container: &Container) -> bool {
        self.id.kind.is_batch() || container.facts.role.is_init()
    }

    pub(crate) fn has_crash_loop(&self, pod: &Pod, now: Timestamp) -> bool {
        pod.containers.iter().any(|container| self.keeps_exiting(container, now))
    }

    pub(crate) fn backoff(&self) -> u32 {
        1 << self.record.reverts.min(MAX_DOUBLINGS)
    }

    pub(crate) fn is_degraded(&self) -> bool {
        self.record.reverts >= DEGRADED_AFTER_REVERTS
    }

    pub(crate) fn cooldown_end(&self) -> Option<Timestamp> {
        Some(self.record.cooldown_from? + self.settings.cooldown.saturating_mul(self.backoff()))
    }

    /// Marks a change as reverted. It counts as one revert, however many pods had the change.
    pub(crate) fn fail(&mut self, change: ChangeId, now: Timestamp) {
        self.record.trial.take_if(|trial| trial.change.id == change);
        self.record.accepted.take_if(|accepted| accepted.id == change);
        if self.record.reverted.replace(change) != Some(change) {
            self.record.reverts = self.record.reverts.saturating_add(1);
            self.record.cooldown_from = Some(now);
        }
    }

    /// Keeps planned changes at least halfway from the size that failed to the one that did not.
    pub(crate) fn set_floor(
        &mut self,
        slot: &Slot,
        record: &ContainerRecord,
        harmed: Option<Resource>,
        now: Timestamp,
    ) {
        fn halfway<A: Amount>(record: &ContainerRecord, harmed: Option<Resource>) -> Allotment<A> {
            let (failed, good) = (A::of(&record.baseline), A::of(&record.last_good));
            let between = |failed: Option<A>, good: Option<A>| {
                let (failed, good) = failed.zip(good).filter(|(failed, good)| failed < good)?;
                let middle = A::new(failed.get().midpoint(good.get())).round_up_to(A::LIMIT_STEP);
                harmed.is_none_or(|harmed| harmed == A::RESOURCE).then_some(middle.min(good))
            };
            Allotment {
                request: between(failed.request, good.request),
                limit: between(failed.limit, good.limit),
            }
        }
        let size = Size { cpu: halfway(record, harmed), memory: halfway(record, harmed) };
        // What Headroom added is kept no longer than the usage that called for it.
        let window = self.tuning(slot).history.window;
        let is_added = record.original.is_below(size);
        let lifetime = if is_added { FLOOR_LIFETIME.min(window) } else { FLOOR_LIFETIME };
        raise_floor(&mut self.record.floors, slot, size, now + lifetime);
    }

    /// Ends the trial, drops an accepted change that is below `size`, and makes `size` a floor.
    pub(crate) fn keep_at_least(&mut self, slot: &Slot, size: Size, now: Timestamp) {
        self.record.trial = None;
        let is_below = |planned: &Size| planned.is_below(size);
        self.record.accepted.take_if(|change| change.sizes.get(slot).is_some_and(is_below));
        self.record.cooldown_from = Some(now);
        raise_floor(&mut self.record.floors, slot, size, now + FLOOR_LIFETIME);
    }

    /// Keeps the increases of an accepted change, and drops its reductions. The change gets a new
    /// ID, so that a template which it was written to is written again.
    pub(crate) fn accept_uncut(&mut self, accepted: Option<Change>, now: Timestamp) {
        let uncut = |(slot, size): (&Slot, &Size)| {
            Some((slot.clone(), size.at_least(self.facts.template.get(&slot.container)?.size)))
        };
        self.record.accepted = accepted.map(|Change { id, sizes }| Change {
            id: ChangeId(now.max(id.0) + Duration::from_millis(1)),
            sizes: sizes.iter().filter_map(uncut).collect(),
        });
    }

    /// Adds to the container's profiles. An OOM kill or a higher memory peak must survive a crash,
    /// so it makes a checkpoint due at once.
    pub(crate) fn add_usage(
        &mut self,
        (container, node): (&Container, &Node),
        now: Timestamp,
        add: impl Fn(&mut Profile),
    ) {
        let slot = self.shared_slot(container, node);
        let from = now - self.tuning(&slot).history.window;
        self.own_slot(container).and_then(|own| self.profiles.edit(own)).map(&add);
        let Some(profile) = self.profiles.edit(slot) else { return };
        let marks = |Profile { memory, .. }: &Profile| {
            let peak =
                memory.fatal_peak_since(from).map(|peak| (peak.get() as f64).log(PEAK_STEP) as u32);
            (memory.kills.since(from), peak)
        };
        let (kill, peak) = marks(profile);
        add(profile);
        let (new_kill, new_peak) = marks(profile);
        if new_kill > kill || (peak.is_some() && new_peak > peak) {
            self.checkpoint_due = now;
        }
    }

    /// Restarts one resource's planned changes from the original size.
    pub(crate) fn forget_size<A: Amount>(
        &mut self,
        container: &ContainerName,
        original: Allotment<A>,
        now: Timestamp,
    ) {
        let sizes = self.record.accepted.iter_mut().flat_map(|accepted| accepted.sizes.iter_mut());
        for (_, size) in sizes.filter(|(slot, _)| slot.container == *container) {
            *A::of_mut(size) = original;
        }
        self.record.trial = None;
        self.record.cooldown_from = Some(now);
    }

    pub(crate) fn log(&mut self, entry: HistoryEntry) {
        self.record.history.log(entry, self.record.trial.is_some());
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        self.record.floors.retain(|_, floor| floor.until > now);
        self.record.raises.retain(|_, raise| raise.until > now);
        self.recordings.expire(now);
        self.record.storm_until.take_if(|until| *until <= now);
        if self.cooldown_end().is_some_and(|end| now.since(end) > FLOOR_LIFETIME) {
            self.record.reverts = 0;
        }
    }

    /// Schedules the next checkpoint. Each workload has its own offset, so that writes are spread.
    pub(crate) fn schedule_checkpoint(&mut self, now: Timestamp) {
        let window = self.settings.containers.tuning.history.window;
        let interval = CHECKPOINT_INTERVAL.min(window).as_secs().max(1);
        let mut hasher = DefaultHasher::new();
        self.id.hash(&mut hasher);
        let into_interval = now.unix_seconds().wrapping_add(hasher.finish() % interval) % interval;
        self.checkpoint_due = now + Duration::from_secs(interval - into_interval);
    }
}

/// Raises a floor and starts its lifetime anew, unless it is that high already.
fn raise_floor(floors: &mut BTreeMap<Slot, Floor>, slot: &Slot, size: Size, until: Timestamp) {
    let slot = slot.shared();
    let old = floors.get(&slot).copied().unwrap_or(Floor { size: Size::default(), until });
    let size = old.size.union(size);
    if size != old.size {
        floors.insert(slot, Floor { size, until: until.max(old.until) });
    }
}
