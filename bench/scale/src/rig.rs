//! An API server and agents, and the steps that both benchmarks take with a controller.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use headroom_tests::bench::{Report, Samples};
use kube::{Config, config::Kubeconfig};
use tempfile::TempDir;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    agents::Agents,
    api::{Api, Writes, text},
    controller::Controller,
    population::PODS_PER_NODE,
};

pub(crate) const NAMESPACE: &str = "headroom-system";
/// One round of summaries from every container.
pub(crate) const ROUND: Duration = Duration::from_mins(1);
/// From taking over, until the first round is in and the statuses that waited for it are written.
const WARM_UP: Duration = Duration::from_secs(70);
/// From catching up, until it has been through every workload again.
const LAST_LOOK: Duration = Duration::from_secs(25);

pub(crate) struct Rig {
    pub(crate) api: Api,
    pub(crate) agents: Arc<Agents>,
    nodes: usize,
    program: PathBuf,
    kubeconfig: PathBuf,
    folder: TempDir,
    streams: JoinSet<()>,
}

pub(crate) fn connect(kubeconfig: &Path) -> Result<Api> {
    let config = Config::try_from(Kubeconfig::read_from(kubeconfig)?)?;
    Ok(Api(config.try_into()?))
}

impl Rig {
    pub(crate) fn new(
        program: &Path,
        kubeconfig: &Path,
        agents: Arc<Agents>,
        nodes: usize,
    ) -> Result<Self> {
        let (api, folder) = (connect(kubeconfig)?, tempfile::tempdir()?);
        let (program, kubeconfig) = (program.into(), kubeconfig.into());
        Ok(Self { api, agents, nodes, program, kubeconfig, folder, streams: JoinSet::new() })
    }

    /// Returns once it has listed everything, with how long that took.
    pub(crate) async fn controller(&self, name: &str) -> Result<(Controller, Duration)> {
        eprintln!("starting the controller {name}");
        let began = Instant::now();
        let mut controller =
            Controller::start(&self.program, &self.kubeconfig, self.folder.path(), name)?;
        controller.until_ready().await?;
        Ok((controller, began.elapsed()))
    }

    /// Sends the agents to it once it has advertised itself. Returns when it did so.
    pub(crate) async fn follow(&mut self, leader: &mut Controller) -> Result<Instant> {
        leader.until_it_shows(&[("leader", 1)]).await?;
        let port = u64::from(leader.feed_port);
        let slice = format!(
            "/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices/headroom-feed"
        );
        while !self.api.get(&slice).await.is_ok_and(|slice| slice["ports"][0]["port"] == port) {
            leader.until_it_shows(&[("leader", 1)]).await?;
            sleep(Duration::from_millis(100)).await;
        }
        let advertised = Instant::now();
        let authority = format!("/api/v1/namespaces/{NAMESPACE}/configmaps/headroom-ca");
        let authority = self.api.get(&authority).await?;
        let bundle = text(&authority["data"]["ca.crt"]);
        self.streams = self.agents.connect(port, bundle, self.folder.path())?;
        leader.until_it_shows(&[("feed_agents", self.nodes)]).await?;
        Ok(advertised)
    }

    pub(crate) async fn until_all_are_guarded(&self, leader: &mut Controller) -> Result<()> {
        leader.until_it_shows(&[("pods", self.nodes * PODS_PER_NODE), ("unguarded_pods", 0)]).await
    }

    /// Waits for the steady state of one that `led` from then. Returns how soon it had caught up.
    pub(crate) async fn until_steady(leader: &mut Controller, led: Instant) -> Result<Duration> {
        leader.until_caught_up().await?;
        let took = led.elapsed();
        sleep(WARM_UP.saturating_sub(took).max(LAST_LOOK)).await;
        Ok(took)
    }

    /// A round in which nothing happens but usage. Returns the leader's CPU, and the writes.
    pub(crate) async fn quiet_round(
        &self,
        leader: &Controller,
        report: &mut Report,
    ) -> Result<(Samples, Writes)> {
        eprintln!("measuring a quiet minute");
        let taken = async || leader.metric("feed_summaries_total").await;
        let (writes, summaries) = (self.api.writes().await?, taken().await?);
        let cpu = leader.cpu_over(ROUND).await?;
        let (writes, summaries) =
            (self.api.writes().await?.since(&writes), taken().await? - summaries);
        ensure!(summaries > self.nodes * PODS_PER_NODE, "only {summaries} summaries were taken in");
        report.row("a core, each quiet second", &cpu);
        report.note(format_args!("in a quiet minute: {summaries} summaries; writes: {writes}"));
        Ok((cpu, writes))
    }
}
