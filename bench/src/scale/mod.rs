//! The benchmarks of the controller and the plugin in a large cluster.
//!
//! A [`population::Population`] fills a real or [`simulated`] API server, and [`Agents`] report on its
//! pods. [`TestEnv`] starts each controller, points the agents at the leader, and measures it.

mod agents;
mod api;
mod budget;
pub(crate) mod dashboard;
pub(crate) mod nodes;
mod population;
pub(crate) mod scan;
mod simulated;
pub(crate) mod streams;
pub(crate) mod writes;

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use headroom_testkit::{
    Report, Samples,
    cluster::{CONTROLLER_FLAGS, TestNamespace},
    http,
    process::{Process, after_shell, program},
};
use headroom_tests::install::NAMESPACE;
use kube::{Config, config::Kubeconfig};

use tokio::{task::JoinSet, time::sleep};

use self::{
    agents::Agents,
    api::{Api, Writes},
    population::PODS_PER_NODE,
};

/// One round of summaries from every container.
const ROUND: Duration = Duration::from_mins(1);
/// From taking over, until the first round is in and the statuses that waited for it are written.
const WARM_UP: Duration = Duration::from_secs(70);
/// From catching up, until it has been through every workload again.
const LAST_LOOK: Duration = Duration::from_secs(25);
/// The soft limit with which containerd 2 starts a container.
const ULIMIT: &str = "ulimit -Sn 1024";
const POLL_EVERY: Duration = Duration::from_millis(250);
/// How many requests fill a real API server side by side.
const AT_ONCE: usize = 16;
/// In a minute of harm, one pod in this many is throttled or killed: 25 a second at full size.
const HARMED_ONE_IN: usize = 100;
/// The API server takes a moment to serve a new kind.
const CRDS_SERVED_AFTER: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_mins(10);

struct TestEnv {
    api: Api,
    agents: Arc<Agents>,
    kubeconfig: PathBuf,
    streams: JoinSet<()>,
}

fn connect(kubeconfig: &Path) -> Result<Api> {
    let config = Config::try_from(Kubeconfig::read_from(kubeconfig)?)?;
    Ok(Api(config.try_into()?))
}

/// The API server of a lab that this benchmark has to itself.
fn own_lab() -> Result<(PathBuf, Api)> {
    let kubeconfig = env::var_os("KUBECONFIG").context("set KUBECONFIG to an empty cluster's")?;
    Ok((kubeconfig.clone().into(), connect(kubeconfig.as_ref())?))
}

impl TestEnv {
    fn new(kubeconfig: &Path, agents: Arc<Agents>) -> Result<Self> {
        let api = connect(kubeconfig)?;
        Ok(Self { api, agents, kubeconfig: kubeconfig.into(), streams: JoinSet::new() })
    }

    /// Starts a controller, and returns once it has listed everything, with how long that took.
    async fn controller(&self, name: &str) -> Result<(Process, Duration)> {
        eprintln!("starting the controller {name}");
        let mut command = after_shell(ULIMIT, program("headroom-controller"));
        command.args(["--pod-name", name, "--webhook-address=127.0.0.1:0"]).args(CONTROLLER_FLAGS);
        let began = Instant::now();
        let mut controller = Process::spawn(command.env("KUBECONFIG", &self.kubeconfig));
        until(&mut controller, "ready", "/readyz", |_, _| true).await?;
        Ok((controller, began.elapsed()))
    }

    /// Sends the agents to it once it has advertised itself. Returns when it did so.
    async fn follow(&mut self, leader: &mut Process) -> Result<Instant> {
        let port = leader.address("feed_address").await.port();
        until_it_shows(leader, &[("leader", 1)]).await?;
        let home = TestNamespace::existing(self.api.0.clone(), NAMESPACE);
        while home.clone().feed_port().await != Some(port) {
            until_it_shows(leader, &[("leader", 1)]).await?;
            sleep(Duration::from_millis(100)).await;
        }
        let advertised = Instant::now();
        let bundle = home.bundle().await.context("the leader has published no CA")?;
        self.streams = self.agents.connect(port, &bundle)?;
        until_it_shows(leader, &[("feed_agents", self.agents.count())]).await?;
        Ok(advertised)
    }

    fn pods(&self) -> usize {
        self.agents.count() * PODS_PER_NODE
    }

    async fn until_all_are_guarded(&self, leader: &mut Process) -> Result<()> {
        until_it_shows(leader, &[("pods", self.pods()), ("unguarded_pods", 0)]).await
    }

    /// Waits for the steady state of one that `led` from then. Returns how soon it had caught up.
    async fn until_steady(leader: &mut Process, led: Instant) -> Result<Duration> {
        until(leader, "caught up", "/healthz", |_, leader| leader.log().contains("caught up"))
            .await?;
        let took = led.elapsed();
        sleep(WARM_UP.saturating_sub(took).max(LAST_LOOK)).await;
        Ok(took)
    }

    /// A round in which nothing happens but usage. Returns the leader's CPU, and the writes.
    async fn quiet_round(
        &self,
        leader: &Process,
        report: &mut Report,
    ) -> Result<(Samples, Writes)> {
        eprintln!("measuring a quiet minute");
        let taken = async || {
            http::metric(leader.health().await, "headroom_feed_summaries_total").await as usize
        };
        let (writes, summaries) = (self.api.writes().await?, taken().await);
        let cpu = leader.cpu_over(ROUND).await;
        let (writes, summaries) =
            (self.api.writes().await?.since(&writes), taken().await - summaries);
        ensure!(summaries > self.pods(), "only {summaries} summaries were taken in");
        report.row("a core, each quiet second", &cpu);
        report.note(format_args!("in a quiet minute: {summaries} summaries; writes: {writes}"));
        Ok((cpu, writes))
    }
}

/// Waits until each metric's series add up to its value.
async fn until_it_shows(controller: &mut Process, metrics: &[(&str, usize)]) -> Result<()> {
    let sum = |page: &str, name| http::sum_series(page, &format!("headroom_{name}")) as usize;
    let shows = |page: &str, _: &_| metrics.iter().all(|&(name, value)| sum(page, name) == value);
    until(controller, &format!("at {metrics:?}"), "/metrics", shows).await
}

/// Polls a page at a steady pace, since the wait is what is measured.
async fn until(
    controller: &mut Process,
    what: &str,
    path: &str,
    holds: impl Fn(&str, &Process) -> bool,
) -> Result<()> {
    let (health, began) = (controller.health().await, Instant::now());
    while !http::get(health, path).await.is_some_and(|page| holds(&page, controller)) {
        if controller.has_exited() || began.elapsed() > PATIENCE {
            bail!("the controller was never {what}; {}", controller.log_tail());
        }
        sleep(POLL_EVERY).await;
    }
    Ok(())
}

/// Fails if it has lost its lease for want of CPU, since what was measured then means nothing.
fn ensure_one_term(controller: &Process) -> Result<()> {
    let terms = controller.log().matches(r#""message":"leading""#).count();
    ensure!(terms == 1, "the controller led {terms} times; is the machine busy?");
    Ok(())
}

fn peak_mib(controller: &Process) -> Result<u64> {
    Ok(controller.peak_mib().context("the controller has ended")? as u64)
}
