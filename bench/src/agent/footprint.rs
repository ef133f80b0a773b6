//! What the shipped agent costs on a full node, over plain folders or real cgroups.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_agent::TICK;
use headroom_model::{Bytes, Millicores, PodDirective, Thresholds};
use headroom_testkit::{Report, Samples};
use nix::sys::resource::{Resource, getrlimit};
use tokio::time::sleep;

use super::{
    Agent, Counts,
    cgroup::Cgroup,
    folder::{self, Usage},
};

const PODS: usize = 110;
/// In each pod, beside its pause container.
const BUSY: usize = 2;
const WARM_UP: Duration = Duration::from_secs(5);
/// One round of all that the agent does, summaries and rescan included.
const SPAN: Duration = Duration::from_mins(1);

struct Footprint {
    /// For each second.
    cpu: Samples,
    peak_mib: f64,
    feed_kib: f64,
    recordings: usize,
}

pub(crate) fn of_folders() -> Result<Report> {
    let (full, tenfold) = (in_folders(PODS, 0)?, in_folders(10 * PODS, 0)?);
    let storm = in_folders(PODS, PODS)?;
    let mut report = Report::default();
    report.row(format_args!("a core, each second, with {PODS} pods"), &full.cpu);
    report.row(format_args!("a core, each second, with {} pods", 10 * PODS), &tenfold.cpu);
    let all = [&full, &storm, &tenfold];
    for (target, most, unit, [one, stormy, ten]) in [
        ("1% of a core", 1.0, "%", all.map(|it| it.cpu.mean())),
        ("12 MiB resident", 12.0, " MiB", all.map(|it| it.peak_mib)),
        ("1 KiB/s to each replica", 1.0, " KiB/s", all.map(|it| it.feed_kib)),
    ] {
        report.target(target, one <= most, format_args!("{one:.2}{unit}"));
        report.target(
            "the same with every pod killed in a minute",
            stormy <= most,
            format_args!("{stormy:.2}{unit}"),
        );
        let measured = format_args!("{ten:.2}{unit}, {:.1} times", ten / one);
        report.target("no worse than linear at ten times that", ten <= 10.0 * one, measured);
    }
    report.note(format_args!("{} of those {PODS} kills came with a recording", storm.recordings));
    let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    report.note(format_args!("the agent could hold at most {descriptors} descriptors"));
    report.note("plain folders leave out the kernel's cost, which `footprint-real` shows");
    Ok(report)
}

pub(crate) fn of_cgroups() -> Result<Report> {
    let (real, folders) = (in_cgroups()?, in_folders(PODS, 0)?);
    let mut report = Report::default();
    report.row("a core, each second, over real cgroups", &real.cpu);
    report.row("the same over plain folders", &folders.cpu);
    let [ours, theirs] = [&real, &folders].map(|footprint| footprint.cpu.mean());
    report.note(format_args!("{ours:.1}% against {theirs:.1}%, or {:.2} times", ours / theirs));
    report.target(
        "12 MiB resident",
        real.peak_mib <= 12.0,
        format_args!("{:.2} MiB", real.peak_mib),
    );
    Ok(report)
}

/// The first pods are killed, one after another, within the minute that is measured.
fn in_folders(pods: usize, kills: usize) -> Result<Footprint> {
    let (root, mut usages) = (folder::root(), Vec::new());
    for pod in 0..pods {
        let dir = root.path().join("kubepods/burstable").join(format!("pod{}", uid(pod)));
        folder::create(&dir)?;
        for container in 0..=BUSY {
            let dir = dir.join(id(pod, container));
            folder::create(&dir)?;
            if container < BUSY {
                usages.push(Usage::of(&dir)?);
            }
        }
    }
    // Each container wanders between nothing and half a core, which fills its summaries.
    let mut victims = (0..kills).peekable();
    let work = |measured: Duration| {
        let is_due = |&pod: &usize| measured > SPAN.mul_f64(0.95 * pod as f64 / kills as f64);
        if let Some(pod) = victims.next_if(is_due) {
            let group = root.open(format!("kubepods/burstable/pod{}", uid(pod)));
            let container = root.open(format!("kubepods/burstable/pod{}/{}", uid(pod), id(pod, 0)));
            container.count_hits(1);
            container.count_kills(1, 1, 0);
            group.count_kills(1, 1, 0);
        }
        usages.iter_mut().try_for_each(|usage| usage.add(fastrand::u64(1..50_000)))
    };
    measure(root.path(), (pods, kills), work)
}

fn in_cgroups() -> Result<Footprint> {
    let mut root = Cgroup::new("headroom-footprint")?;
    let dir = root.dir();
    let burstable = root.add_child("kubepods")?.add_child("burstable")?;
    for number in 0..PODS {
        let pod =
            burstable.add_child(&format!("pod{}", uid(number)))?.limit_cpu(Millicores(2000))?;
        for container in 0..=BUSY {
            let cgroup = pod.add_child(&id(number, container))?.limit_cpu(Millicores(1000))?;
            cgroup.limit_memory(Bytes::mib(512), None)?.run(
                Path::new("cat"),
                "",
                Stdio::piped(),
            )?;
        }
    }
    measure(&dir, (PODS, 0), |_| {
        let mut busy = burstable.children.iter_mut().flat_map(|pod| &mut pod.children[..BUSY]);
        busy.try_for_each(Cgroup::wake)
    })
}

/// Calls `work` after each tick, with the time that has been measured so far.
#[tokio::main]
async fn measure(
    root: &Path,
    (pods, kills): (usize, usize),
    mut work: impl FnMut(Duration) -> Result<()>,
) -> Result<Footprint> {
    let agent = Agent::start(root, (0..pods).map(directive).collect()).await;
    let mut work = async |time: Duration, is_measured: bool| {
        let began = Instant::now();
        while began.elapsed() < time {
            work(if is_measured { began.elapsed() } else { Duration::ZERO })?;
            sleep(TICK).await;
        }
        anyhow::Ok(())
    };
    work(WARM_UP, false).await?;

    let (began, bytes_before) = (Instant::now(), agent.proxy.bytes());
    let (cpu, worked) = tokio::join!(agent.process.cpu_over(SPAN), work(SPAN, true));
    worked?;
    let feed_kib = (agent.proxy.bytes() - bytes_before) as f64 / 1024.0;
    let Counts { summaries, events, recordings, .. } = *agent.counts.borrow();
    ensure!(
        summaries == BUSY * pods && events == kills,
        "{pods} pods with {kills} kills gave {summaries} summaries and {events} events"
    );
    let peak_mib = agent.process.peak_mib().context("the agent has ended")?;
    Ok(Footprint { cpu, peak_mib, recordings, feed_kib: feed_kib / began.elapsed().as_secs_f64() })
}

fn directive(pod: usize) -> PodDirective {
    PodDirective {
        uid: uid(pod).into(),
        namespace: "shop".into(),
        name: format!("service-{pod:05}-7d9c6b5f84-x7k2p"),
        containers: (0..BUSY).map(|at| (id(pod, at).into(), format!("app-{at}").into())).collect(),
        thresholds: Thresholds::default(),
        summary_interval: PodDirective::DEFAULT_SUMMARY_INTERVAL,
        is_covered: true,
    }
}

fn uid(pod: usize) -> String {
    format!("{pod:08x}-0000-4000-8000-000000000000")
}

fn id(pod: usize, container: usize) -> String {
    format!("{pod:032x}{container:032x}")
}
