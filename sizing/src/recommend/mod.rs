//! Turns a profile into a recommended size, and explains how.
//!
//! [`recommend`] gathers the `Inputs` of each resource and derives its target from them. A
//! `Stepper` then moves towards that target. Each `Derivation` records its rules as [`Step`]s.

mod estimate;
mod knowledge;
mod memory;
mod next;
mod round;
mod runtime;
mod steps;
mod target;
mod tuning;
mod typical;

use std::time::Duration;

use headroom_model::{Allotment, Bytes, Millicores, Ratio, Runtime, Size, Timestamp};

use crate::profile::{MemoryPeaks, Profile};
use memory::MemoryInputs;
pub(crate) use memory::OVER_A_KILL;
pub use runtime::Claims;
pub use steps::{Part, Rule, Step, Value};
use target::Inputs;
pub(crate) use target::{DEFAULT_CEILING, least_limit_to_start, whole_core};
pub use tuning::{Controlled, History, Lifetime, Prices, ResourceTuning, Tuning};
pub(crate) use typical::{Gap, Typical, busy_cpu};

/// The most steps to simulate, which is enough for a hundredfold change at 1% a step.
const MOST_STEPS: usize = 500;

/// The container to be sized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub current: Size,
    /// The size that the user gave the container. Headroom's own changes never move it.
    pub original: Size,
    pub guaranteed: bool,
    pub is_init: bool,
    /// The floor that a revert has set. A reduction that it blocks does not trigger a resize.
    pub floor: Size,
    /// The least requests that suit the target of a tuned HPA.
    pub for_hpa: Size,
    /// Whether that HPA can still add replicas.
    pub scales_out: bool,
    /// The memory limit that another replica needs, whose role this one may take.
    pub peer_limit: Option<Bytes>,
    /// The runtime and memory-backed volumes that the pod template declares.
    pub claims: Claims,
    /// A VerticalPodAutoscaler's target requests, used in place of usage.
    pub external: Option<Size>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recommendation {
    /// The size that the usage calls for.
    pub target: Size,
    /// The size to apply now. It is the current size when nothing should change.
    pub next: Size,
    /// The size at which repeated steps end, as long as usage stays as it is.
    pub settled: Size,
    /// The CPU for a manifest, which nothing may move afterwards, if the busy hours need more than
    /// the coming one. It has a request even if the container lacks one.
    pub lasting_cpu: Option<Allotment<Millicores>>,
    pub confidence: Ratio,
    /// The progress of data collection, until there is enough history to apply the recommendation.
    pub collecting: Option<Collecting>,
    pub cpu_steps: Box<[Step]>,
    pub memory_steps: Box<[Step]>,
    /// The memory peaks in the history window.
    pub memory: Option<MemoryPeaks>,
    pub runtime: Runtime,
}

/// How much usage is known, and how much must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collecting {
    pub have: Duration,
    pub need: Duration,
}

/// Recommends a size for one container. It fails only while there is no data at all.
pub fn recommend(
    profile: &Profile,
    subject: &Subject,
    tuning: &Tuning,
    now: Timestamp,
) -> Result<Recommendation, Collecting> {
    let from = now - tuning.history.window;
    let claims = subject.claims.with(profile.memory.runtime_since(from), tuning.runtime);
    let subject = &Subject { claims, ..*subject };
    let cpu = Inputs::new(profile, &[&profile.cpu], &tuning.cpu, subject, tuning.history, now);
    let memory = MemoryInputs::new(profile, subject, tuning, now);
    // One resource that cannot be measured must not hold back the other.
    let known = std::cmp::max_by_key(cpu.known, memory.inputs.known, |known| known.progress.have);
    if !(cpu.known.has_usage || memory.inputs.known.has_usage || memory.kill().is_some()) {
        return Err(known.progress);
    }

    let history = History { lifetime: Lifetime::Lasting, ..tuning.history };
    let [mut cpu, lasting] = [cpu, Inputs { history, ..cpu }]
        .map(|inputs| inputs.stepper(&profile.rates, tuning.throttling_target));
    let mut memory = memory.stepper(tuning.memory_per_core.zip(cpu.basis()));

    let target = Size { cpu: cpu.target, memory: memory.target };
    let (collecting, floor) = (known.collecting(), subject.floor);
    let resizing = cpu.is_due(floor.cpu) || memory.is_due(floor.memory);
    let next = match collecting {
        Some(_) => subject.current,
        None => Size { cpu: cpu.next(resizing), memory: memory.next(resizing) },
    };
    let (mut before, mut settled) = (subject.current, next);
    for _ in 0..MOST_STEPS {
        if std::mem::replace(&mut before, settled) == settled {
            break;
        }
        cpu.start_from(settled.cpu);
        memory.start_from(settled.memory);
        let resizing = cpu.is_due(floor.cpu) || memory.is_due(floor.memory);
        settled = Size { cpu: cpu.peek(resizing), memory: memory.peek(resizing) };
    }
    Ok(Recommendation {
        target,
        next,
        settled,
        lasting_cpu: target.cpu.is_below(lasting.target).then(|| lasting.settle(floor.cpu)),
        confidence: known.confidence,
        collecting,
        cpu_steps: cpu.steps.as_slice().into(),
        memory_steps: memory.steps.as_slice().into(),
        memory: profile.memory.peaks_since(from, tuning.history.stale_after()),
        runtime: subject.claims.runtime,
    })
}
