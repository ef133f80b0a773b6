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

macro_rules! sizable {
    ($amount:ident, $field:ident, $restarts:ident, $ceiling:ident) => {
        impl Sizable for $amount {
            fn tuning(tuning: &Tuning) -> &ResourceTuning<Self> {
                &tuning.$field
            }

            fn capacity(capacity: Capacity) -> Self {
                capacity.$field
            }

            fn capacity_mut(capacity: &mut Capacity) -> &mut Self {
                &mut capacity.$field
            }

            fn share(claim: &mut Claim) -> &mut Share<Self> {
                &mut claim.$field
            }

            fn restarts_on_resize(container: &ContainerFacts) -> bool {
                container.$restarts
            }

            fn capped_at(ceiling: Self) -> Hold {
                Hold::$ceiling(ceiling)
            }

            fn allowance(allowance: Allowance) -> Option<Self> {
                allowance.$field
            }

            fn range(ranges: &Ranges) -> &Range<Self> {
                &ranges.$field
            }
        }
    };
}

sizable!(Millicores, cpu, restart_on_cpu_resize, CpuCeiling);
sizable!(Bytes, memory, restart_on_memory_resize, MemoryCeiling);
