//! What a change of requests is worth.

use std::fmt;

use headroom_model::{Amount, Bytes, Millicores, Size};

use super::Prices;

const HOURS_A_MONTH: f64 = 730.0;

/// Per replica, in the currency of `prices`. It is negative when the target costs more.
pub fn monthly_savings(current: Size, target: Size, prices: &Prices) -> f64 {
    let cores = freed::<Millicores>(&current, &target) / 1000.0;
    let gibs = freed::<Bytes>(&current, &target) / Bytes::gib(1).0 as f64;
    (cores * prices.per_core_hour + gibs * prices.per_gib_hour) * HOURS_A_MONTH
}

fn freed<A: Amount>(current: &Size, target: &Size) -> f64 {
    requests::<A>(current, target).map_or(0.0, |(current, target)| current - target)
}

fn requests<A: Amount>(current: &Size, target: &Size) -> Option<(f64, f64)> {
    Some((A::of(current).request?.get() as f64, A::of(target).request?.get() as f64))
}

/// How much of the more wasteful request is not needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// Under 20%.
    A,
    /// Under 40%.
    B,
    /// Under 60%.
    C,
    /// Under 80%.
    D,
    /// Also for a container that keeps exiting, whose usage says little about its needs.
    F,
}

impl Grade {
    pub(super) fn of(current: Size, target: Size) -> Self {
        let waste =
            [requests::<Millicores>(&current, &target), requests::<Bytes>(&current, &target)]
                .into_iter()
                .flatten()
                .map(|(current, target)| (current - target) / current.max(1.0))
                .fold(0.0, f64::max);
        match waste {
            ..0.2 => Self::A,
            ..0.4 => Self::B,
            ..0.6 => Self::C,
            ..0.8 => Self::D,
            _ => Self::F,
        }
    }
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
