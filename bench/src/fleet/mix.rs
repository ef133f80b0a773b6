//! The fleet: which workloads it has, what their owners wrote, and what they use.
//!
//! Only the shapes of usage come from the traces. Every figure here is an assumption.

use std::{fs, ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores, Size};
use itertools::Itertools;
use kubectl_headroom::{Hints, Trace};

use super::week::{STEP, STEPS, STEPS_A_DAY};

pub(super) const INIT: &str = "migrate";

const WORKLOADS: usize = 300;
/// Each class's twentieths of the fleet.
const MIX: [(Class, usize); 6] = [
    (Class::Autoscaled, 6),
    (Class::Guaranteed, 4),
    (Class::Stateful, 2),
    (Class::Initialised, 2),
    (Class::BestEffort, 1),
    (Class::Plain, 5),
];
/// A pod's CPU at its 95th percentile, and its peak memory for each of those cores.
const CORES: Range<f64> = 0.1..2.0;
const GIB_PER_CORE: Range<f64> = 1.0..8.0;
/// The most that a pod can use. A trace is scaled down further if its peak would pass this.
const MOST_CORES: f64 = 8.0;
/// The requests that people write, as multiples of those two.
const WRITTEN_CPU: Range<f64> = 1.5..4.0;
const WRITTEN_MEMORY: Range<f64> = 1.25..2.5;
/// A Burstable pod's memory limit, as a multiple of its request. It has no CPU limit.
const MEMORY_LIMIT: f64 = 1.5;
/// What a follower uses of the leader's CPU and memory.
const FOLLOWER: (f64, f64) = (0.3, 0.6);
/// An init container requests this multiple of its app's requests, and uses this share of that.
const INIT_REQUESTS: f64 = 2.0;
const INIT_USES: f64 = 0.25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Autoscaled,
    Guaranteed,
    Stateful,
    Initialised,
    BestEffort,
    Plain,
}

pub(super) struct Workload {
    pub class: Class,
    pub written: PodSize,
    /// Under an HPA, those that its 95th percentile needs.
    pub replicas: usize,
    pub hpa: Option<Hpa>,
    /// The step of each day at which all its pods are replaced.
    pub replaced_at: usize,
    /// The step at which the second replica becomes the leader.
    handover: usize,
    /// What one pod uses in each step, if there are `replicas`.
    usage: Vec<Capacity>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PodSize {
    pub app: Size,
    pub init: Option<Size>,
}

#[derive(Clone, Copy)]
pub(super) struct Hpa {
    pub target_percent: u32,
    pub min: u32,
    pub max: u32,
}

pub(super) fn fleet(folder: &Path) -> Result<Vec<Workload>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let paths: Vec<_> = entries.map_ok(|entry| entry.path()).try_collect()?;
    let read = |path: &_| samples_of(path).with_context(|| format!("in {}", Path::display(path)));
    let traces: Vec<_> = paths.iter().sorted().map(|path| read(path)).try_collect()?;
    ensure!(!traces.is_empty(), "{} has no traces", folder.display());

    let mut rng = Rng::with_seed(0);
    let classes = MIX.iter().flat_map(|&(class, parts)| std::iter::repeat_n(class, parts));
    let mut shapes: Vec<_> = traces.iter().cycle().take(WORKLOADS).collect();
    rng.shuffle(&mut shapes);
    let workload = |(class, trace): (_, &Vec<_>)| {
        // Workloads that share a trace start on different days, or all their spikes would coincide.
        let start = rng.usize(..=(trace.len() - STEPS) / STEPS_A_DAY) * STEPS_A_DAY;
        Workload::new(class, &trace[start..][..STEPS], &mut rng)
    };
    Ok(classes.cycle().zip(shapes).map(workload).collect())
}

