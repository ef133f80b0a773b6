//! Kubernetes quantities, parsed exactly: no floats, and no limit on the number of digits.

use std::str::FromStr;

use crate::{Bytes, Millicores};

/// The largest quantity that Kubernetes allows.
const MOST: u64 = i64::MAX as u64;

/// A number such as `250m`, `1.5Gi` or `12e6`, before it is known what it measures.
#[derive(Clone, Debug)]
pub struct Quantity {
    text: Box<str>,
    negative: bool,
    /// Decimal digits, least significant first. The value is these times ten to the `exponent`.
    digits: Vec<u8>,
    exponent: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error(
        "{0:?} is not a quantity; write a number with an optional suffix, such as 250m, 2, 512Mi or 1.5G"
    )]
    Malformed(Box<str>),
    #[error("{0:?} is negative; an amount of CPU or memory must be zero or more")]
    Negative(Box<str>),
}

impl Quantity {
    /// Returns the amount of CPU, rounded up to a whole millicore as Kubernetes does.
    pub fn millicores(&self) -> Result<Millicores, QuantityError> {
        self.scaled(3).map(round_up).map(Millicores)
    }

    /// Returns the amount of memory, rounded up to a whole byte as Kubernetes does.
    pub fn bytes(&self) -> Result<Bytes, QuantityError> {
        self.scaled(0).map(round_up).map(Bytes)
    }

    /// Returns the amount of memory rounded down, since rounding up would exceed an upper bound.
    pub fn whole_bytes(&self) -> Result<Bytes, QuantityError> {
        self.scaled(0).map(|(whole, _)| Bytes(whole))
    }

    /// The whole part of the value times ten to the `shift`, and whether a fraction is left.
    fn scaled(&self, shift: i64) -> Result<(u64, bool), QuantityError> {
        if self.negative && self.digits.iter().any(|&digit| digit != 0) {
            return Err(QuantityError::Negative(self.text.clone()));
        }
        let exponent = self.exponent + shift;
        let fraction_digits = usize::try_from(-exponent).unwrap_or(0).min(self.digits.len());
        let (fraction, whole) = self.digits.split_at(fraction_digits);
        let whole = whole
            .iter()
            .rev()
            .fold(0_u64, |value, &digit| value.saturating_mul(10).saturating_add(digit.into()));
        let scale = 10_u64.saturating_pow(exponent.clamp(0, 20) as u32);
        Ok((whole.saturating_mul(scale).min(MOST), fraction.iter().any(|&digit| digit != 0)))
    }
}

fn round_up((whole, has_fraction): (u64, bool)) -> u64 {
    (whole + u64::from(has_fraction)).min(MOST)
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let malformed = || QuantityError::Malformed(text.into());
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(malformed());
        }
        let scale = Scale::of(suffix).ok_or_else(malformed)?;

        let mut digits: Vec<u8> =
            whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
        let mut exponent = -i64::try_from(fraction.len()).map_err(|_| malformed())?;
        match scale {
            Scale::PowerOfTen(power) => exponent += i64::from(power),
            Scale::PowerOf1024(power) => (0..power).for_each(|_| multiply(&mut digits, 1024)),
        }
        Ok(Self { text: text.into(), negative: text.starts_with('-'), digits, exponent })
    }
}

enum Scale {
    PowerOfTen(i32),
    PowerOf1024(u8),
}

impl Scale {
    fn of(suffix: &str) -> Option<Self> {
        Some(match suffix {
            "n" => Self::PowerOfTen(-9),
            "u" => Self::PowerOfTen(-6),
            "m" => Self::PowerOfTen(-3),
            "" => Self::PowerOfTen(0),
            "k" => Self::PowerOfTen(3),
            "M" => Self::PowerOfTen(6),
            "G" => Self::PowerOfTen(9),
            "T" => Self::PowerOfTen(12),
            "P" => Self::PowerOfTen(15),
            "E" => Self::PowerOfTen(18),
            "Ki" => Self::PowerOf1024(1),
            "Mi" => Self::PowerOf1024(2),
            "Gi" => Self::PowerOf1024(3),
            "Ti" => Self::PowerOf1024(4),
            "Pi" => Self::PowerOf1024(5),
            "Ei" => Self::PowerOf1024(6),
            _ => Self::PowerOfTen(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn multiply(digits: &mut Vec<u8>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += u32::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_legal_spelling_of_cpu_is_exact() {
        for (text, millicores) in [
            ("250m", 250),
            ("0.1", 100),
            (".5", 500),
            ("2.", 2000),
            ("+1", 1000),
            ("-0", 0),
            ("1e-3", 1),
            ("15E-1", 1500),
            ("1500u", 2),
            ("1n", 1),
            ("1k", 1_000_000),
            ("0.1000000000000000000000000000000000000000001", 101),
            ("1e-2000000000", 1),
        ] {
            assert_eq!(text.parse(), Ok(Millicores(millicores)), "{text}");
        }
    }

    #[test]
    fn every_legal_spelling_of_memory_is_exact() {
        for (text, bytes) in [
            ("1.5Gi", 1_610_612_736),
            ("0.1Ki", 103),
            ("129M", 129_000_000),
            ("129e6", 129_000_000),
            ("1e+3", 1000),
            ("1E", 1_000_000_000_000_000_000),
            ("1Ei", 1 << 60),
            ("1288490188800m", 1_288_490_189),
            ("9007199254740993", 9_007_199_254_740_993),
            ("0e2000000000", 0),
            ("100Ei", i64::MAX as u64),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for text in
            ["", "Mi", ".", "1K", "1mi", "1MB", "1 Gi", "1.2.3", "1e", "1e1.5", "NaN", "--1"]
        {
            assert_eq!(text.parse::<Bytes>(), Err(QuantityError::Malformed(text.into())));
        }
        assert_eq!("-1m".parse::<Bytes>(), Err(QuantityError::Negative("-1m".into())));
    }

    proptest! {
        #[test]
        fn binary_fractions_match_integer_arithmetic(whole in 0..4096_u128, thousandths in 0..1000_u128) {
            let expected = ((whole * 1000 + thousandths) << 40).div_ceil(1000) as u64;
            prop_assert_eq!(format!("{whole}.{thousandths:03}Ti").parse(), Ok(Bytes(expected)));
        }

        #[test]
        fn any_text_gives_a_value_or_an_error_that_quotes_it(text in "[-+0-9.eEinumkKMGé]{0,24}") {
            match text.parse::<Bytes>() {
                Ok(bytes) => prop_assert!(i64::try_from(bytes.0).is_ok()),
                Err(error) => prop_assert!(error.to_string().contains(&text)),
            }
        }
    }
}
