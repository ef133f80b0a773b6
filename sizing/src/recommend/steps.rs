//! The explanation of a recommendation: each rule that changed a value, and what it left.

use std::fmt;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio, Resource, RuntimeKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub part: Part,
    pub rule: Rule,
    /// The request or limit after this step.
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    /// The step in which this part is set.
    pub(super) fn step<A: Amount>(self) -> A {
        match self {
            Self::Request => A::UNIT,
            Self::Limit => A::LIMIT_STEP,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Cpu(Millicores),
    Memory(Bytes),
}

/// A rule that changed a value. A margin is a share of the value before it: 0.2 is 20%.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    NoData,
    Recent { percentile: Ratio },
    EarlierDays,
    Runs { percentile: Ratio, count: usize },
    External,
    MemoryPerCore(Bytes),
    Overhead(f64),
    Bursts(f64),
    TypicalHour,
    Latest,
    QuietSpell,
    LowConfidence(Ratio),
    Peak,
    BrakeGap,
    Headroom(f64),
    ThrottlingTarget(Ratio),
    OriginalRatio,
    OomKill { limit: Bytes },
    NeededCache,
    OtherCache,
    WorkingSet,
    OnlyWorkingSet,
    FixedMemory,
    NextHeap(Ratio),
    UnknownHeap(RuntimeKind),
    RoomToGrow(RuntimeKind, f64),
    FailedStart,
    RuntimeMinimum,
    InUse,
    Rounded,
    MinAllowed,
    MaxAllowed,
    GrowthCeiling,
    RequestWithinLimit,
    LimitCoversRequest,
    Stale,
    DecreaseNotAllowed,
    SmallChange,
    MaxIncrease,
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

/// Formats as `request 240m: plus 20% overhead`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.part, self.value, self.rule)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Request => "request",
            Self::Limit => "limit",
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(amount) => amount.fmt(f),
            Self::Memory(amount) => amount.approximate().fmt(f),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentence: &str = match *self {
            Self::Recent { percentile } => &format!("covers {percentile} of recent usage"),
            Self::Runs { percentile, count } => {
                &format!("covers {percentile} of the peaks of runs ({count} known)")
            }
            Self::MemoryPerCore(bytes) => &format!("{bytes} for each core requested"),
            Self::Overhead(margin) => &format!("plus {:.0}% overhead", margin * 100.0),
            Self::Bursts(margin) => &format!("plus {:.0}% for bursts", margin * 100.0),
            Self::Headroom(margin) => {
                &format!("plus {:.0}%, since passing it is fatal", margin * 100.0)
            }
            Self::LowConfidence(confidence) => {
                &format!("lowered less while confidence is {confidence}")
            }
            Self::ThrottlingTarget(share) => {
                &format!("sub-second demand passes it for at most {share} of the time")
            }
            Self::OomKill { limit } => {
                &format!("killed for lack of memory at {}", limit.approximate())
            }
            Self::NextHeap(share) => {
                &format!("the next start takes {share} of it as heap, which must hold the peak")
            }
            Self::UnknownHeap(kind) => &format!(
                "not lowered, since {kind} sizes its heap at start and no flag says how large"
            ),
            Self::RoomToGrow(kind, factor) => {
                &format!("{factor} times the peak, since nothing bounds a {kind} program's heap")
            }
            Self::NeededCache => "covers the cache that it stalled without",
            Self::OtherCache => "not lowered under cache that has yet to be shown to be cold",
            Self::WorkingSet => "not lowered under a working set that may not have been cache",
            Self::OnlyWorkingSet => "not raised for a working set, which may be all cache",
            Self::FailedStart => {
                "not lowered, since this image failed to start under a lower limit"
            }
            Self::RuntimeMinimum => "the least under which a container runtime can start a pod",
            Self::QuietSpell => "not lowered under a quarter of a busy hour's peak",
            Self::NoData => "kept, since no usage is known",
            Self::EarlierDays => "earlier days always needed this much at about this time",
            Self::External => "the VerticalPodAutoscaler's target",
            Self::TypicalHour => "covers the peak of a typical hour of the last day",
            Self::Latest => "covers the latest usage",
            Self::Peak => "the highest usage seen, start-up included",
            Self::OriginalRatio => {
                "kept in its original ratio to the request, since peaks are not known"
            }
            Self::FixedMemory => "covers the heap or shared memory that is fixed at start",
            Self::BrakeGap => "leaves room for the brake",
            Self::InUse => "stays clear of the memory in use",
            Self::Rounded => "rounded",
            Self::MinAllowed => "raised to minAllowed",
            Self::GrowthCeiling => "capped at four times the original; set maxAllowed to go higher",
            Self::MaxAllowed => "capped by maxAllowed",
            Self::RequestWithinLimit => "capped by the limit",
            Self::LimitCoversRequest => "raised to the request",
            Self::Stale => "not lowered without fresh usage",
            Self::DecreaseNotAllowed => {
                "not lowered under the original, since allowDecrease is off"
            }
            Self::SmallChange => "kept, since the change is too small to be worth a resize",
            Self::MaxIncrease => "held to maxIncreasePercent",
            Self::MaxDecrease => "held to maxDecreasePercent",
        };
        f.write_str(sentence)
    }
}