/// Returns a trace's cores and bytes. Gaps are closed up.
fn samples_of(path: &Path) -> Result<Vec<(f64, f64)>> {
    let trace = Trace::read(fs::File::open(path)?, &Hints::default())?;
    let samples = trace.samples.iter().filter_map(|sample| sample.cpu.zip(sample.memory));
    let samples = samples.map(|(cpu, memory)| (cpu.cores(), memory.0 as f64)).collect_vec();
    ensure!(
        trace.interval == STEP && samples.len() >= STEPS,
        "a trace needs a week of CPU and memory, at five-minute steps"
    );
    Ok(samples)
}

impl Workload {
    fn new(class: Class, shape: &[(f64, f64)], rng: &mut Rng) -> Self {
        let mut draw = |range: Range<f64>| range.start * (range.end / range.start).powf(rng.f64());
        let cores = draw(CORES);
        let peak = Bytes::gib(1).scale(cores * draw(GIB_PER_CORE));
        let cpu = Millicores(1000).scale(cores * draw(WRITTEN_CPU)).round_up_to(Millicores(10));
        let memory = peak.scale(draw(WRITTEN_MEMORY)).round_up_to(Bytes::mib(1));
        let burstable = |times| Size {
            cpu: Allotment::request_only(cpu.scale(times)),
            memory: Allotment::new(memory.scale(times), memory.scale(times * MEMORY_LIMIT)),
        };
        let app = match class {
            Class::Guaranteed => {
                Size { cpu: Allotment::new(cpu, cpu), memory: Allotment::new(memory, memory) }
            }
            Class::BestEffort => Size::default(),
            _ => burstable(1.0),
        };
        let replicas = match class {
            Class::Autoscaled => rng.u32(4..=16),
            Class::Stateful => 3,
            _ => rng.u32(2..=6),
        };
        let hpa = (class == Class::Autoscaled).then(|| Hpa {
            target_percent: rng.u32(50..=70),
            min: (replicas * rng.u32(30..=100)).div_ceil(100),
            max: replicas * 3,
        });

        let at_target = |hpa: Hpa| cpu.0 as f64 * f64::from(hpa.target_percent) / 1e5;
        let sorted = shape.iter().map(|it| it.0.max(1e-3)).sorted_by(f64::total_cmp).collect_vec();
        let of_cpu = hpa.map_or(cores, at_target) / sorted[STEPS * 95 / 100];
        let of_cpu = of_cpu.min(MOST_CORES / sorted[STEPS - 1]);
        let most_memory = shape.iter().map(|it| it.1).fold(1.0, f64::max);
        let scaled = |&(cpu, memory): &(f64, f64)| Capacity {
            cpu: Millicores(1000).scale(cpu * of_cpu),
            memory: peak.scale(memory / most_memory),
        };
        let init = (class == Class::Initialised).then(|| burstable(INIT_REQUESTS));
        Self {
            class,
            written: PodSize { app, init },
            replicas: replicas as usize,
            hpa,
            replaced_at: rng.usize(..STEPS_A_DAY),
            handover: rng.usize(2 * STEPS_A_DAY..STEPS),
            usage: shape.iter().map(scaled).collect(),
        }
    }

    /// What one of `replicas` pods wants in a step. They share the CPU load, and each has all the memory.
    pub(super) fn demand(&self, step: usize, ordinal: usize, replicas: usize) -> Capacity {
        let follows =
            self.class == Class::Stateful && ordinal != usize::from(step >= self.handover);
        let shares = if follows { FOLLOWER } else { (self.replicas as f64 / replicas as f64, 1.0) };
        let Capacity { cpu, memory } = self.usage[step];
        Capacity {
            cpu: cpu.scale(shares.0).min(Millicores(1000).scale(MOST_CORES)),
            memory: memory.scale(shares.1),
        }
    }

    pub(super) fn init_demand(&self) -> Option<Capacity> {
        let Size { cpu, memory } = self.written.init?;
        Some(Capacity {
            cpu: cpu.request?.scale(INIT_USES),
            memory: memory.request?.scale(INIT_USES),
        })
    }
}
