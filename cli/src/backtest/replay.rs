//! Plays a trace to the recommender.

use headroom_model::{CpuUsage, MemoryUsage, Size, Usage};
use headroom_sizing::{
    profile::{Profile, Stage},
    recommend::{Subject, recommend},
    settings::Settings,
};

use crate::trace::{Sample, Trace};

/// A sample, and the size that was decided before it was known.
pub(super) struct Row {
    pub(super) sample: Sample,
    pub(super) size: Size,
}

pub(super) fn replay(trace: &Trace, start: Size) -> Vec<Row> {
    let mut settings = Settings::default();
    settings.containers.tuning.memory.allow_decrease = true;
    let mut profile = Profile::default();
    let mut subject = Subject { current: start, original: start, ..Subject::default() };
    let mut changed = None;
    let mut rows = Vec::new();
    for &sample in &trace.samples {
        rows.push(Row { sample, size: subject.current });
        let usage = Usage {
            span: trace.interval,
            cpu: sample.cpu.map(|mean| CpuUsage { mean, peak: mean, ..CpuUsage::default() }),
            memory: sample.memory.map(|peak| MemoryUsage { peak, ..MemoryUsage::default() }),
        };
        profile.record(&usage, sample.at, Stage::Steady);
        if changed.is_none_or(|at| sample.at.since(at) >= settings.cooldown)
            && let Ok(advice) =
                recommend(&profile, &subject, &settings.containers.tuning, sample.at)
            && advice.next != subject.current
        {
            (subject.current, changed) = (advice.next, Some(sample.at));
        }
    }
    rows
}
