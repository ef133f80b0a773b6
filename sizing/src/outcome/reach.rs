//! The size that Auto would reach, and what that frees. Savings, grades and manifests use it.

use derive_more::Display;
use headroom_model::{Amount, Bytes, Capacity, Resource, Size};

use crate::{outcome::Hold, recommend::Prices};

const HOURS_A_MONTH: f64 = 730.0;

/// The reachable size of one container of a workload, and its savings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// The reachable size, or the largest if the pods would differ.
    pub size: Size,
    /// Like `size`, but with the original for a resource that an HPA scales on. Only Headroom gives
    /// such a request back when load rises, so it must not be written into a template.
    pub template: Size,
    pub requests: Requests,
    /// The saving from the original requests to the reachable ones. A negative one is a cost.
    pub monthly_savings: f64,
    /// The grade, or `None` until there is enough history to act on.
    pub grade: Option<Grade>,
    pub out_of_reach: Vec<OutOfReach>,
}

/// The requests of all replicas together, raises included. A change counts only as far as it
/// changes what a node reserves for the pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    pub original: Capacity,
    pub current: Capacity,
    pub reachable: Capacity,
    pub recommended: Capacity,
}

/// The gap between the reachable and the recommended request of one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct OutOfReach {
    pub resource: Resource,
    /// What causes the gap, with one hold for each reason.
    pub holds: Vec<Hold>,
    pub monthly_savings: f64,
}

impl Reach {
    /// Whether it differs from `other` at most in figures that drift with usage, and not by much.
    pub(crate) fn is_much_like(&self, other: &Self) -> bool {
        let is_settled = |reach: &Self| reach.requests.current == reach.requests.reachable;
        self.size.is_near(other.size)
            && self.template.is_near(other.template)
            && (self.requests.current, is_settled(self))
                == (other.requests.current, is_settled(other))
            && self.grade.is_some() == other.grade.is_some()
            && self.reasons().eq(other.reasons())
    }

    pub fn reasons(&self) -> impl Iterator<Item = &'static str> {
        self.out_of_reach.iter().flat_map(|gap| &gap.holds).map(Hold::reason)
    }
}

impl Requests {
    pub fn monthly_savings(&self, prices: &Prices) -> f64 {
        worth(Resource::Cpu, self.original, self.reachable, prices)
            + worth(Resource::Memory, self.original, self.reachable, prices)
    }
}

/// Prices a month with this change of one resource, as a saving in the currency of `prices`.
pub(crate) fn worth(resource: Resource, from: Capacity, to: Capacity, prices: &Prices) -> f64 {
    let (from, to, unit, price) = match resource {
        Resource::Cpu => (from.cpu.0, to.cpu.0, 1000, prices.per_core_hour),
        Resource::Memory => (from.memory.0, to.memory.0, Bytes::gib(1).0, prices.per_gib_hour),
    };
    (from as f64 - to as f64) / unit as f64 * price * HOURS_A_MONTH
}

/// How much of the more wasteful request Auto would free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Grade {
    /// Under 20%.
    A,
    /// Under 40%.
    B,
    /// Under 60%.
    C,
    /// Under 80%.
    D,
    /// 80% or more, or the container lacks a request or is in a crash loop.
    F,
}

impl Grade {
    pub fn of(Requests { current, reachable, .. }: Requests) -> Self {
        fn waste<A: Amount>(current: A, reachable: A) -> f64 {
            (current - reachable).get() as f64 / current.get().max(1) as f64
        }
        match waste(current.cpu, reachable.cpu).max(waste(current.memory, reachable.memory)) {
            ..0.2 => Self::A,
            ..0.4 => Self::B,
            ..0.6 => Self::C,
            ..0.8 => Self::D,
            _ => Self::F,
        }
    }
}
