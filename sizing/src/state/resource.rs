//! Selects the CPU or the memory field of types that have both, so that a rule is written once.

use headroom_model::{Amount, Bytes, Capacity, Millicores};

use crate::{
    facts::{ContainerFacts, Range, Ranges},
    outcome::Hold,
    recommend::{ResourceTuning, Tuning},
    settings::Allowance,
    state::{Claim, Share},
};

pub(crate) trait Sizable: Amount {
    fn tuning(tuning: &Tuning) -> &ResourceTuning<Self>;
    fn capacity(capacity: Capacity) -> Self;
    fn capacity_mut(capacity: &mut Capacity) -> &mut Self;
    fn share(claim: &mut Claim) -> &mut Share<Self>;
    fn restarts_on_resize(container: &ContainerFacts) -> bool;
    fn capped_at(ceiling: Self) -> Hold;
    fn allowance(allowance: Allowance) -> Option<Self>;
    fn range(ranges: &Ranges) -> &Range<Self>;

    /// Whether two limits are the same but for the rounding of the runtime and the kernel.
    fn is_about(self, other: Self) -> bool {
        self.get().abs_diff(other.get()) < Self::LIMIT_STEP.get()
    }
}

impl Sizable for Millicores {
    fn tuning(tuning: &Tuning) -> &ResourceTuning<Self> {
        &tuning.cpu
    }

    fn capacity(capacity: Capacity) -> Self {
        capacity.cpu
    }

    fn capacity_mut(capacity: &mut Capacity) -> &mut Self {
        &mut capacity.cpu
    }

    fn share(claim: &mut Claim) -> &mut Share<Self> {
        &mut claim.cpu
    }

    fn restarts_on_resize(container: &ContainerFacts) -> bool {
        container.restart_on_cpu_resize
    }

    fn capped_at(ceiling: Self) -> Hold {
        Hold::CpuCeiling(ceiling)
    }

    fn allowance(allowance: Allowance) -> Option<Self> {
        allowance.cpu
    }

    fn range(ranges: &Ranges) -> &Range<Self> {
        &ranges.cpu
    }
}

impl Sizable for Bytes {
    fn tuning(tuning: &Tuning) -> &ResourceTuning<Self> {
        &tuning.memory
    }

    fn capacity(capacity: Capacity) -> Self {
        capacity.memory
    }

    fn capacity_mut(capacity: &mut Capacity) -> &mut Self {
        &mut capacity.memory
    }

    fn share(claim: &mut Claim) -> &mut Share<Self> {
        &mut claim.memory
    }

    fn restarts_on_resize(container: &ContainerFacts) -> bool {
        container.restart_on_memory_resize
    }

    fn capped_at(ceiling: Self) -> Hold {
        Hold::MemoryCeiling(ceiling)
    }

    fn allowance(allowance: Allowance) -> Option<Self> {
        allowance.memory
    }

    fn range(ranges: &Ranges) -> &Range<Self> {
        &ranges.memory
    }
}
