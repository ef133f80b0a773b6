//! What the shipped agent costs on a full node, and on ten times that.
//!
//! Plain folders cannot notify, so a quarter of the reads poll `memory.events`, unlike on a node.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_agent::TICK;
use headroom_testkit::{Report, Samples};
use nix::sys::resource::{Resource, getrlimit};
use tokio::time::sleep;

use super::{
    Agent, Counts,
    folder::{self, Usage},
};

const PODS: usize = 110;
/// In each pod.
const BUSY: usize = 2;
const WARM_UP: Duration = Duration::from_secs(5);
/// One round of all that the agent does, summaries and rescan included.
const SPAN: Duration = Duration::from_mins(1);

struct Footprint {
    /// For each second.
    cpu: Samples,
    peak_mib: f64,
    feed_kib: f64,
}

pub(crate) fn run() -> Result<Report> {
    let (full, tenfold) = (measure(PODS, 0)?, measure(10 * PODS, 0)?);
    // Only for the feed: the agent reads five files of an idle folder, but one of an idle cgroup.
    let with_pause = measure(PODS, 1)?.feed_kib;
    let mut report = Report::default();
    report.row(format_args!("a core, each second, with {PODS} pods"), &full.cpu);
    report.row(format_args!("a core, each second, with {} pods", 10 * PODS), &tenfold.cpu);
    for (target, most, unit, one, ten) in [
        ("1% of a core", 1.0, "%", full.cpu.mean(), tenfold.cpu.mean()),
        ("12 MiB resident", 12.0, " MiB", full.peak_mib, tenfold.peak_mib),
        ("1 KiB/s on the feed", 1.0, " KiB/s", full.feed_kib, tenfold.feed_kib),
    ] {
        report.target(target, one <= most, format_args!("{one:.2}{unit}"));
        let measured = format_args!("{ten:.2}{unit}, {:.1} times", ten / one);
        report.target("no worse than linear at ten times that", ten <= 10.0 * one, measured);
    }
    let measured = format_args!("{with_pause:.2} KiB/s");
    report.target("1 KiB/s with each pod's pause container too", with_pause <= 1.0, measured);
    let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    report.note(format_args!("the agent could hold at most {descriptors} descriptors"));
    report.note("plain folders leave out the kernel's cost; `sweep` gives the lab's ratio");
    Ok(report)
}

#[tokio::main]
async fn measure(pods: usize, idle: usize) -> Result<Footprint> {
    let root = folder::root();
    let mut usages = populate(root.path(), pods, idle)?;
    let agent = Agent::start(root.path()).await;
    // Each container wanders between nothing and half a core, which fills its summaries.
    let mut work = async |time: Duration| {
        let began = Instant::now();
        while began.elapsed() < time {
            usages.iter_mut().try_for_each(|usage| usage.add(fastrand::u64(1..50_000)))?;
            sleep(TICK).await;
        }
        anyhow::Ok(())
    };
    work(WARM_UP).await?;

    let (began, bytes_before) = (Instant::now(), agent.proxy.bytes());
    let (cpu, worked) = tokio::join!(agent.process.cpu_over(SPAN), work(SPAN));
    worked?;
    let feed_kib = (agent.proxy.bytes() - bytes_before) as f64 / 1024.0;
    let Counts { summaries, events, .. } = *agent.counts.borrow();
    ensure!(
        summaries == (BUSY + idle) * pods && events == 0,
        "{pods} healthy pods gave {summaries} summaries and {events} events"
    );
    let peak_mib = agent.process.peak_mib().context("the agent has ended")?;
    Ok(Footprint { cpu, peak_mib, feed_kib: feed_kib / began.elapsed().as_secs_f64() })
}

/// Gives each pod `idle` containers beside its busy ones, and returns the usage of the busy ones.
fn populate(root: &Path, pods: usize, idle: usize) -> Result<Vec<Usage>> {
    let mut usages = Vec::new();
    for pod in 0..pods {
        let uid = format!("{pod:08x}_0000_4000_8000_000000000000");
        let slice =
            format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice");
        let dir = root.join(slice);
        folder::create(&dir)?;
        for container in 0..BUSY + idle {
            let dir = dir.join(format!("cri-containerd-{pod:032x}{container:032x}.scope"));
            folder::create(&dir)?;
            if container < BUSY {
                usages.push(Usage::of(&dir)?);
            }
        }
    }
    Ok(usages)
}
