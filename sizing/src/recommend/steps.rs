//! The explanation of a recommendation: each rule that changed a value, and what it left.

use derive_more::Display;
use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio, Resource, RuntimeKind};

/// One line of an explanation, such as `request 240m: plus 20% overhead`.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[display("{part} {value}: {rule}")]
pub struct Step {
    pub part: Part,
    pub rule: Rule,
    /// The request or limit after this step.
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum Part {
    Request,
    Limit,
}

impl Part {
    pub(super) fn of<A>(self, allotment: Allotment<A>) -> Option<A> {
        match self {
            Self::Request => allotment.request,
            Self::Limit => allotment.limit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Value {
    Cpu(Millicores),
    #[display("{}", _0.approximate())]
    Memory(Bytes),
}

/// A rule that changed a value. A margin is a share of the value before it: 0.2 is 20%.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Rule {
    #[display("kept, since no usage is known")]
    NoData,
    #[display("covers {percentile} of recent usage")]
    Recent { percentile: Ratio },
    #[display("earlier days always needed this much at about this time")]
    EarlierDays,
    #[display("covers {percentile} of the peaks of runs ({count} known)")]
    Runs { percentile: Ratio, count: usize },
    #[display("the VerticalPodAutoscaler's target")]
    External,
    #[display("{_0} for each core requested")]
    MemoryPerCore(Bytes),
    #[display("plus {:.0}% overhead", _0 * 100.0)]
    Overhead(f64),
    #[display("plus {:.0}% for bursts", _0 * 100.0)]
    Bursts(f64),
    #[display("covers the latest usage")]
    Latest,
    #[display("not lowered under a quarter of a busy hour's peak")]
    QuietSpell,
    #[display("keeps a pod at the HPA's target within hpaTuning.maxUtilizationPercent")]
    HpaTarget,
    #[display("not raised above the original while the HPA can add replicas")]
    HpaScalesOut,
    #[display("not raised above the original for a peak, which the guard answers")]
    GuaranteedPeak,
    #[display("lowered less while confidence is {_0}")]
    LowConfidence(Ratio),
    #[display("the highest usage seen, start-up included")]
    Peak,
    #[display("leaves room for the brake")]
    BrakeGap,
    #[display("plus {:.0}%, since passing it is fatal", _0 * 100.0)]
    Headroom(f64),
    #[display("sub-second demand passes it for at most {_0} of the time")]
    ThrottlingTarget(Ratio),
    #[display("not lowered, since no agent has measured its bursts")]
    BurstsUnknown,
    #[display("killed for lack of memory at {}", limit.approximate())]
    OomKill { limit: Bytes },
    #[display("not lowered under what another replica needs, whose role it may take")]
    OtherReplica,
    #[display("covers the cache that it stalled without")]
    NeededCache,
    #[display("not lowered under cache that has yet to be shown to be cold")]
    OtherCache,
    #[display("covers the cache that was read back when the probe reclaimed it")]
    WarmCache,
    #[display("not lowered under a working set that may not have been cache")]
    WorkingSet,
    #[display("not raised for a working set, which may be all cache")]
    OnlyWorkingSet,
    #[display("covers the heap or shared memory that is fixed at start")]
    FixedMemory,
    #[display("the next start takes {_0} of it as heap, which must hold the peak")]
    NextHeap(Ratio),
    #[display("not lowered, since {_0} sizes its heap at start and no flag says how large")]
    UnknownHeap(RuntimeKind),
    #[display("{_1} times the peak, since nothing bounds a {_0} program's heap")]
    RoomToGrow(RuntimeKind, f64),
    #[display("not lowered, since this image failed to start under a lower limit")]
    FailedStart,
    #[display("the least under which a container runtime can start a pod")]
    RuntimeMinimum,
    #[display("stays clear of the memory in use")]
    InUse,
    #[display("rounded")]
    Rounded,
    #[display("raised to minAllowed")]
    MinAllowed,
    #[display("capped by maxAllowed")]
    MaxAllowed,
    #[display("capped at four times the original; set maxAllowed to go higher")]
    GrowthCeiling,
    #[display("capped by the limit")]
    RequestWithinLimit,
    #[display("not raised for an init container, since the pod would keep it for life")]
    InitContainer,
    #[display("equal to the limit, since the pod is Guaranteed")]
    Guaranteed,
    #[display("rounded up to whole cores, which the kubelet may have pinned")]
    WholeCores,
    #[display("{_0} times the request")]
    LimitMultiplier(f64),
    #[display("raised to the request")]
    LimitCoversRequest,
    #[display("not lowered without fresh usage")]
    Stale,
    #[display("not lowered under the original, since allowDecrease is off")]
    DecreaseNotAllowed,
    #[display("kept, since the change is too small to be worth a resize")]
    SmallChange,
    #[display("held to maxIncreasePercent")]
    MaxIncrease,
    #[display("held to maxDecreasePercent")]
    MaxDecrease,
}

/// A request or limit being derived. It records each rule that changes the value as a [`Step`].
pub(super) struct Derivation<'a, A> {
    value: A,
    part: Part,
    steps: &'a mut Vec<Step>,
}

impl<'a, A: Amount> Derivation<'a, A> {
    pub(super) fn start(steps: &'a mut Vec<Step>, part: Part, rule: Rule, value: A) -> Self {
        let mut derived = Self::resume(steps, part, value);
        derived.note(rule);
        derived
    }

    pub(super) fn resume(steps: &'a mut Vec<Step>, part: Part, value: A) -> Self {
        Self { value, part, steps }
    }

    pub(super) fn value(&self) -> A {
        self.value
    }

    pub(super) fn part(&self) -> Part {
        self.part
    }

    pub(super) fn set(&mut self, rule: Rule, value: A) {
        if value != self.value {
            self.value = value;
            self.note(rule);
        }
    }

    pub(super) fn add_margin(&mut self, rule: fn(f64) -> Rule, margin: f64) {
        self.at_least(rule(margin), self.value.scale(1.0 + margin));
    }

    pub(super) fn at_least(&mut self, rule: Rule, floor: impl Into<Option<A>>) {
        self.set(rule, floor.into().map_or(self.value, |floor| self.value.max(floor)));
    }

    pub(super) fn at_most(&mut self, rule: Rule, ceiling: impl Into<Option<A>>) {
        self.set(rule, ceiling.into().map_or(self.value, |ceiling| self.value.min(ceiling)));
    }

    fn note(&mut self, rule: Rule) {
        let value = match A::RESOURCE {
            Resource::Cpu => Value::Cpu(Millicores(self.value.get())),
            Resource::Memory => Value::Memory(Bytes(self.value.get())),
        };
        self.steps.push(Step { part: self.part, rule, value });
    }
}
