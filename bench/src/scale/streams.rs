//! Real streams from every node to a leader and a standby, through a quiet minute, a minute of
//! throttling, one of kills, a handover and a crash. HPAs report and workloads are deployed all the while.

use std::{
    collections::HashMap,
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use headroom_model::{Harm, Phase};
use headroom_testkit::{Report, Samples, cluster, process::Process};
use nix::sys::signal::Signal::{self, SIGKILL, SIGTERM};
use tempfile::NamedTempFile;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{interval, sleep},
};

use super::{
    HARMED_ONE_IN, NAMESPACE, ROUND, TestEnv,
    agents::Agents,
    budget::{Budget, resident_mib},
    ensure_one_term, peak_mib,
    population::{self, Pod, Population, Rollout, node_name},
    simulated::{self, Resize, Server},
    until_it_shows,
};

/// Long enough for a leader to store its history, or for its Lease to lapse, and for some more.
const FAILOVER: Duration = Duration::from_secs(35);
const LAST_ANSWER: Duration = Duration::from_mins(1);
const LEASE: Duration = Duration::from_secs(15);
/// How often an HPA writes its status.
const HPA_PERIOD: Duration = Duration::from_secs(15);
/// How often each workload is deployed.
const DEPLOY_PERIOD: Duration = Duration::from_hours(24);
/// For what is on its way to a controller to arrive.
const DRAIN: Duration = Duration::from_secs(1);

struct Run {
    env: TestEnv,
    server: Arc<Server>,
    resizes: UnboundedReceiver<Resize>,
    /// The pods that have yet to be harmed.
    unharmed: Vec<Pod>,
    report: Report,
}

struct Replica {
    name: &'static str,
    process: Process,
}

#[tokio::main]
pub(crate) async fn run(nodes: usize) -> Result<Report> {
    let population = Arc::new(Population::of(nodes)?);
    let (server, resizes) = simulated::serve(&population).await?;
    let mut kubeconfig = NamedTempFile::new()?;
    kubeconfig.write_all(cluster::kubeconfig(server.address).as_bytes())?;
    let agents = Agents::start((0..nodes).map(node_name).collect(), population.pods())?;
    let env = TestEnv::new(kubeconfig.path(), agents.clone())?;
    // Deploys begin with the first workload, and never get so far.
    let mut unharmed: Vec<_> = population.pods().skip(env.pods() / 2).collect();
    fastrand::shuffle(&mut unharmed);
    let budget = Budget::measure(&env, &server).await?;
    let mut run = Run { env, server: server.clone(), resizes, unharmed, report: Report::default() };

    let (mut first, listing) = run.env.controller("first").await?;
    run.report.note(format_args!("ready after {listing:.1?}"));
    let led = run.env.follow(&mut first).await?;
    run.env.until_all_are_guarded(&mut first).await?;
    tokio::spawn(scale(population.clone(), server.clone()));
    tokio::spawn(deploy(population.clone(), server, agents));
    let ((second, [ready, connected]), _) =
        tokio::try_join!(run.standby("second"), TestEnv::until_steady(&mut first, led))?;
    let first = Replica { name: "first", process: first };
    run.env.quiet_round(&first.process, &mut run.report).await?;
    for harm in [Harm::Throttled, Harm::OomKill] {
        run.minute_of(harm, [&first.process, &second.process]).await?;
    }
    let peak = peak_mib(&second.process)? as f64;
    budget.show(&population, [ready, connected, peak], &mut run.report);

    eprintln!("{}\nmeasuring a handover", run.report);
    let (missed, writes) = (run.missed_by(&second).await, run.env.api.writes().await?);
    let first_peak = run.fail_over(first, SIGTERM, Duration::from_secs(5)).await?;
    let lost = run.missed_by(&second).await - missed;
    run.report.target("no history lost in a handover", lost == 0, format_args!("{lost} summaries"));
    let writes = run.env.api.writes().await?.since(&writes);
    run.report.note(format_args!(
        "writes around it, with {} workloads: {writes}",
        population.workloads()
    ));

    let (mut third, _) = run.standby("third").await?;
    eprintln!("measuring a crash");
    let second_peak = run.fail_over(second, SIGKILL, LEASE + Duration::from_secs(3)).await?;
    run.env.until_all_are_guarded(&mut third.process).await?;
    let peaks = [first_peak, second_peak, peak_mib(&third.process)?];
    let is_met = peaks.iter().all(|&peak| peak <= 1024);
    run.report.target("1 GiB for each replica", is_met, format_args!("{peaks:?} MiB"));
    Ok(run.report)
}

impl Run {
    /// Starts a standby. Also returns its memory before and after the agents have found it.
    async fn standby(&self, name: &'static str) -> Result<(Replica, [f64; 2])> {
        let (mut process, _) = self.env.controller(name).await?;
        let (ready, began) = (resident_mib(&process)?, Instant::now());
        self.server.put(population::replica(
            NAMESPACE,
            name,
            process.address("feed_address").await,
        ));
        until_it_shows(&mut process, &[("standby_agents", self.env.agents.count())]).await?;
        eprintln!("every agent reports to {name} after {:.1?}", began.elapsed());
        sleep(DRAIN).await;
        let connected = resident_mib(&process)?;
        Ok((Replica { name, process }, [ready, connected]))
    }

