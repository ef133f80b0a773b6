//! Rounds amounts to values that people would write.

use headroom_model::Amount;

/// Rounds up to the coarsest multiple of 1, 5, 10, 50, … `m` or `Mi` that adds at most a fortieth:
/// `83m`, `235m`, `470Mi`, `2150Mi`.
pub(super) fn round_up<A: Amount>(amount: A) -> A {
    let most = (amount.get() / A::UNIT.get() / 40).max(1);
    let power = 10_u64.pow(most.ilog10());
    let step = if most / power >= 5 { power * 5 } else { power };
    amount.round_up_to(A::new(A::UNIT.get().saturating_mul(step)))
}

#[cfg(test)]
mod tests {
    use headroom_model::{Bytes, Millicores};

    use super::*;

    #[test]
    fn values_are_rounded_up_to_few_digits() {
        let rounded = [0, 7, 83, 100, 121, 231, 461, 991, 1201, 2001].map(Millicores).map(round_up);
        assert_eq!(rounded, [0, 7, 83, 100, 121, 235, 470, 1000, 1210, 2050].map(Millicores));
        assert_eq!(round_up(Bytes(1)), Bytes::mib(1));
        assert_eq!(round_up(Bytes(345_000_000)), Bytes::mib(330));
    }
}
