//! A real stream from every node, through a quiet minute, a minute of harm and a failover.

use std::{
    collections::HashMap,
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use headroom_model::Phase;
use headroom_testkit::{Report, Samples, cluster};
use nix::sys::signal::Signal::SIGTERM;
use tempfile::NamedTempFile;
use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};

use super::{
    ROUND, TestEnv,
    agents::Agents,
    ensure_one_term, peak_mib,
    population::{Pod, Population, node_name},
    simulated::{self, PodWrite},
};

/// In the minute of harm, one pod in this many is throttled: 25 a second at full size.
const HARMED_ONE_IN: usize = 100;
const LAST_ANSWER: Duration = Duration::from_secs(5);

#[tokio::main]
pub(crate) async fn run(nodes: usize) -> Result<Report> {
    let population = Population::of(nodes)?;
    let (address, mut pod_writes) = simulated::serve(&population).await?;
    let mut kubeconfig = NamedTempFile::new()?;
    kubeconfig.write_all(cluster::kubeconfig(address).as_bytes())?;
    let agents = Agents::start((0..nodes).map(node_name).collect(), population.pods())?;
    let mut env = TestEnv::new(kubeconfig.path(), agents)?;
    let mut report = Report::default();

    let (mut first, listing) = env.controller("first").await?;
    let led = env.follow(&mut first).await?;
    env.until_all_are_guarded(&mut first).await?;
    let ((mut second, _), _) =
        tokio::try_join!(env.controller("second"), TestEnv::until_steady(&mut first, led))?;
    report.note(format_args!(
        "ready after {listing:.1?}; a standby takes {} MiB",
        peak_mib(&second)?
    ));
    env.quiet_round(&first, &mut report).await?;

    eprintln!("measuring a minute of harm");
    let mut harmed: Vec<_> = population.pods().collect();
    fastrand::shuffle(&mut harmed);
    harmed.truncate(harmed.len() / HARMED_ONE_IN);
    let (cpu, delays) =
        tokio::join!(first.cpu_over(ROUND), harm(&env.agents, &harmed, &mut pod_writes));
    ensure_one_term(&first)?;
    let delays = delays?;
    report.row("a core, each second of harm", &cpu);
    report.row("from an event to the first write of its resize", &delays);
    let (tail, peak) = (delays.percentile(99), peak_mib(&first)?);
    report.target("one core", cpu.mean() <= 100.0, cpu.show(cpu.mean()));
    report.target("1 GiB", peak <= 1024, format_args!("{peak} MiB"));
    report.target("event to decision in 50 ms at p99", tail <= 50.0, delays.show(tail));

    eprintln!("{report}\nmeasuring a failover");
    let (writes, crashed) = (env.api.writes().await?, Instant::now());
    drop(first);
    let led = env.follow(&mut second).await?;
    let back = crashed.elapsed();
    env.until_all_are_guarded(&mut second).await?;
    report.target(
        "all streams back within 60 s of a crash",
        back.as_secs() < 60,
        format_args!("{back:.1?}"),
    );
    let (advertised, guarded) = (led - crashed, crashed.elapsed());
    let caught_up = advertised + TestEnv::until_steady(&mut second, led).await?;
    report.note(format_args!(
        "the standby led after {advertised:.1?}, showed every pod guarded after {guarded:.1?}, \
         and had caught up after {caught_up:.1?}"
    ));
    let (span, writes) = (crashed.elapsed(), env.api.writes().await?.since(&writes));
    report.note(format_args!("writes in the {span:.0?} after the crash: {writes}"));

    ensure_one_term(&second)?;
    eprintln!("stopping the new leader");
    let (writes, asked, peak) = (env.api.writes().await?, Instant::now(), peak_mib(&second)?);
    let last_peak = second.end(SIGTERM).await.map_or(peak, |mib| mib as u64);
    let (span, saved) =
        (asked.elapsed(), env.api.writes().await?.since(&writes).of("workloadsizings"));
    report.note(format_args!(
        "the new leader took {peak} MiB; on SIGTERM it took {last_peak} MiB and {span:.1?} to save {saved} of {} histories",
        population.workloads()
    ));
    Ok(report)
}

/// Throttles the pods one by one over a round, and times the answer to each.
async fn harm(
    agents: &Agents,
    pods: &[Pod],
    writes: &mut UnboundedReceiver<PodWrite>,
) -> Result<Samples> {
    let by_uid: HashMap<_, _> = pods.iter().map(|pod| (&pod.uid, pod)).collect();
    let (mut untouched, mut waiting, mut delays) = (pods.iter(), HashMap::new(), Vec::new());
    let mut turns = tokio::time::interval(ROUND / u32::try_from(pods.len())?);
    let mut end = Box::pin(sleep(ROUND + LAST_ANSWER));
    let mut resized = 0;
    while resized < pods.len() {
        tokio::select! {
            _ = turns.tick() => if let Some(pod) = untouched.next() {
                waiting.insert(&pod.uid, Instant::now());
                agents.throttling(pod, Phase::Began);
            },
            Some(write) = writes.recv() => match write {
                PodWrite::Recorded(uid, at) => {
                    delays.extend(waiting.remove(&uid).map(|began| at.duration_since(began)));
                }
                PodWrite::Resized(uid, size) => if let Some(pod) = by_uid.get(&uid) {
                    agents.resize(pod, size);
                    resized += 1;
                },
            },
            () = &mut end => break,
        }
    }
    ensure!(waiting.is_empty(), "{} of {} events got no answer", waiting.len(), pods.len());
    Ok(Samples::millis(delays))
}