    async fn minute_of(&mut self, harm: Harm, [leader, standby]: [&Process; 2]) -> Result<()> {
        eprintln!("measuring a minute of {harm}");
        let (cpu, beside, delays) =
            tokio::join!(leader.cpu_over(ROUND), standby.cpu_over(ROUND), self.harm(harm, ROUND));
        ensure_one_term(leader)?;
        let (delays, report) = (delays?, &mut self.report);
        report.row(format_args!("a core, each second of {harm}"), &cpu);
        report.row("the same for the standby", &beside);
        report.row("from an event to its resize", &delays);
        report.target("one core", cpu.mean() <= 100.0, cpu.show(cpu.mean()));
        let tail = delays.percentile(99);
        report.target("event to resize in 50 ms at p99", tail <= 50.0, delays.show(tail));
        Ok(())
    }

    /// Ends the leader while pods keep being harmed. They were unguarded for as long as any of them
    /// had to wait. Returns the leader's peak memory.
    async fn fail_over(
        &mut self,
        mut leader: Replica,
        signal: Signal,
        most: Duration,
    ) -> Result<u64> {
        ensure_one_term(&leader.process)?;
        let (server, feed) = (self.server.clone(), leader.process.address("feed_address").await);
        let end = async {
            let began = Instant::now();
            let peak = leader.process.end(signal).await;
            server.remove(population::replica(NAMESPACE, leader.name, feed));
            (peak.unwrap_or(f64::INFINITY) as u64, began.elapsed())
        };
        let ((peak, took), delays) = tokio::join!(end, self.harm(Harm::Throttled, FAILOVER));
        let delays = delays?;
        let target = format!("unguarded for at most {most:?} after {signal}");
        let measured =
            format_args!("{}; the leader exited after {took:.1?}", delays.show(delays.worst()));
        self.report.target(target, delays.worst() <= most.as_secs_f64() * 1e3, measured);
        Ok(peak)
    }

    /// Returns how many of all summaries so far this replica has not taken in.
    async fn missed_by(&self, Replica { process, .. }: &Replica) -> u64 {
        let sent = self.env.agents.summaries.lock().await;
        sleep(DRAIN * 2).await;
        let as_leader = process.metric("headroom_feed_summaries_total").await;
        *sent - as_leader - process.metric("headroom_standby_summaries_total").await
    }

    /// Throttles or kills pods one by one for so long, and times the resize of each.
    async fn harm(&mut self, harm: Harm, span: Duration) -> Result<Samples> {
        let (agents, spacing) =
            (&self.env.agents, ROUND / u32::try_from(self.env.pods() / HARMED_ONE_IN)?);
        let mut untouched = self.unharmed.drain(..span.div_duration_f64(spacing) as usize);
        let (mut waiting, mut delays) = (HashMap::new(), Vec::new());
        let (mut turns, mut end) = (interval(spacing), Box::pin(sleep(span + LAST_ANSWER)));
        while untouched.len() + waiting.len() > 0 {
            tokio::select! {
                _ = turns.tick() => if let Some(pod) = untouched.next() {
                    if harm == Harm::OomKill { agents.kill(&pod, true) } else { agents.throttling(&pod, Phase::Began) }
                    waiting.insert(pod.uid.clone(), (pod, Instant::now()));
                },
                Some(resize) = self.resizes.recv() => if let Some((pod, began)) = waiting.remove(&resize.pod) {
                    delays.push(resize.arrived.duration_since(began));
                    if harm == Harm::Throttled {
                        agents.throttling(&pod, Phase::Ended);
                    }
                    agents.resize(&pod, resize.size);
                },
                () = &mut end => break,
            }
        }
        ensure!(
            waiting.is_empty(),
            "{} events got no answer, and {} did",
            waiting.len(),
            delays.len()
        );
        Ok(Samples::millis(delays))
    }
}

async fn scale(population: Arc<Population>, server: Arc<Server>) {
    let mut turns = interval(HPA_PERIOD / population.autoscalers() as u32);
    for number in (0..population.autoscalers()).cycle() {
        turns.tick().await;
        server.put(population.autoscaler(number));
    }
}

async fn deploy(population: Arc<Population>, server: Arc<Server>, agents: Arc<Agents>) {
    let spacing = DEPLOY_PERIOD / population.workloads() as u32;
    for number in 0.. {
        let steps = population.deploy(number);
        let pause = spacing / steps.len() as u32;
        for step in steps {
            match step {
                Rollout::Store(object) => server.put(object),
                Rollout::Replace(pods) => {
                    let [(old, leaving), (new, coming)] = *pods;
                    server.put(coming);
                    agents.replace(&old, new);
                    server.remove(leaving);
                }
            }
            sleep(pause).await;
        }
    }
}
