//! Values that people would write.

use headroom_model::Amount;

/// Up to two leading digits of `m` or `Mi`, or to a half where the first is a one: `85m`, `125m`,
/// `340Mi`, `1250Mi`. Past `20m` or `20Mi` that adds at most 5%.
pub(super) fn round_up<A: Amount>(amount: A) -> A {
    let units = amount.get().div_ceil(A::UNIT.get());
    let step = match 10_u64.pow((units / 10).checked_ilog10().unwrap_or(0)) {
        step if step > 1 && units / step < 20 => step / 2,
        step => step,
    };
    amount.round_up_to(A::new(A::UNIT.get().saturating_mul(step)))
}

#[cfg(test)]
mod tests {
    use headroom_model::{Bytes, Millicores};

    use super::*;

    #[test]
    fn values_are_rounded_up_to_few_digits() {
        let rounded = [0, 7, 83, 100, 121, 196, 231, 991, 1201, 2001].map(Millicores).map(round_up);
        assert_eq!(rounded, [0, 7, 83, 100, 125, 200, 240, 1000, 1250, 2100].map(Millicores));
        assert_eq!(round_up(Bytes(1)), Bytes::mib(1));
        assert_eq!(round_up(Bytes(345_000_000)), Bytes::mib(330));
    }
}
