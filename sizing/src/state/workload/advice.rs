//! Asks the recommender about each of a workload's containers.

use std::collections::BTreeMap;

use headroom_model::{Bytes, Evidence, Size, SmallMap, Timestamp};

use super::Workload;
use crate::{
    facts::{Role, TemplateContainer},
    outcome::{Advice, Raises, Reach},
    profile::Profile,
    recommend::{Claims, Collecting, Recommendation, Subject, recommend},
    record::Slot,
    state::{Container, Node, Pod, Shortage, qos::QosClass},
};

/// The sizes that a set of pods has, per slot.
#[derive(Debug, Default)]
pub(crate) struct PodSizes(BTreeMap<Slot, Sizes>);

#[derive(Clone, Copy, Debug, Default)]
struct Sizes {
    original: Size,
    /// The largest baseline, or `None` if the user has resized every pod in place.
    baseline: Option<Size>,
    role: Role,
    guaranteed: bool,
    replicas: u32,
    in_force: Size,
    raises: Raises,
}

impl PodSizes {
    pub(crate) fn of<'a>(
        workload: &Workload,
        pods: impl IntoIterator<Item = (&'a Pod, &'a Node)>,
    ) -> Self {
        let mut sizes = Self::default();
        for (pod, node) in pods {
            sizes.add(workload, pod, node);
        }
        sizes
    }

    fn add(&mut self, workload: &Workload, pod: &Pod, node: &Node) {
        for container in &pod.containers {
            let sizes = self.0.entry(workload.slot(container, node)).or_default();
            sizes.replicas += 1;
            sizes.guaranteed |= container.guaranteed;
            sizes.role = container.facts.role;
            sizes.in_force = sizes.in_force.union(container.facts.spec);
            sizes.raises = sizes.raises.or(container.raises());
            if sizes.baseline.is_none() {
                sizes.original = container.record.written();
            }
            if !container.record.pinned {
                sizes.original = sizes.original.union(container.record.written());
                sizes.baseline =
                    Some(sizes.baseline.unwrap_or_default().union(container.record.baseline));
            }
        }
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.0.keys()
    }
}

impl Workload {
    /// Returns the advice for each slot that has any, without its reach. It also returns the
    /// progress of the slot with the least history, if any is still collecting.
    pub(crate) fn advise(
        &self,
        pod_sizes: &PodSizes,
        now: Timestamp,
    ) -> (SmallMap<Slot, Advice>, Option<Collecting>) {
        // Between a CronJob's runs, or scaled to zero, the template stands in for the pods.
        let is_idle = |slot: &&Slot| pod_sizes.0.is_empty() && slot.ordinal().is_none();
        let idle = self.profiles.slots().filter(is_idle).filter_map(|slot| {
            let &TemplateContainer { role, size: original, .. } =
                self.facts.template.get(&slot.container)?;
            Some((
                slot,
                Sizes {
                    original,
                    role,
                    guaranteed: self.is_guaranteed_in_template(role),
                    ..Sizes::default()
                },
            ))
        });
        let mut advice = Vec::new();
        let mut least: Option<Collecting> = None;
        for (slot, sizes) in pod_sizes.0.iter().map(|(slot, sizes)| (slot, *sizes)).chain(idle) {
            if self.settings.container(&slot.container).excluded {
                continue;
            }
            let Sizes { original, baseline, role, guaranteed, replicas, in_force, raises } = sizes;
            let current = self.accepted_size(slot).or(baseline).unwrap_or(original);
            let result = self.recommend(
                slot,
                Subject {
                    current,
                    original,
                    guaranteed,
                    is_init: role.is_init(),
                    ..<_>::default()
                },
                now,
            );
            let collecting = result.as_ref().map_or_else(Some, |found| found.collecting.as_ref());
            // Pods may go for weeks without a start.
            let collecting = collecting.filter(|_| !role.is_init());
            least = least.into_iter().chain(collecting.copied()).min_by_key(|known| known.have);
            if let Ok(recommendation) = result {
                let in_force = if replicas == 0 { current } else { in_force };
                let reach = Reach::default();
                let found = Advice {
                    role,
                    original,
                    current,
                    in_force,
                    raises,
                    recommendation,
                    replicas,
                    reach,
                };
                advice.push((slot.clone(), found));
            }
        }
        (advice.into_iter().collect(), least)
    }

    fn is_guaranteed_in_template(&self, role: Role) -> bool {
        let is_shared = self.facts.has_pod_level_resources();
        let counts = |role| !is_shared || role == Role::Pod;
        let sizes = self.facts.template.values().filter(|written| counts(written.role));
        counts(role) && QosClass::of(sizes.map(|written| &written.size)) == QosClass::Guaranteed
    }

