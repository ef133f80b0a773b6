//! Gauges that add up every workload's status, without a pass over all workloads.

use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use headroom_model::{Amount, Capacity};
use headroom_sizing::{
    facts::WorkloadId,
    outcome::{Advice, Grade, Requests, WorkloadStatus},
};
use prometheus_client::metrics::{family::Family, gauge::Gauge};

use super::{Builder, Label};

const GRADES: [Grade; 5] = [Grade::A, Grade::B, Grade::C, Grade::D, Grade::F];
const SIZES: [&str; 4] = ["original", "current", "reachable", "recommended"];

type Sum = Gauge<f64, AtomicU64>;

/// How a gauge reads one workload.
type Measure = Box<dyn Fn(&WorkloadStatus) -> f64 + Send + Sync>;

pub(crate) struct Totals(Vec<(Sum, Measure)>);

/// What each workload adds to each of the totals.
#[derive(Default)]
pub(crate) struct Shares(HashMap<WorkloadId, Box<[f64]>>);

impl Totals {
    pub(super) fn register(all: &mut Builder) -> Self {
        let mut totals = Self(Vec::new());
        let mut plain = |name, help, measure: fn(&WorkloadStatus) -> f64| {
            totals.0.push((all.plain(name, help), Box::new(measure)));
        };
        plain("degraded_workloads", "Workloads whose changes keep being reverted", |status| {
            status.degraded.into()
        });
        plain("pods", "Running pods of covered workloads", |status| status.pods.running.into());
        plain("resized_pods", "Covered pods that differ from their original size", |status| {
            status.pods.resized.into()
        });
        plain("unguarded_pods", "Covered pods whose node's agent is silent", |status| {
            status.pods.unguarded.into()
        });
        plain(
            "monthly_savings",
            "Estimated, once Auto has reached every size that it can",
            |status| {
                let savings = status.advice.values().map(|advice| advice.reach.monthly_savings);
                savings.filter(|saving| saving.is_finite()).sum()
            },
        );
        plain(
            "monthly_savings_out_of_reach",
            "Estimated further savings that Auto cannot make as things are set",
            |status| {
                let rest = status.advice.values().flat_map(|advice| &advice.reach.out_of_reach);
                rest.map(|rest| rest.monthly_savings)
                    .filter(|saving| saving.is_normal() && *saving > 0.0)
                    .sum()
            },
        );

        let help = "Workloads' containers that have a recommendation, by their grade from A to F, once they have one";
        let grades = all.plain("recommendations", help);
        for grade in GRADES {
            totals.add(&grades, ("grade", grade.to_string()), move |advice| {
                (advice.reach.grade == Some(grade)).into()
            });
        }
        totals.add_requests(all, "requested_cpu_cores", |sum| sum.cpu.cores());
        totals.add_requests(all, "requested_memory_bytes", |sum| sum.memory.get() as f64);
        totals
    }

    fn add_requests(&mut self, all: &mut Builder, name: &str, amount: fn(Capacity) -> f64) {
        let help = "Requests of all replicas of those containers, as nodes count them: original, \
                    current, reachable under Auto, and recommended";
        let family = all.plain(name, help);
        for (index, size) in SIZES.into_iter().enumerate() {
            self.add(&family, ("size", size.into()), move |advice| {
                let Requests { original, current, reachable, recommended } = advice.reach.requests;
                amount([original, current, reachable, recommended][index])
            });
        }
    }

    /// One series, which sums `measure` over containers.
    fn add(
        &mut self,
        family: &Family<Label, Sum>,
        (label, value): (&'static str, String),
        measure: impl Fn(&Advice) -> f64 + Send + Sync + 'static,
    ) {
        let gauge = family.get_or_create_owned(&[(label, value.into())]);
        self.0.push((gauge, Box::new(move |status| status.advice.values().map(&measure).sum())));
    }

    /// Brings a workload's share up to date. With no status, takes it out.
    pub(crate) fn update(
        &self,
        shares: &mut Shares,
        id: &WorkloadId,
        status: Option<&WorkloadStatus>,
    ) {
        let new: Box<[f64]> = self.0.iter().map(|(_, read)| status.map_or(0.0, read)).collect();
        let old = shares.0.remove(id).unwrap_or_default();
        for (index, (gauge, _)) in self.0.iter().enumerate() {
            gauge.inc_by(new[index] - old.get(index).unwrap_or(&0.0));
        }
        shares.0.extend(status.map(|_| (id.clone(), new)));
    }

    pub(super) fn clear(&self) {
        for (gauge, _) in &self.0 {
            gauge.set(0.0);
        }
    }
}
