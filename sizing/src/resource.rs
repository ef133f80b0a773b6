//! Picks one resource's part out of the things that have a part for each.

use headroom_model::{Amount, Bytes, Millicores};

use crate::{
    Hold,
    facts::{Capacity, ContainerFacts},
    node::{Claim, Share},
    recommend::{ResourceTuning, Tuning},
};

pub(crate) trait Sizable: Amount {
    fn tuning(tuning: &Tuning) -> &ResourceTuning<Self>;
    fn capacity(capacity: Capacity) -> Self;
    fn share(claim: &mut Claim) -> &mut Share<Self>;
    fn restarts_on_resize(container: &ContainerFacts) -> bool;
    fn capped_at(ceiling: Self) -> Hold;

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

    fn share(claim: &mut Claim) -> &mut Share<Self> {
        &mut claim.cpu
    }

    fn restarts_on_resize(container: &ContainerFacts) -> bool {
        container.restart_on_cpu_resize
    }

    fn capped_at(ceiling: Self) -> Hold {
        Hold::CpuCeiling(ceiling)
    }
}

impl Sizable for Bytes {
    fn tuning(tuning: &Tuning) -> &ResourceTuning<Self> {
        &tuning.memory
    }

    fn capacity(capacity: Capacity) -> Self {
        capacity.memory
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
}
