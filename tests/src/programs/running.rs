//! A program's Deployment of one pod, followed while it is under load.

use std::{
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_model::{Allotment, Amount, Size};
use headroom_testkit::wait;
use serde_json::Value;

use super::Program;
use crate::{env::TestEnv, kubectl::text, node, pod::Pod, policy::Policy};

/// How long load is offered between two looks at the pod.
const SLICE: Duration = Duration::from_secs(10);
/// On an emulated CPU a JVM now and then starts with one, whatever its size.
const SEGMENTATION_FAULT: u64 = 139;

pub(crate) struct Running<'a> {
    env: &'a TestEnv,
    pub name: &'static str,
    pub program: Program,
    pub original: Size,
    pub pod: Pod,
    address: IpAddr,
    /// As its spec has it.
    pub size: Size,
    pub memory_resized: Instant,
    /// Of all its pods, without those that were asked for.
    pub restarts: u64,
    /// Those that came under a cut limit, or after it had settled.
    pub restarts_caused: u64,
    /// Until then, a size that is too tight is the user's doing.
    pub has_settled: bool,
    restarts_of_pod: u64,
    offered: u64,
    pub served: u64,
}

impl<'a> Running<'a> {
    /// Returns once it can take load. With no policy it is left alone.
    pub(crate) fn start(
        env: &'a TestEnv,
        name: &'static str,
        program: Program,
        original: Size,
        policy: Option<&Policy>,
    ) -> Result<Self> {
        policy.iter().try_for_each(|policy| env.kubectl.apply(&policy.manifest_for(name)))?;
        program
            .manifests(name, original)
            .iter()
            .try_for_each(|object| env.kubectl.apply(object))?;
        let mut running = Self {
            env,
            name,
            program,
            original,
            pod: env.pod(""),
            address: [0; 4].into(),
            size: original,
            memory_resized: Instant::now(),
            restarts: 0,
            restarts_caused: 0,
            has_settled: false,
            restarts_of_pod: 0,
            offered: 0,
            served: 0,
        };
        running.come_up()?;
        Ok(running)
    }

    /// Kills its container, and waits until that has started again with the size that it has now.
    pub(crate) fn restart_container(&mut self) -> Result<()> {
        self.look()?;
        node::shell(&format!("echo 1 >{}/cgroup.kill", self.pod.cgroup()?))?;
        self.restarts_of_pod += 1;
        self.come_up()
    }

    /// Deletes its pod, and waits until the next can take load.
    pub(crate) fn replace_pod(&mut self) -> Result<()> {
        self.env.kubectl.run(&["delete", "pod", &self.pod.name])?;
        self.restarts_of_pod = 0;
        self.come_up()
    }

    fn come_up(&mut self) -> Result<()> {
        wait::until(&format!("{} to take load", self.name), || {
            let pod = self.look()?;
            let status = &pod["status"]["containerStatuses"][0];
            ensure!(status["restartCount"] == self.restarts_of_pod, "it has not started again");
            ensure!(status["ready"] == true, "it is not Ready");
            self.address = text(&pod["status"]["podIP"]).parse()?;
            self.program.load.prepare(self.address)
        })?;
        self.env.log(format!("{} is up, with {}", self.name, self.size));
        Ok(())
    }

    fn look(&mut self) -> Result<Value> {
        let selector = format!("--selector=app={}", self.name);
        let pod = self.env.kubectl.list(&["pods", &selector])?.pop().context("it has no pod")?;
        self.pod.name = text(&pod["metadata"]["name"]).into();
        let resources = &pod["spec"]["containers"][0]["resources"];
        let size = Size { cpu: allotment(resources), memory: allotment(resources) };
        let was = std::mem::replace(&mut self.size, size);
        if size != was {
            self.env.log(format!("{} now has {size}", self.name));
        }
        if size.memory != was.memory {
            self.memory_resized = Instant::now();
        }
        let status = &pod["status"]["containerStatuses"][0];
        let new = status["restartCount"].as_u64().unwrap_or(0).saturating_sub(self.restarts_of_pod);
        self.restarts_of_pod += new;
        let least = size.at_most(was);
        self.restarts += new;
        let is_cut = least.memory.limit < self.original.memory.limit
            || least.cpu.limit < self.original.cpu.limit;
        let exit_code = &status["lastState"]["terminated"]["exitCode"];
        if new > 0 {
            self.env.log(format!("{} has restarted, after exit {exit_code}", self.name));
        }
        if (is_cut || self.has_settled) && exit_code != SEGMENTATION_FAULT {
            self.restarts_caused += new;
        }
        Ok(pod)
    }

    /// Offers its usual load for a few seconds. A server that is down serves none of it.
    pub(crate) fn load(&mut self) -> Result<()> {
        let (Program { load, rate, .. }, began) = (self.program, Instant::now());
        match load.offer(self.address, rate, SLICE, self.offered) {
            Ok(served) => self.served += served,
            Err(error) => self.env.log(format!("{}: {error:#}", self.name)),
        }
        self.offered += u64::from(rate) * SLICE.as_secs();
        thread::sleep(SLICE.saturating_sub(began.elapsed()));
        self.look().map(drop)
    }

    pub(crate) fn load_for(&mut self, span: Duration) -> Result<()> {
        (0..span.as_secs().div_ceil(SLICE.as_secs())).try_for_each(|_| self.load())
    }

    /// Keeps it under load until `check` passes.
    pub(crate) fn load_until<T>(
        &mut self,
        outcome: &str,
        check: impl Fn(&Self) -> Result<T>,
    ) -> Result<T> {
        wait::until(outcome, || self.load().and_then(|()| check(self)))
    }

    /// The status of its `WorkloadSizing`.
    pub(crate) fn status(&self) -> Result<Value> {
        let name = format!("workloadsizing/deployment-{}", self.name);
        Ok(self.env.kubectl.get(&[&name])?["status"].take())
    }
}

fn allotment<A: Amount>(resources: &Value) -> Allotment<A> {
    let amount = |list: &str| resources[list][A::RESOURCE.to_string()].as_str()?.parse().ok();
    Allotment { request: amount("requests"), limit: amount("limits") }
}
