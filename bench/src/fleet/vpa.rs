//! A model of the Vertical Pod Autoscaler, from its documented defaults.
//!
//! It decides each hour and after a kill, and gives all pods a change of a tenth or more at once.
//! Limits keep their proportion. It leaves alone init containers, and the CPU that an HPA scales on.

use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores};

use super::{
    NODE,
    mix::{PodSize, Workload},
    week::{STEPS_A_DAY, Sizer},
};

const PERCENTILE: f64 = 0.9;
const MARGIN: f64 = 1.15;
const BUCKET_GROWTH: f64 = 1.05;
const LEAST: Capacity = Capacity { cpu: Millicores(10), memory: Bytes::mib(32) };
const STEPS_AN_HOUR: usize = STEPS_A_DAY / 24;

pub(super) struct Vpa<'a> {
    workload: &'a Workload,
    size: PodSize,
    step: usize,
    cpu: Histogram,
    /// Each pod's peak on each earlier day, and its peak so far today.
    memory: Histogram,
    peaks: Vec<Bytes>,
}

impl<'a> Vpa<'a> {
    pub(super) fn new(workload: &'a Workload) -> Self {
        let [cpu, memory] = [10.0, 1e7].map(|first| Histogram { first, weights: Vec::new() });
        Self { workload, size: workload.written, step: 0, cpu, memory, peaks: Vec::new() }
    }

    fn with_todays_peaks(&self) -> Histogram {
        let mut all = self.memory.clone();
        self.peaks.iter().for_each(|&peak| all.add(peak, self.step / STEPS_A_DAY * STEPS_A_DAY));
        all
    }
}

impl Sizer for Vpa<'_> {
    fn size(&self, _: usize) -> PodSize {
        self.size
    }

    fn measure(&mut self, demands: &[Capacity]) {
        let (app, mut was_killed) = (self.size.app, false);
        self.peaks.resize(self.peaks.len().max(demands.len()), Bytes(0));
        for (demand, peak) in demands.iter().zip(&mut self.peaks) {
            self.cpu.add(app.cpu.limit.map_or(demand.cpu, |it| it.min(demand.cpu)), self.step);
            let killed_at = app.memory.limit.filter(|&limit| demand.memory > limit);
            let bumped = killed_at.map(|used| used.scale(1.2).max(used + Bytes::mib(100)));
            *peak = bumped.unwrap_or(demand.memory).max(*peak);
            was_killed |= killed_at.is_some();
        }
        let (next, written) = (self.step + 1, self.workload.written.app);
        if was_killed || next.is_multiple_of(STEPS_AN_HOUR) {
            let memory = self.with_todays_peaks();
            self.size.app.memory =
                follow(app.memory, written.memory, &memory, [LEAST.memory, NODE.memory]);
            if self.workload.hpa.is_none() {
                self.size.app.cpu = follow(app.cpu, written.cpu, &self.cpu, [LEAST.cpu, NODE.cpu]);
            }
        }
        if next.is_multiple_of(STEPS_A_DAY) {
            (self.memory, self.peaks) = (self.with_todays_peaks(), Vec::new());
        }
        self.step = next;
    }
}

fn follow<A: Amount>(
    current: Allotment<A>,
    written: Allotment<A>,
    usage: &Histogram,
    [least, most]: [A; 2],
) -> Allotment<A> {
    let wanted = A::new((usage.percentile() * MARGIN) as u64).clamp(least, most);
    if current.request.is_some_and(|has| has.get().abs_diff(wanted.get()) < has.get() / 10) {
        return current;
    }
    let proportion =
        written.limit.zip(written.request).map(|(a, b)| a.get() as f64 / b.get() as f64);
    Allotment { request: Some(wanted), limit: proportion.map(|times| wanted.scale(times)) }
}

/// Buckets that grow by 5%, in which a sample's weight halves each day.
#[derive(Clone)]
struct Histogram {
    /// The width of the first bucket.
    first: f64,
    weights: Vec<f64>,
}

impl Histogram {
    fn add(&mut self, value: impl Amount, step: usize) {
        let widths = value.get() as f64 * (BUCKET_GROWTH - 1.0) / self.first;
        let bucket = (widths + 1.0).log(BUCKET_GROWTH) as usize;
        self.weights.resize(self.weights.len().max(bucket + 1), 0.0);
        self.weights[bucket] += (step as f64 / STEPS_A_DAY as f64).exp2();
    }

    /// The upper end of the bucket in which the percentile lies.
    fn percentile(&self) -> f64 {
        let mut left = self.weights.iter().sum::<f64>() * PERCENTILE;
        let below = self.weights.iter().take_while(|&weight| {
            left -= weight;
            left > 0.0
        });
        self.first * (BUCKET_GROWTH.powf(below.count() as f64 + 1.0) - 1.0) / (BUCKET_GROWTH - 1.0)
    }
}
