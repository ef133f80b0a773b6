//! An amount in two bytes, because a cluster's profiles hold tens of millions of them.

use std::{marker::PhantomData, num::NonZeroU16};

use headroom_model::Amount;
use serde::{Deserialize, Serialize};

const PRECISION_BITS: u32 = 10;

/// An amount rounded up to its leading bits, which overstates it by at most 0.1%.
///
/// Levels sort as their amounts do, and `Option<Level>` takes no more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Level<A>(NonZeroU16, PhantomData<A>);

impl<A: Amount> Level<A> {
    pub(super) fn of(amount: A) -> Self {
        let shift = (amount.get() | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
        let code = (u64::from(shift) << PRECISION_BITS) + amount.get().div_ceil(1 << shift);
        Self(NonZeroU16::MIN.saturating_add(code as u16), PhantomData)
    }

    pub(super) fn amount(self) -> A {
        let code = u64::from(self.0.get() - 1);
        let shift = (code >> PRECISION_BITS).saturating_sub(1);
        A::new((code - (shift << PRECISION_BITS)).saturating_mul(1 << shift))
    }
}

#[cfg(test)]
mod tests {
    use headroom_model::Bytes;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_level_never_understates_and_barely_overstates(raw: u64, shift in 0..64_u32) {
            let raw = raw >> shift;
            let stored = Level::of(Bytes(raw)).amount().0;
            prop_assert!((raw..=raw.saturating_add(raw / 1000)).contains(&stored));
        }

        #[test]
        fn levels_sort_as_their_amounts_do(low: u32, more: u32) {
            let (low, more) = (Bytes(low.into()), Bytes(more.into()));
            prop_assert!(Level::of(low) <= Level::of(low + more));
        }
    }
}
