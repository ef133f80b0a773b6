//! A `HorizontalPodAutoscaler` on the first workload's CPU, with a load that its pods share.

use headroom_model::{Millicores, Resource};
use headroom_sizing::facts::{Position, Scaling};

use super::World;

const TOLERANCE: f64 = 0.1;
const SYNC_SECONDS: u64 = 15;

#[derive(Clone, Copy)]
pub(crate) struct Hpa {
    pub(crate) target_percent: u32,
    pub(crate) max: usize,
}

impl World {
    /// Runs under this total load, and gives each replica count that it went through.
    pub(crate) fn autoscale(&mut self, hpa: Hpa, load: u64, seconds: u64) -> Vec<usize> {
        let mut counts = Vec::new();
        for _ in 0..seconds / SYNC_SECONDS {
            let live = self.live();
            let usage = load / live.len() as u64;
            for &pod in &live {
                self.pods[pod].runs[0].cpu_wanted = Millicores(usage);
            }
            let requests: u64 = live.iter().map(|&pod| self.spec(pod).cpu.request.unwrap().0).sum();
            let ratio = (load * 100 / requests) as f64 / f64::from(hpa.target_percent);
            let scaled = if (ratio - 1.0).abs() <= TOLERANCE {
                live.len()
            } else {
                (ratio * live.len() as f64).ceil() as usize
            };
            let replicas = scaled.clamp(1, hpa.max);

            let position = match replicas {
                1 => Position::AtMin,
                _ if replicas == hpa.max => Position::AtMax,
                _ => Position::Between,
            };
            let Hpa { target_percent, .. } = hpa;
            let scaling = Scaling {
                resource: Resource::Cpu,
                container: None,
                target_percent,
                usage: Some(usage),
                position,
            };
            self.change_workload(0, |workload| workload.facts.scaling = vec![scaling]);
            for &pod in live.iter().skip(replicas) {
                self.delete_pod(pod);
            }
            for _ in live.len()..replicas {
                self.add_pod(0, 0);
            }
            counts.push(replicas);
            self.run(SYNC_SECONDS);
        }
        counts.dedup();
        counts
    }

    pub(crate) fn live(&self) -> Vec<usize> {
        (0..self.pods.len()).filter(|&pod| !self.pods[pod].deleted).collect()
    }
}