    /// Returns the accepted size. The pods may mislead: a new one briefly has the template's.
    pub(super) fn accepted_size(&self, slot: &Slot) -> Option<Size> {
        let spreads = self.settings.mode.spreads();
        self.record.accepted.as_ref().filter(|_| spreads)?.sizes.get(slot).copied()
    }

    fn recommend(
        &self,
        slot: &Slot,
        sizes: Subject,
        now: Timestamp,
    ) -> Result<Recommendation, Collecting> {
        let moves_limit = self.tuning(slot).memory.controlled.moves_limits(sizes.guaranteed);
        let has_peers = slot.ordinal().is_some() && moves_limit;
        let shared = has_peers.then(|| self.recommend(&slot.shared(), sizes, now));
        let for_hpa = self.tuned_hpa().map(|hpa| {
            let lowered = self.next_min.or(self.record.lowered_min().map(|min| min.to));
            let min = lowered.unwrap_or(hpa.tuning.written_min);
            self.least_for_hpa((&slot.container, sizes.original), min, now)
        });
        let subject = Subject {
            for_hpa: for_hpa.unwrap_or_default(),
            scales_out: self.tuned_hpa().is_some_and(|hpa| hpa.replicas < hpa.max_replicas),
            floor: self.record.floor(slot),
            peer_limit: shared.and_then(Result::ok).and_then(|shared| shared.target.memory.limit),
            claims: self.claims(slot),
            external: self.facts.external.get(&slot.container).copied(),
            ..sizes
        };
        let empty = Profile::default();
        recommend(self.profiles.get(slot).unwrap_or(&empty), &subject, self.tuning(slot), now)
    }

    /// Whether this is a shortage of cache that more room has been shown not to ease.
    pub(crate) fn is_futile(
        &self,
        container: &Container,
        node: &Node,
        evidence: Evidence,
        now: Timestamp,
    ) -> bool {
        Shortage::of(evidence, container.facts.spec.memory.limit).is_some()
            && self.streams_files(&self.shared_slot(container, node), now)
    }

    /// Whether a raise for cache has failed to help within the history window.
    pub(crate) fn streams_files(&self, slot: &Slot, now: Timestamp) -> bool {
        let futile_at = self.profiles.get(slot).and_then(|profile| profile.memory.futile_raise_at);
        futile_at.is_some_and(|at| now.since(at) < self.tuning(slot).history.window)
    }

    fn claims(&self, slot: &Slot) -> Claims {
        self.facts.template.get(&slot.container).map(|written| written.claims).unwrap_or_default()
    }

    /// Returns the least memory limit that is safe for the heap which this run took at its start.
    pub(crate) fn least_limit_for(
        &self,
        container: &Container,
        node: &Node,
        now: Timestamp,
    ) -> Option<Bytes> {
        // A resize that restarts the container also sizes its heap again.
        let started_with =
            container.started_with.filter(|_| !container.facts.restart_on_memory_resize)?;
        let slot = self.shared_slot(container, node);
        let tuning = self.tuning(&slot);
        let from = now - tuning.history.window;
        let memory = self.profiles.get(&slot).map(|profile| &profile.memory);
        let seen = memory.map(|memory| memory.runtime_since(from)).unwrap_or_default();
        let peak = memory.and_then(|memory| memory.fatal_peak_since(from)).unwrap_or_default();
        let claims = self.claims(&slot).with(seen, tuning.runtime);
        claims.least_limit(started_with, peak).map(|(_, least)| least)
    }

    /// Returns the size that `steps` picks from each recommendation, above the slot's floor. A slot
    /// with too little history keeps its accepted size.
    pub(crate) fn sizes_after(
        &self,
        advice: &SmallMap<Slot, Advice>,
        steps: fn(&Recommendation) -> Size,
    ) -> SmallMap<Slot, Size> {
        let next = |(slot, advice): (&Slot, &Advice)| {
            let found = &advice.recommendation;
            let size =
                if found.collecting.is_some() { self.accepted_size(slot)? } else { steps(found) };
            Some((slot.clone(), self.record.above_floor(slot, size, advice.current)))
        };
        advice.iter().filter_map(next).collect()
    }

    /// The baselines that a change to `sizes` asks of a pod.
    pub(crate) fn baselines_for(
        &self,
        pod: &Pod,
        node: &Node,
        sizes: &SmallMap<Slot, Size>,
    ) -> Vec<Size> {
        let baseline = |container: &Container| {
            let (slot, record) = (self.slot(container, node), &container.record);
            let is_too_late = container.facts.role.is_init() && pod.exists();
            let Some(&size) = sizes.get(&slot).filter(|_| !record.pinned && !is_too_late) else {
                return record.baseline;
            };
            let planned = self.tuning(&slot).baseline(size, record.baseline, container.guaranteed);
            self.record.above_floor(&slot, planned, record.baseline)
        };
        pod.containers.iter().map(baseline).collect()
    }
}
