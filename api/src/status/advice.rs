//! Recommendations, in the shape of a container's `resources` so that they can be pasted.

use std::fmt;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Runtime, Size, SmallMap};
use headroom_sizing::{
    outcome::{self, Advice, Raises},
    profile::MemoryPeaks,
    recommend::Step,
    record::Slot,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Money;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recommendation {
    /// The container's name, or _pod for pod-level resources.
    pub container: String,
    /// Whether it is an init container, whose size only new pods get.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub init: bool,
    /// For a DaemonSet, the class of node.
    pub node_class: Option<String>,
    /// For a StatefulSet whose replicas differ, the ordinal of the pod.
    pub ordinal: Option<u16>,
    /// How many pods it applies to.
    pub replicas: u32,
    /// What you gave the container.
    pub original: Resources,
    /// The planned size that the pods have now.
    pub current: Resources,
    /// What the pods have now, with any raise or boost; the largest, if they differ.
    pub in_force: Option<Resources>,
    /// Why inForce is above current: Startup, CpuContention, Throttling or MemoryShortage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub raised_for: Vec<String>,
    /// What its usage calls for, whether or not Auto could give it that.
    pub recommended: Resources,
    /// The planned size that Auto would come to under the policy, the QoS class, an HPA, the
    /// namespace's rules and the nodes. Savings and the grade rest on it.
    pub reachable: Option<Resources>,
    /// What diff and exports give, where that is not reachable: the CPU request covers the busy
    /// hours, and a request that an HPA scales on stays as you wrote it.
    pub for_template: Option<Resources>,
    /// What keeps each reachable request from the recommended one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub out_of_reach: Vec<OutOfReach>,
    /// What the next change would give it. It is the current size when nothing should change.
    pub next: Resources,
    /// How much history stands behind it, from 0 to 100.
    pub confidence_percent: u32,
    /// How much of the request Auto would free, from A, little, to F. A container that lacks a
    /// request or keeps exiting gets F. It is "-" until enough usage is known.
    pub grade: String,
    /// For all replicas, from original to reachable, as nodes count requests. A negative amount is a cost.
    pub estimated_monthly_savings: Money,
    /// The runtime and its heap, as far as they are known.
    pub runtime: Option<String>,
    /// The highest memory use in the history window.
    pub memory_use: Option<MemoryUse>,
    /// How it was worked out.
    pub explanation: Explanation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutOfReach {
    /// cpu or memory.
    pub resource: String,
    /// Stable words, such as QosClass.
    pub reasons: Vec<String>,
    /// The policy fields, annotations or kernel parameters that would bring it within reach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    /// The causes.
    pub message: String,
    /// For all replicas, from reachable to recommended. No other figure of savings includes it.
    pub estimated_monthly_savings: Money,
}

impl fmt::Display for OutOfReach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the recommended {} request is out of reach", self.resource)?;
        if self.estimated_monthly_savings.cents > 0 {
            write!(f, " (another {} a month)", String::from(self.estimated_monthly_savings))?;
        }
        write!(f, ": {}", self.message)
    }
}

impl From<&outcome::OutOfReach> for OutOfReach {
    fn from(
        outcome::OutOfReach { resource, holds, monthly_savings }: &outcome::OutOfReach,
    ) -> Self {
        let messages: Vec<_> = holds.iter().map(ToString::to_string).collect();
        Self {
            resource: resource.to_string(),
            reasons: holds.iter().map(|hold| hold.reason().into()).collect(),
            settings: holds.iter().filter_map(|hold| hold.setting(*resource)).collect(),
            message: messages.join("; and "),
            estimated_monthly_savings: (*monthly_savings).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MemoryUse {
    /// What only swap or a kill can free. It is absent while only working sets are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub unreclaimable: Option<Bytes>,
    /// On top of that, the cache that the container stalled without. It can raise a size.
    #[schemars(with = "String")]
    pub needed_cache: Bytes,
    /// On top of both, cache that has not been shown to be cold. It only holds up a fall.
    #[schemars(with = "String")]
    pub other_cache: Bytes,
}

impl fmt::Display for MemoryUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unreclaimable, needed_cache, other_cache } = self;
        match unreclaimable {
            Some(unreclaimable) => write!(
                f,
                "{unreclaimable} unreclaimable, {needed_cache} of needed cache, \
                 {other_cache} of other cache"
            ),
            None => write!(f, "a working set of {other_cache}, which may be all cache"),
        }
    }
}

