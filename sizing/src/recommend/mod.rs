//! Turns a profile into a size, and says how.

mod estimate;
mod knowledge;
mod next;
mod round;
mod savings;
mod steps;
mod target;
mod tuning;

use std::time::Duration;

use headroom_model::{Bytes, Ratio, Size, Timestamp};

use crate::profile::Profile;
pub use savings::{Grade, monthly_savings};
pub use steps::{Part, Rule, Step, Value};
use target::Case;
pub(crate) use target::DEFAULT_CEILING;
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
    let cpu = Case::new(&profile.cpu, &tuning.cpu, subject, tuning.history, now);
    let memory = Case::new(&profile.memory, &tuning.memory, subject, tuning.history, now);
    // One resource that cannot be measured must not hold back the other.
    let known = std::cmp::max_by_key(cpu.known, memory.known, |known| known.progress.have);
    let kill = profile.kills.since(now - tuning.history.window);
    if !(cpu.known.has_usage || memory.known.has_usage || kill.is_some()) {
        return Err(known.progress);
    }

    let mut cpu = cpu.plan(&profile.rates, tuning.throttling_target);
    let from_cpu = tuning.memory_per_core.zip(cpu.basis());
    let mut memory = memory.plan(from_cpu, subject.fixed_memory, kill, tuning);
    memory.keep_clear_of(&profile.charged, tuning.decrease_usage_margin);

    let target = Size { cpu: cpu.target, memory: memory.target };
    let collecting = known.collecting();
    let resizing = cpu.is_due() || memory.is_due();
    let next = match collecting {
        Some(_) => subject.current,
        None => Size { cpu: cpu.next(resizing), memory: memory.next(resizing) },
    };
    Ok(Recommendation {
        target,
        next,
        confidence: known.confidence,
        collecting,
        cpu_steps: cpu.steps,
        memory_steps: memory.steps,
        grade: Grade::of(subject.current, target),
    })
}
