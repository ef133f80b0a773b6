//! CPU, memory and shares, as types.

use std::{
    fmt,
    hash::Hash,
    iter::Sum,
    ops::{Add, AddAssign, Sub, SubAssign},
    str::FromStr,
};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Allotment, Limit, Limits, Quantity, QuantityError, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
}

/// Some amount of one resource, so that a rule for both is written once.
///
/// Arithmetic saturates. Text, in both directions and in serde, is a Kubernetes quantity.
pub trait Amount:
    Copy
    + Default
    + Ord
    + Hash
    + fmt::Debug
    + fmt::Display
    + FromStr<Err = QuantityError>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Sum
    + serde::Serialize
    + 'static
{
    const RESOURCE: Resource;
    /// The smallest difference that a person would write: `1m` or `1Mi`.
    const UNIT: Self;
    /// The step in which limits are set. The systemd driver rounds a CPU quota up to `10m`, and a
    /// limit below that never finishes resizing.
    const LIMIT_STEP: Self;

    fn new(raw: u64) -> Self;
    fn get(self) -> u64;

    fn of(size: &Size) -> Allotment<Self>;
    fn of_mut(size: &mut Size) -> &mut Allotment<Self>;
    fn enforced(limits: &Limits) -> Option<Limit<Self>>;

    /// Multiplies, rounding up. A negative or NaN factor gives zero.
    fn scale(self, factor: f64) -> Self {
        // Without the allowance, 100 × 1.1 would round up to 111.
        Self::new((self.get() as f64 * factor - 1e-6).ceil() as u64)
    }

    fn round_up_to(self, step: Self) -> Self {
        let step = step.get().max(1);
        Self::new(self.get().div_ceil(step).saturating_mul(step))
    }

    fn round_down_to(self, step: Self) -> Self {
        Self::new(self.get() - self.get() % step.get().max(1))
    }
}

macro_rules! amount {
    ($doc:literal, $name:ident, $resource:ident, $field:ident, unit: $unit:expr, limit_step: $step:expr) => {
        #[doc = $doc]
        #[derive(
            Clone,
            Copy,
            Debug,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            derive_more::Sum,
            SerializeDisplay,
            DeserializeFromStr,
        )]
        // Packing makes a `Size` 36 bytes and not 64. A controller holds millions.
        #[repr(C, packed)]
        pub struct $name(pub u64);

        impl Amount for $name {
            const RESOURCE: Resource = Resource::$resource;
            const UNIT: Self = $unit;
            const LIMIT_STEP: Self = $step;

            fn new(raw: u64) -> Self {
                Self(raw)
            }

            fn get(self) -> u64 {
                self.0
            }

            fn of(size: &Size) -> Allotment<Self> {
                size.$field
            }

            fn of_mut(size: &mut Size) -> &mut Allotment<Self> {
                &mut size.$field
            }

            fn enforced(limits: &Limits) -> Option<Limit<Self>> {
                limits.$field
            }
        }

        impl Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl Sub for $name {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }
    };
}

amount!("Thousandths of a CPU core.", Millicores, Cpu, cpu, unit: Millicores(1), limit_step: Millicores(10));

impl Millicores {
    pub fn cores(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl FromStr for Millicores {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        text.parse::<Quantity>()?.millicores()
    }
}

impl fmt::Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            whole if whole.is_multiple_of(1000) => f.pad(&(whole / 1000).to_string()),
            millis => f.pad(&format!("{millis}m")),
        }
    }
}

amount!("Bytes of memory.", Bytes, Memory, memory, unit: Bytes::mib(1), limit_step: Bytes::mib(1));

impl Bytes {
    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    /// Rounds up to a whole `Mi`, for showing a measurement to people.
    pub fn approximate(self) -> Self {
        self.round_up_to(Self::UNIT)
    }
}

impl FromStr for Bytes {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        text.parse::<Quantity>()?.bytes()
    }
}

/// Formats the exact amount, with the suffix that leaves the smallest whole number.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SUFFIXES: [(u64, &str); 8] = [
            (1 << 40, "Ti"),
            (1_000_000_000_000, "T"),
            (1 << 30, "Gi"),
            (1_000_000_000, "G"),
            (1 << 20, "Mi"),
            (1_000_000, "M"),
            (1 << 10, "Ki"),
            (1_000, "k"),
        ];
        let fits = |&(unit, _): &(u64, &str)| self.0 > 0 && self.0.is_multiple_of(unit);
        let (unit, suffix) = SUFFIXES.into_iter().find(fits).unwrap_or((1, ""));
        f.pad(&format!("{}{suffix}", self.0 / unit))
    }
}

/// A share of a whole, from 0 to 1, in steps of 0.01%. It cannot be NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ratio(u16);

impl Ratio {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(10_000);

    /// Makes a ratio from hundredths of a percent, capped at 100%.
    pub const fn from_basis_points(points: u32) -> Self {
        if points > Self::ONE.0 as u32 { Self::ONE } else { Self(points as u16) }
    }

    pub const fn percent(percent: u8) -> Self {
        Self::from_basis_points(percent as u32 * 100)
    }

    /// Returns `part / whole`. A `whole` of zero gives `None`, since that is missing data.
    pub fn of(part: u64, whole: u64) -> Option<Self> {
        let points = (u128::from(part.min(whole)) * 10_000).checked_div(u128::from(whole))?;
        Some(Self(points as u16))
    }

    pub const fn basis_points(self) -> u32 {
        self.0 as u32
    }

    pub fn fraction(self) -> f64 {
        f64::from(self.0) / 10_000.0
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.fraction() * 100.0;
        let decimals = usize::from(percent < 10.0 && !self.0.is_multiple_of(100));
        f.pad(&format!("{percent:.decimals$}%"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn amounts_are_written_as_people_write_them() {
        assert_eq!(Millicores(250).to_string(), "250m");
        assert_eq!(Millicores(2000).to_string(), "2");
        assert_eq!(Bytes::mib(1536).to_string(), "1536Mi");
        assert_eq!(Bytes::mib(2048).to_string(), "2Gi");
        assert_eq!(Bytes(500_000_000).to_string(), "500M");
        assert_eq!(Bytes(1025).to_string(), "1025");
        assert_eq!(Bytes(0).to_string(), "0");
    }

    #[test]
    fn scaling_rounds_up_but_not_for_float_noise() {
        assert_eq!(Millicores(100).scale(1.1), Millicores(110));
        assert_eq!(Millicores(101).scale(1.1), Millicores(112));
        assert_eq!(Millicores(100).scale(f64::NAN), Millicores(0));
    }

    #[test]
    fn a_share_of_nothing_is_missing_not_zero() {
        assert_eq!(Ratio::of(0, 0), None);
        assert_eq!(Ratio::of(1, 4), Some(Ratio::percent(25)));
        assert_eq!(Ratio::of(9, 4), Some(Ratio::ONE));
    }

    proptest! {
        #[test]
        fn what_is_written_reads_back_the_same(digits in 0..1_u64 << 32, shift in 0..30_u32) {
            let raw = digits << shift;
            prop_assert_eq!(Bytes(raw).to_string().parse(), Ok(Bytes(raw)));
            prop_assert_eq!(Millicores(raw).to_string().parse(), Ok(Millicores(raw)));
        }
    }
}
