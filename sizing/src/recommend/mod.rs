//! Turns a profile into a size, and says how.

mod savings;
mod steps;
mod tuning;

use std::time::Duration;

use headroom_model::{Allotment, Amount, Bytes, Ratio, Size, Timestamp};

use crate::profile::{Demand, Profile};
pub use savings::{Grade, monthly_savings};
use steps::Working;
pub use steps::{Part, Rule, Step, Value};
pub use tuning::{Controlled, History, Prices, ResourceTuning, Tuning};

/// The container to be sized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub current: Size,
    /// What the user gave it, which Headroom's own changes never move.
    pub original: Size,
    pub fixed_memory: Option<FixedMemory>,
    /// A VerticalPodAutoscaler's target requests, used in place of usage.
    pub external: Option<Size>,
}

/// Memory that a process claims when it starts, and may fill at any time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixedMemory {
    /// Such as `-Xmx`, `shared_buffers` or a volume in memory.
    Heap(Bytes),
    /// Such as `-XX:MaxRAMPercentage`.
    ShareOfLimit(Ratio),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recommendation {
    /// Where the size is heading.
    pub target: Size,
    /// What to apply now. It is the current size when nothing should change.
    pub next: Size,
    pub confidence: Ratio,
    /// Set until there is enough history to apply the recommendation.
    pub collecting: Option<Collecting>,
    pub cpu_steps: Vec<Step>,
    pub memory_steps: Vec<Step>,
    pub grade: Grade,
}

/// How much usage is known, and how much must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collecting {
    pub have: Duration,
    pub need: Duration,
}

/// Fails only while there is nothing at all to go by.
pub fn recommend(
    profile: &Profile,
    subject: &Subject,
    tuning: &Tuning,
    now: Timestamp,
) -> Result<Recommendation, Collecting> {
    let history = tuning.history;
    let have = profile.cpu.steady.coverage.since(profile.trusted_from.max(now - history.window));
    let progress = Collecting { have, need: history.step * history.minimum_points };
    if profile.last_seen().is_none() {
        return Err(progress);
    }
    let (mut cpu_steps, mut memory_steps) = (Vec::new(), Vec::new());
    let current = subject.current;
    let target = Size {
        cpu: size(&profile.cpu, current.cpu, &tuning.cpu, history, now, &mut cpu_steps),
        memory: size(
            &profile.memory,
            current.memory,
            &tuning.memory,
            history,
            now,
            &mut memory_steps,
        ),
    };
    let collecting = (have < progress.need).then_some(progress);
    let confidence = Ratio::of(have.as_secs(), history.window.as_secs()).unwrap_or_default();
    let next = if collecting.is_some() { current } else { target };
    let grade = Grade::of(current, target);
    Ok(Recommendation { target, next, confidence, collecting, cpu_steps, memory_steps, grade })
}

fn size<A: Amount>(
    demand: &Demand<A>,
    current: Allotment<A>,
    tuning: &ResourceTuning<A>,
    history: History,
    now: Timestamp,
    steps: &mut Vec<Step>,
) -> Allotment<A> {
    let (Some(request), Some(high)) =
        (current.request, demand.steady.recent(history.window, now).max())
    else {
        return current;
    };
    let mut working = Working::start(steps, Part::Request, Rule::Peak, high);
    working.add_margin(Rule::Overhead, tuning.overhead);
    working.set(Rule::Rounded, working.value().round_up_to(A::UNIT));
    working.at_least(Rule::DecreaseNotAllowed, (!tuning.allow_decrease).then_some(request));
    working.at_least(Rule::MinAllowed, tuning.min_allowed);
    working.at_most(Rule::MaxAllowed, tuning.max_allowed);
    working.at_most(Rule::RequestWithinLimit, current.limit);
    Allotment { request: Some(working.value()), ..current }
}
