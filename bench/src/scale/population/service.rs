//! What a workload's containers use, and the size that Headroom has long since given them.

use std::time::Duration;

use anyhow::{Result, anyhow};
use headroom_api::built_in_settings;
use headroom_model::{
    Allotment, Amount, Bytes, CpuHistogram, CpuUsage, MemoryUsage, Millicores, Ratio, Size,
    Timestamp, Usage,
};
use headroom_sizing::{
    profile::{Profile, UsagePhase},
    recommend::{Recommendation, Subject, recommend},
};

use super::SCALED_EVERY;

const MINUTE: Duration = Duration::from_mins(1);
/// More than a profile keeps in any detail.
const MINUTES_OF_HISTORY: u32 = 10 * 24 * 60;

pub(crate) struct Service {
    pub(crate) containers: Vec<Container>,
}

pub(crate) struct Container {
    pub(crate) name: &'static str,
    pub(crate) size: Size,
    pub(super) original: Size,
    pub(super) checkpoint: Vec<u8>,
    pub(super) recommendation: Recommendation,
    level: (Millicores, Bytes),
}

impl Service {
    /// Every other one has a sidecar. One that an HPA scales keeps its CPU.
    pub(super) fn new(number: usize, now: Timestamp) -> Result<Self> {
        let weight = 4 + number as u64;
        let container = |name, level| Container::new(name, level, number % SCALED_EVERY == 1, now);
        let app = container("app", (Millicores(12 * weight), Bytes::mib(24 * weight)));
        let proxy = || container("proxy", (Millicores(40), Bytes::mib(64)));
        let containers = [app].into_iter().chain(number.is_multiple_of(2).then(proxy));
        Ok(Self { containers: containers.collect::<Result<_>>()? })
    }
}

impl Container {
    fn new(
        name: &'static str,
        level: (Millicores, Bytes),
        is_scaled: bool,
        now: Timestamp,
    ) -> Result<Self> {
        let mut profile = Profile::default();
        for minutes in (0..MINUTES_OF_HISTORY).rev() {
            profile.record(&usage(level), now - MINUTE * minutes, UsagePhase::Steady);
        }
        let (cpu, memory) = level;
        let original = Size {
            cpu: Allotment::new(cpu.scale(if is_scaled { 1.7 } else { 3.0 }), cpu.scale(6.0)),
            memory: Allotment::new(memory.scale(2.0), memory.scale(3.0)),
        };
        let advise = |current| {
            let subject = Subject { current, original, ..Subject::default() };
            recommend(&profile, &subject, &built_in_settings().containers.tuning, now)
                .map_err(|progress| anyhow!("ten days gave no recommendation: {progress:?}"))
        };
        let target = advise(original)?.target;
        let size = Size { cpu: if is_scaled { original.cpu } else { target.cpu }, ..target };
        let (checkpoint, recommendation) = (profile.checkpoint(), advise(size)?);
        Ok(Self { name, size, original, checkpoint, recommendation, level })
    }

    pub(crate) fn minute_of_usage(&self) -> Usage {
        usage(self.level)
    }
}

/// Means stay within a few percent of the level. Single samples range from a half to twice that.
fn usage((cpu, memory): (Millicores, Bytes)) -> Usage {
    let mut rates = CpuHistogram::default();
    for step in 0..20 {
        rates.record(cpu.scale(0.5 + f64::from(step) * 0.075), MINUTE / 20);
    }
    let (mean, peak) = (cpu.scale(wobble()), memory.scale(wobble()));
    let calm = Some(Ratio::percent(0));
    Usage {
        span: MINUTE,
        cpu: Some(CpuUsage { mean, peak: cpu.scale(2.0), rates, stalled: calm, waiting: calm }),
        memory: Some(MemoryUsage {
            current: Some(peak),
            stalled: calm,
            ..MemoryUsage::unreclaimable(peak)
        }),
    }
}

fn wobble() -> f64 {
    0.97 + 0.06 * fastrand::f64()
}
