//! One workload's week: its pods, its HPA and the harm that comes to it.
//!
//! A sample is judged by the size from before it, so an answer within seconds gets no credit.

use std::time::Duration;

use anyhow::Result;
use headroom_model::{Capacity, Millicores};
use headroom_sizing::facts::{Role, reserved};

use super::{
    Contender,
    mix::{Hpa, PodSize, Workload},
};

pub(super) const STEP: Duration = Duration::from_mins(5);
pub(super) const STEPS_A_DAY: usize = 288;
pub(super) const STEPS: usize = 7 * STEPS_A_DAY;
/// The first two days are for learning.
pub(super) const SCORED_STEPS: usize = 5 * STEPS_A_DAY;
const HPA_TOLERANCE: f64 = 0.1;

/// What decides a workload's sizes. Pods are known by their ordinals.
pub(super) trait Sizer {
    fn size(&self, ordinal: usize) -> PodSize;

    /// Takes in what each pod has wanted in one more step.
    fn measure(&mut self, _demands: &[Capacity]) {}

    /// Keeps the first `kept` pods, and makes new ones up to `replicas`.
    fn set_pods(&mut self, _kept: usize, _replicas: usize) {}

    /// Takes in the HPA's status.
    fn see_hpa(&mut self, _status: HpaStatus) {}

    /// The absolute target and the minimum that it has given the HPA.
    fn hpa_edits(&self) -> (Option<Millicores>, Option<u32>) {
        (None, None)
    }
}

#[derive(Clone, Copy)]
pub(super) struct HpaStatus {
    pub usage: Millicores,
    pub replicas: u32,
    /// The count that its metric calls for, and the one that it has chosen.
    pub needed: u32,
    pub desired: u32,
}

pub(super) struct AsWritten<'a>(pub &'a Workload);

impl Sizer for AsWritten<'_> {
    fn size(&self, _: usize) -> PodSize {
        self.0.written
    }
}

/// The scored part of a week. Each count is of samples of one pod.
#[derive(Clone, Default)]
pub(super) struct Week {
    /// What each pod reserves in each step.
    pub requests: Vec<Vec<Capacity>>,
    /// The samples with a CPU request, and those of them above it.
    pub requesting: usize,
    pub short: usize,
    pub kills: usize,
    pub resizes: usize,
}

pub(super) fn run(workload: &Workload, contender: Contender) -> Result<Week> {
    let (mut sizer, mut week, mut replicas) =
        (contender(workload)?, Week::default(), workload.replicas);
    sizer.set_pods(0, replicas);
    for step in 0..STEPS {
        if step == STEPS - SCORED_STEPS {
            week = Week::default();
        }
        let pods: Vec<_> = (0..replicas).map(|pod| sizer.size(pod)).collect();
        let demands: Vec<_> =
            (0..replicas).map(|pod| workload.demand(step, pod, replicas)).collect();
        week.score(&pods, &demands);
        sizer.measure(&demands);

        let status = workload.hpa.map(|hpa| scale(hpa, &*sizer, &pods, demands[0].cpu));
        let next = status.map_or(replicas, |status| status.desired as usize);
        let kept = if step % STEPS_A_DAY == workload.replaced_at { 0 } else { replicas.min(next) };
        sizer.set_pods(kept, next);
        if let Some(status) = status {
            sizer.see_hpa(status);
        }
        week.resizes += (0..kept).filter(|&pod| sizer.size(pod) != pods[pod]).count();
        replicas = next;
    }
    Ok(week)
}

impl Week {
    fn score(&mut self, pods: &[PodSize], demands: &[Capacity]) {
        for (PodSize { app, .. }, demand) in pods.iter().zip(demands) {
            self.requesting += usize::from(app.cpu.request.is_some());
            self.short += usize::from(app.cpu.request.is_some_and(|it| demand.cpu > it));
            self.kills += usize::from(app.memory.limit.is_some_and(|it| demand.memory > it));
        }
        let reserves = |size: &PodSize| {
            let init = (Role::Init { after_sidecars: 0 }, size.init.unwrap_or_default());
            reserved(&[(Role::App, size.app), init])
        };
        self.requests.push(pods.iter().map(reserves).collect());
    }
}

/// The HPA's decision on the step that has just ended.
fn scale(hpa: Hpa, sizer: &dyn Sizer, pods: &[PodSize], usage: Millicores) -> HpaStatus {
    let ((tuned_to, lowered_min), count) = (sizer.hpa_edits(), pods.len() as f64);
    let requests: Millicores = pods.iter().filter_map(|pod| pod.app.cpu.request).sum();
    let by_share = requests.0 as f64 / count * f64::from(hpa.target_percent) / 100.0;
    let ratio = usage.0 as f64 / tuned_to.map_or(by_share, |mean| mean.0 as f64);
    let needed = if (ratio - 1.0).abs() <= HPA_TOLERANCE { count } else { (ratio * count).ceil() };
    let needed = (needed as u32).min(hpa.max);
    let desired = needed.max(lowered_min.unwrap_or(hpa.min));
    HpaStatus { usage, replicas: count as u32, needed, desired }
}
