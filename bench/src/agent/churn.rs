//! Pods come and go under the shipped agent, which must let go of all that it held for them.

use anyhow::{Context, Result};
use headroom_agent::TICK;
use headroom_testkit::{Report, Samples, wait::eventually};

use super::{Agent, cgroup::Cgroup};

const CGROUPS: usize = 10_000;
const CONTAINERS: usize = 3;
/// The pods that exist at one time. They are all replaced in each round.
const PODS: usize = 50;
const ROUNDS: usize = CGROUPS / (PODS * (1 + CONTAINERS));

/// A leak of this much for each cgroup would add up to 1 MiB.
const FLAT_BYTES: f64 = 100.0;

#[tokio::main]
pub(crate) async fn run() -> Result<Report> {
    // As a kubelet lays them out, but beside the node's own.
    let mut root = Cgroup::new("headroom-churn")?;
    let dir = root.dir();
    let burstable = root.add_child("kubepods")?.add_child("burstable")?;
    let Agent { process, counts, .. } = &Agent::start(&dir, Vec::new()).await;

    let (mut descriptors, mut resident) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        for number in round * PODS..(round + 1) * PODS {
            let pod =
                burstable.add_child(&format!("pod{number:08x}-0000-4000-8000-000000000000"))?;
            for index in 0..CONTAINERS {
                pod.add_child(&format!("{:064x}", CONTAINERS * number + index))?;
            }
        }
        let made = (round + 1) * PODS * CONTAINERS;
        eventually("each container", async || counts.borrow().containers.len() >= made).await;
        burstable.children.clear();
        eventually("each departure", async || counts.borrow().departures >= made).await;
        // A pod's own cgroup goes after its containers'.
        tokio::time::sleep(2 * TICK).await;
        descriptors.push(process.procfs()?.fd_count()? as f64);
        resident.push(process.procfs()?.status()?.vmrss.context("it has no memory")? as f64);
    }

    let mut report = Report::default();
    let ends = |values: &[f64]| (values[ROUNDS / 10 - 1], values[ROUNDS - 1]);
    let ((open, open_at_end), (kib, kib_at_end)) = (ends(&descriptors), ends(&resident));
    report.row("descriptors, after each round", &Samples::new("open", descriptors));
    report.row("resident, after each round", &Samples::new("KiB", resident));
    let span = format!("after {} cgroups and after {CGROUPS}", CGROUPS / 10);
    let measured = format_args!("{open} and {open_at_end}, {span}");
    report.target("descriptors stay flat", open_at_end <= open, measured);
    let each = (kib_at_end - kib) * 1024.0 / (0.9 * CGROUPS as f64);
    let measured = format_args!("{kib} and {kib_at_end} KiB, {span}");
    report.target("memory stays flat", each <= FLAT_BYTES, measured);
    Ok(report)
}
