//! What a container is given, as the pod's spec says it and as the kernel enforces it.

use std::{fmt, ops::Sub};

use crate::{Amount, Bytes, Millicores};

/// The request and limit of one resource. `None` is "not set", which differs from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Allotment<A> {
    pub request: Option<A>,
    pub limit: Option<A>,
}

impl<A: Amount> Allotment<A> {
    pub const fn new(request: A, limit: A) -> Self {
        Self { request: Some(request), limit: Some(limit) }
    }

    pub const fn request_only(request: A) -> Self {
        Self { request: Some(request), limit: None }
    }

    /// Combines the values that are set in both, and keeps the rest of `self`. Like a resize, it
    /// never adds or removes a value.
    pub fn merge(self, other: Self, combine: impl Fn(A, A) -> A) -> Self {
        let merge = |ours: Option<A>, theirs: Option<A>| {
            ours.map(|ours| theirs.map_or(ours, |theirs| combine(ours, theirs)))
        };
        Self { request: merge(self.request, other.request), limit: merge(self.limit, other.limit) }
    }

    pub fn at_least(self, floor: Self) -> Self {
        self.merge(floor, A::max)
    }

    pub fn at_most(self, ceiling: Self) -> Self {
        self.merge(ceiling, A::min)
    }

    /// Whether the request or the limit is smaller than `other`'s.
    pub fn is_below(self, other: Self) -> bool {
        self.at_least(other) != self
    }
}

/// Formats as request/limit, such as `100m/500m`. A value that is not set is `-`.
impl<A: Amount> fmt::Display for Allotment<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |value: Option<A>| value.map_or_else(|| "-".to_owned(), |set| set.to_string());
        f.pad(&format!("{}/{}", text(self.request), text(self.limit)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, derive_more::Display)]
#[display("cpu {cpu}, memory {memory}")]
pub struct Size {
    pub cpu: Allotment<Millicores>,
    pub memory: Allotment<Bytes>,
}

impl Size {
    pub fn at_least(self, floor: Self) -> Self {
        Self { cpu: self.cpu.at_least(floor.cpu), memory: self.memory.at_least(floor.memory) }
    }

    pub fn at_most(self, ceiling: Self) -> Self {
        Self { cpu: self.cpu.at_most(ceiling.cpu), memory: self.memory.at_most(ceiling.memory) }
    }

    /// Takes the larger of each value. A value that only one side sets is kept.
    pub fn union(self, other: Self) -> Self {
        fn resource<A: Amount>(one: Allotment<A>, other: Allotment<A>) -> Allotment<A> {
            Allotment { request: one.request.max(other.request), limit: one.limit.max(other.limit) }
        }
        Self { cpu: resource(self.cpu, other.cpu), memory: resource(self.memory, other.memory) }
    }

    /// Subtracts `other` from each value, stopping at zero.
    pub fn less(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.merge(other.cpu, Sub::sub),
            memory: self.memory.merge(other.memory, Sub::sub),
        }
    }

    /// Whether any request or limit is smaller than `other`'s.
    pub fn is_below(self, other: Self) -> bool {
        self.at_least(other) != self
    }

    /// Whether each request and limit is within a tenth of `other`'s.
    pub fn is_near(self, other: Self) -> bool {
        fn near<A: Amount>(one: Allotment<A>, other: Allotment<A>) -> bool {
            let within_a_tenth = |one: Option<A>, other: Option<A>| {
                one.max(other) <= one.min(other).map(|low| low.scale(1.1))
            };
            within_a_tenth(one.request, other.request) && within_a_tenth(one.limit, other.limit)
        }
        near(self.cpu, other.cpu) && near(self.memory, other.memory)
    }
}

/// The content of `cpu.max` or `memory.max`. Any limit is less than `Unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limit<A> {
    At(A),
    Unlimited,
}

impl<A> Limit<A> {
    pub fn amount(self) -> Option<A> {
        match self {
            Self::At(amount) => Some(amount),
            Self::Unlimited => None,
        }
    }
}

impl<A: Amount> fmt::Display for Limit<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(amount) => fmt::Display::fmt(amount, f),
            Self::Unlimited => f.pad("max"),
        }
    }
}

/// One cgroup's limits. `None` means that the file could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    pub cpu: Option<Limit<Millicores>>,
    pub memory: Option<Limit<Bytes>>,
}

/// The limits on a container at both levels. The kubelet sets them one after the other, and has
/// been known to miss the pod's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Enforced {
    pub container: Limits,
    pub pod: Limits,
}

impl Enforced {
    /// The tighter of the two levels, if either is known and set.
    pub fn tightest<A: Amount>(&self) -> Option<A> {
        A::enforced(&self.container).into_iter().chain(A::enforced(&self.pod)).min()?.amount()
    }
}

/// An amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Add)]
pub struct Capacity {
    pub cpu: Millicores,
    pub memory: Bytes,
}

impl Capacity {
    pub fn holds(self, other: Self) -> bool {
        self.cpu >= other.cpu && self.memory >= other.memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_never_adds_or_removes_a_value() {
        let bare = Allotment::request_only(Millicores(100));
        let full = Allotment::new(Millicores(50), Millicores(500));
        assert_eq!(bare.at_least(full), bare);
        assert_eq!(full.at_least(bare), Allotment::new(Millicores(100), Millicores(500)));
    }

    #[test]
    fn the_tightest_limit_may_be_the_pods() {
        let memory = |limit| Limits { cpu: None, memory: Some(limit) };
        let enforced = Enforced {
            container: memory(Limit::Unlimited),
            pod: memory(Limit::At(Bytes::mib(64))),
        };
        assert_eq!(enforced.tightest(), Some(Bytes::mib(64)));
        assert_eq!(enforced.tightest::<Millicores>(), None);
    }
}
