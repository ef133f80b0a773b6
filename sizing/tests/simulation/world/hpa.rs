//! A `HorizontalPodAutoscaler` on a workload's CPU, with a load that its pods share.

use headroom_model::{Millicores, Resource};
use headroom_sizing::facts::{self, Position, Scaling};

use super::World;

const TOLERANCE: f64 = 0.1;
const SYNC_SECONDS: u64 = 15;

#[derive(Clone, Copy)]
pub(crate) struct Hpa {
    pub(crate) target_percent: u32,
    pub(crate) max: usize,
}

impl World {
    /// Runs the first workload under this total load, and gives each replica count that it went
    /// through.
    pub(crate) fn autoscale(&mut self, hpa: Hpa, load: u64, seconds: u64) -> Vec<usize> {
        let mut counts = Vec::new();
        for _ in 0..seconds / SYNC_SECONDS {
            counts.push(self.scale(0, hpa, load));
            self.run(SYNC_SECONDS);
        }
        counts.dedup();
        counts
    }

    pub(super) fn run_autoscalers(&mut self) {
        if self.now.unix_seconds().is_multiple_of(SYNC_SECONDS) {
            for workload in 0..self.workloads.len() {
                if let Some((hpa, load)) = self.workloads[workload].scaled {
                    self.scale(workload, hpa, load);
                }
            }
        }
    }

    fn scale(&mut self, workload: usize, hpa: Hpa, load: u64) -> usize {
        let Hpa { target_percent, max } = hpa;
        let live = self.replicas(workload);
        let usage = load / live.len() as u64;
        for &pod in &live {
            self.pods[pod].runs[0].cpu_wanted = Millicores(usage);
        }
        let requests: u64 = live.iter().map(|&pod| self.spec(pod).cpu.request.unwrap().0).sum();
        let tuned = self.tuned_to(workload);
        let ratio = match tuned {
            Some(mean) => usage as f64 / mean.0 as f64,
            None => (load * 100 / requests) as f64 / f64::from(target_percent),
        };
        let scaled = if (ratio - 1.0).abs() <= TOLERANCE {
            live.len()
        } else {
            (ratio * live.len() as f64).ceil() as usize
        };
        let min = self.min_replicas(workload) as usize;
        let replicas = scaled.clamp(min, max);

        let position = match replicas {
            _ if replicas == min => Position::AtMin,
            _ if replicas == max => Position::AtMax,
            _ => Position::Between,
        };
        let containers = &self.pods[live[0]].facts.containers;
        let scaling = Scaling {
            resource: Resource::Cpu,
            container: (containers.len() > 1).then(|| containers[0].name.clone()),
            target_percent,
            usage: Some(usage),
            position,
        };
        let scaling = Vec::from_iter(tuned.is_none().then_some(scaling));
        let needed = Some(if tuned.is_some() || scaled > min { scaled.min(max) as u32 } else { 0 });
        self.change_workload(workload, |workload| {
            let shown = |tuning| {
                Box::new(facts::Hpa {
                    tuning,
                    replicas: live.len() as u32,
                    max_replicas: max as u32,
                    needed,
                })
            };
            workload.facts.hpa = workload.tunable.clone().map(shown);
            workload.facts.scaling = scaling;
        });
        for &pod in live.iter().skip(replicas) {
            self.delete_pod(pod);
        }
        for _ in live.len()..replicas {
            let emptiest = (0..self.nodes.len()).max_by_key(|&node| self.free(node).cpu);
            self.add_pod(workload, emptiest.unwrap());
        }
        replicas
    }

    pub(crate) fn replicas(&self, workload: usize) -> Vec<usize> {
        self.live().into_iter().filter(|&pod| self.pods[pod].workload == workload).collect()
    }

    pub(crate) fn live(&self) -> Vec<usize> {
        (0..self.pods.len()).filter(|&pod| !self.pods[pod].deleted).collect()
    }
}
