//! Pods come and go under the shipped agent, which must let go of all that it held for them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_agent::TICK;
use headroom_tests::bench::{Report, Samples};

use crate::{agent::Agent, feed::Receiver};

const PARENT: &str = "/sys/fs/cgroup/headroom-churn";
const CGROUPS: usize = 10_000;
const CONTAINERS: usize = 3;
/// The pods that exist at one time. They are all replaced in each round.
const PODS: usize = 50;
const ROUNDS: usize = CGROUPS / (PODS * (1 + CONTAINERS));
const PATIENCE: Duration = Duration::from_mins(1);
/// A leak of this much for each cgroup would add up to 1 MiB.
const FLAT_BYTES: f64 = 100.0;

pub(crate) fn run(program: &Path) -> Result<Report> {
    let (receiver, files) = (Receiver::start()?, tempfile::tempdir()?);
    let mut tree = Tree::plant()?;
    let agent = Agent::start(program, Path::new(PARENT), files.path(), &receiver)?;
    let counts = &receiver.counts;
    let until_reported = |made: usize, removed: usize| {
        let began = Instant::now();
        let seen = || {
            [
                counts.containers.lock().map_or(0, |all| all.len()),
                counts.departures.load(Relaxed) as usize,
            ]
        };
        while seen()[0] < made || seen()[1] < removed {
            ensure!(began.elapsed() < PATIENCE, "of {made} and {removed}, it saw {:?}", seen());
            thread::sleep(TICK);
        }
        Ok(())
    };
    let started = Instant::now();
    while counts.states.load(Relaxed) == 0 {
        ensure!(started.elapsed() < PATIENCE, "the agent did not connect");
        thread::sleep(TICK);
    }

    let (mut descriptors, mut resident) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        (0..PODS).try_for_each(|pod| tree.add_pod(round * PODS + pod))?;
        until_reported((round + 1) * PODS * CONTAINERS, 0)?;
        tree.clear(1 + Tree::BRANCHES.len())?;
        until_reported(0, (round + 1) * PODS * CONTAINERS)?;
        // A pod's own cgroup goes after its containers'.
        thread::sleep(2 * TICK);
        descriptors.push(agent.process.fd_count()? as f64);
        resident.push(agent.process.status()?.vmrss.context("it has no memory")? as f64);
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

/// Real cgroups as a kubelet lays them out, parents first, beside the node's own.
struct Tree(Vec<PathBuf>);

impl Tree {
    const BRANCHES: [&str; 2] = ["kubepods", "kubepods/burstable"];

    fn plant() -> Result<Self> {
        let mut tree = Self(Vec::new());
        tree.add_parent(PARENT.into())?;
        Self::BRANCHES
            .iter()
            .try_for_each(|branch| tree.add_parent(Path::new(PARENT).join(branch)))?;
        Ok(tree)
    }

    fn add_pod(&mut self, number: usize) -> Result<()> {
        let name = format!("pod{number:08x}-0000-4000-8000-000000000000");
        let pod = Path::new(PARENT).join(Self::BRANCHES[1]).join(name);
        self.add_parent(pod.clone())?;
        (0..CONTAINERS).try_for_each(|index| {
            self.add(pod.join(format!("{:064x}", CONTAINERS * number + index)))
        })
    }

    fn add_parent(&mut self, dir: PathBuf) -> Result<()> {
        let controllers = dir.join("cgroup.subtree_control");
        self.add(dir)?;
        Ok(fs::write(controllers, "+cpu +memory")?)
    }

    fn add(&mut self, dir: PathBuf) -> Result<()> {
        fs::create_dir(&dir).with_context(|| format!("making {}", dir.display()))?;
        self.0.push(dir);
        Ok(())
    }

    fn clear(&mut self, kept: usize) -> std::io::Result<()> {
        self.0.drain(kept..).rev().try_for_each(fs::remove_dir)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if let Err(error) = self.clear(0) {
            eprintln!("cannot remove all of {PARENT}: {error}");
        }
    }
}
