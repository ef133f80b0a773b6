//! Limits how far a stored undo record is trusted.
//!
//! The record is an annotation, which the pod's owner can write. So it is checked against what no
//! annotation can forge: the policy, the template, and the spec that it was found beside.

use headroom_model::{Allotment, Bytes, Millicores, Size};

use super::{Container, Pod};
use crate::{
    record::ContainerRecord,
    state::{Sizable, Workload, ceiling},
};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct UntrustedRecord {
    /// The original that the record claims. It is stored again unchanged, since it may be true.
    pub(super) original: Size,
    pub(super) spec: Size,
    /// Whether the baseline, last good size and raise have been checked, which is done once.
    wishes_checked: bool,
}

impl UntrustedRecord {
    pub(super) const fn new(original: Size, spec: Size) -> Self {
        Self { original, spec, wishes_checked: false }
    }
}

impl Pod {
    /// Clamps the sizes from the annotation to what the workload's policy and template allow, and
    /// works out the raises that they permit.
    pub(crate) fn verify_record(&mut self, workload: &Workload) {
        for container in &mut self.containers {
            let before = container.record.clone();
            container.verify_record::<Millicores>(workload);
            container.verify_record::<Bytes>(workload);
            if let Some(written) = workload.facts.template.get(&container.facts.name) {
                container.record.added.cpu &= written.size.cpu.request.is_none();
                container.record.added.memory &= written.size.memory.request.is_none();
            }
            if let Some(untrusted) = container.untrusted.as_mut().filter(|it| !it.wishes_checked) {
                untrusted.wishes_checked = true;
            }
            container.record.permitted = container.permitted(&workload.settings);
            container.record.share(&before);
        }
    }
}

impl Container {
    /// Returns the record to store, which keeps the original that the annotation claimed.
    pub(super) fn stored_record(&self) -> ContainerRecord {
        let original =
            self.untrusted.as_ref().map_or(self.record.original, |stored| stored.original);
        ContainerRecord { original, ..*self.record }
    }

    fn verify_record<A: Sizable>(&mut self, workload: &Workload) {
        let Some(untrusted) = &self.untrusted else { return };
        let (facts, settings, record) = (&workload.facts, &workload.settings, &mut *self.record);
        let tuning = A::tuning(&settings.container(&self.facts.name).tuning);
        let spec = A::of(&untrusted.spec);
        // An injected container, or a value that a LimitRange filled in, is in no template.
        let template = facts.template.get(&self.facts.name).map(|written| A::of(&written.size));
        let template = template.unwrap_or_default();
        // Only an annotation vouches for a written template's originals, so they lift no bound.
        let vouched = if facts.persisted.is_none() { template } else { Allotment::default() };
        let or_else = |template: Allotment<A>, value: Option<A>| Allotment {
            request: template.request.or(value),
            limit: template.limit.or(value),
        };
        let bounds = tuning.max_allowed.into_iter().chain(A::allowance(settings.ceiling));
        let believe = |stored: &Size, least: Allotment<A>, most: Allotment<A>| {
            spec.merge(A::of(stored), |_, stored| stored)
                .at_least(least.at_most(spec))
                .at_most(most.at_least(spec))
        };

        let minimum = Allotment::new(tuning.min_allowed, tuning.min_allowed);
        let least = or_else(template, Some(tuning.min_allowed));
        // The user's own resize may have gone below the template.
        let least = if record.pinned { least.at_most(minimum) } else { least };
        let original = believe(&untrusted.original, least, or_else(vouched, bounds.min()));
        *A::of_mut(&mut record.original) = original;
        if untrusted.wishes_checked {
            return;
        }

        let lowers_limits = tuning.controlled.moves_limits(self.guaranteed);
        let least = original.at_most(Allotment {
            request: minimum.request.filter(|_| tuning.allow_decrease),
            limit: minimum.limit.filter(|_| tuning.allow_decrease && lowers_limits),
        });
        let most = ceiling(original.at_least(spec), tuning).at_least(original);
        for size in [&mut record.baseline, &mut record.last_good] {
            *A::of_mut(size) = believe(size, least, most);
        }
        let raise = A::of_mut(&mut record.raise);
        *raise = raise.at_most(most.at_least(spec));
    }
}