impl From<MemoryPeaks> for MemoryUse {
    fn from(peaks: MemoryPeaks) -> Self {
        let whole = |amount: Bytes| amount.round_up_to(Bytes::UNIT);
        Self {
            unreclaimable: peaks.unreclaimable.map(whole),
            needed_cache: whole(peaks.needed_cache),
            other_cache: whole(peaks.other_cache),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// Each step, with the value that it gave.
    pub cpu: Vec<String>,
    /// Each step, with the value that it gave.
    pub memory: Vec<String>,
}

impl Recommendation {
    pub(super) fn is_similar_to(&self, other: &Self) -> bool {
        let near = |one: Resources, other: Resources| Size::from(one).is_near(other.into());
        let reasons = |advice: &Self| {
            advice.out_of_reach.iter().map(|gap| gap.reasons.clone()).collect::<Vec<_>>()
        };
        (self.slot(), self.replicas, self.original, self.current)
            == (other.slot(), other.replicas, other.original, other.current)
            && (self.in_force, &self.raised_for, &self.runtime)
                == (other.in_force, &other.raised_for, &other.runtime)
            && near(self.recommended, other.recommended)
            && near(self.next, other.next)
            && self.reachable.zip(other.reachable).is_some_and(|(one, other)| near(one, other))
            && self.template().zip(other.template()).is_some_and(|(one, other)| near(one, other))
            && reasons(self) == reasons(other)
    }

    pub fn slot(&self) -> Slot {
        Slot::new(&self.container, self.node_class.as_deref(), self.ordinal)
    }

    /// The size to write into a template.
    pub fn template(&self) -> Option<Resources> {
        self.for_template.or(self.reachable)
    }
}

impl From<(&Slot, &Advice)> for Recommendation {
    fn from((slot, advice): (&Slot, &Advice)) -> Self {
        let (advised, reach) = (&advice.recommendation, &advice.reach);
        let lines = |steps: &[Step]| steps.iter().map(Step::to_string).collect();
        let Raises { startup, contention, throttling, memory } = advice.raises;
        let raises = [
            (startup, "Startup"),
            (contention, "CpuContention"),
            (throttling, "Throttling"),
            (memory, "MemoryShortage"),
        ];
        let raised_for = raises.into_iter().filter(|&(is_raised, _)| is_raised);
        Self {
            container: slot.container.to_string(),
            init: advice.role.is_init(),
            node_class: slot.node_class().map(Into::into),
            ordinal: slot.ordinal(),
            replicas: advice.replicas,
            original: advice.original.into(),
            current: advice.current.into(),
            in_force: Some(advice.in_force.into()),
            raised_for: raised_for.map(|(_, reason)| reason.into()).collect(),
            recommended: advised.target.into(),
            reachable: Some(reach.size.into()),
            for_template: (reach.template != reach.size).then(|| reach.template.into()),
            out_of_reach: reach.out_of_reach.iter().map(Into::into).collect(),
            next: advised.next.into(),
            confidence_percent: advised.confidence.basis_points() / 100,
            grade: reach.grade.map_or_else(|| "-".into(), |grade| grade.to_string()),
            estimated_monthly_savings: reach.monthly_savings.into(),
            runtime: (advised.runtime != Runtime::default()).then(|| advised.runtime.to_string()),
            memory_use: advised.memory.map(Into::into),
            explanation: Explanation {
                cpu: lines(&advised.cpu_steps),
                memory: lines(&advised.memory_steps),
            },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the scheduler reserves.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
    /// What the kernel enforces.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    /// A quantity of CPU.
    #[schemars(with = "Option<String>")]
    pub cpu: Option<Millicores>,
    /// A quantity of memory.
    #[schemars(with = "Option<String>")]
    pub memory: Option<Bytes>,
}

impl Amounts {
    const fn is_empty(&self) -> bool {
        self.cpu.is_none() && self.memory.is_none()
    }
}

impl From<Size> for Resources {
    fn from(Size { cpu, memory }: Size) -> Self {
        Self {
            requests: Amounts { cpu: cpu.request, memory: memory.request },
            limits: Amounts { cpu: cpu.limit, memory: memory.limit },
        }
    }
}

impl From<Resources> for Size {
    fn from(Resources { requests, limits }: Resources) -> Self {
        Self {
            cpu: Allotment { request: requests.cpu, limit: limits.cpu },
            memory: Allotment { request: requests.memory, limit: limits.memory },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// A pod's CPU requests, as "in force -> reachable".
    pub cpu: String,
    /// A pod's memory requests, as "in force -> reachable".
    pub memory: String,
}

impl Summary {
    /// Sums one pod's requests. Where a container has several sizes, it takes the commonest.
    pub(super) fn of(advice: &SmallMap<Slot, Advice>) -> Option<Self> {
        let all: Vec<_> = advice.iter().collect();
        let containers = all.chunk_by(|(one, _), (other, _)| one.container == other.container);
        let commonest =
            containers.filter_map(|sizes| sizes.iter().max_by_key(|(_, it)| it.replicas));
        let pod: Vec<_> = commonest.map(|&(_, advice)| advice).collect();
        pod.first()?;
        Some(Self { cpu: requests::<Millicores>(&pod), memory: requests::<Bytes>(&pod) })
    }
}

fn requests<A: Amount>(pod: &[&Advice]) -> String {
    let total = |size: fn(&Advice) -> Size| {
        let request = |advice: &&Advice| A::of(&size(advice)).request;
        let lasting: A = pod.iter().filter(|advice| advice.role.lasts()).filter_map(request).sum();
        pod.iter().filter_map(request).fold(lasting, A::max)
    };
    let (from, to) = (total(|advice| advice.in_force), total(|advice| advice.reach.size));
    if from == to { to.to_string() } else { format!("{from} -> {to}") }
}
