//! A point in time that can be stored, and passed to code that has no clock.

use std::{
    fmt,
    num::NonZero,
    ops::{Add, Sub},
    time::Duration,
};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. Arithmetic saturates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
// It holds one more than that, so that an `Option` of it takes no more room.
pub struct Timestamp(NonZero<u64>);

impl Timestamp {
    pub const fn from_unix_millis(millis: u64) -> Self {
        Self(NonZero::<u64>::MIN.saturating_add(millis))
    }

    pub const fn from_unix_seconds(seconds: u64) -> Self {
        Self::from_unix_millis(seconds.saturating_mul(1000))
    }

    pub const fn unix_millis(self) -> u64 {
        self.0.get() - 1
    }

    pub const fn unix_seconds(self) -> u64 {
        self.unix_millis() / 1000
    }

    /// The time from `earlier` to this point, or zero if it is not earlier.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.get().saturating_sub(earlier.0.get()))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Timestamp({})", self.unix_millis())
    }
}

impl Default for Timestamp {
    fn default() -> Self {
        Self::from_unix_millis(0)
    }
}

impl From<u64> for Timestamp {
    fn from(millis: u64) -> Self {
        Self::from_unix_millis(millis)
    }
}

impl From<Timestamp> for u64 {
    fn from(time: Timestamp) -> Self {
        time.unix_millis()
    }
}

/// A time before 1970 becomes the epoch.
impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self::from_unix_millis(time.as_millisecond().try_into().unwrap_or(0))
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::from_millisecond(time.unix_millis().try_into().unwrap_or(i64::MAX))
            .unwrap_or(Self::MAX)
    }
}

fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self::from_unix_millis(self.unix_millis().saturating_sub(millis(span)))
    }
}
