//! A workload under a `HorizontalPodAutoscaler`, whose pods share one load.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_model::Millicores;
use headroom_testkit::wait;
use serde_json::{Value, json};

use crate::{
    env::TestEnv,
    kubectl::text,
    pod::Pod,
    workload::{APP, Kind, Workload},
};

/// Time for the lab's HPA controller to decide at least twice more.
const STEADY: Duration = Duration::from_secs(30);
const MOST_REPLICAS: usize = 5;

pub(crate) struct Autoscaled<'a> {
    env: &'a TestEnv,
    kind: Kind,
    load: Millicores,
    /// What each pod was last told to burn.
    shares: BTreeMap<String, Millicores>,
    /// Each replica count since the load changed.
    counts: Vec<usize>,
}

impl<'a> Autoscaled<'a> {
    /// Starts with one pod, which has the whole load.
    pub(crate) fn new(
        env: &'a TestEnv,
        workload: Workload,
        load: Millicores,
        target_percent: u32,
    ) -> Result<Self> {
        let [pod] = env.deploy(workload)?;
        wait::until("the pod to take the load", || pod.post(&format!("burn/{load}")))?;
        let kind = workload.kind;
        env.kubectl.apply(&autoscaler(kind, target_percent))?;
        Ok(Self { env, kind, load, shares: [(pod.name, load)].into(), counts: vec![1] })
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = Pod> {
        self.shares.keys().map(|name| self.env.pod(name))
    }

    /// Fails unless the count goes to `replicas` without passing it or turning back.
    pub(crate) fn scales(&mut self, load: Millicores, replicas: usize) -> Result<()> {
        self.load = load;
        self.counts.drain(..self.counts.len() - 1);
        wait::until(&format!("{replicas} pods to share {load}"), || {
            self.balance()?;
            let arrived = self.counts.last() == Some(&replicas) && self.shares.len() == replicas;
            ensure!(arrived || !heads_for(&self.counts, replicas), "counts: {:?}", self.counts);
            Ok(())
        })?;
        self.env.log(format!("a load of {load} takes the count through {:?}", self.counts));
        self.ensure_heading_for(replicas)
    }

    /// Fails if the count changes, or if the HPA is only still for want of metrics.
    pub(crate) fn holds(&mut self, replicas: usize) -> Result<()> {
        let end = Instant::now() + STEADY;
        while Instant::now() < end {
            wait::until("the load to be shared", || self.balance())?;
            self.ensure_heading_for(replicas)?;
            thread::sleep(Duration::from_secs(1));
        }
        let status = self.env.kubectl.get(&["hpa", APP])?["status"].take();
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let active =
            conditions.any(|state| state["type"] == "ScalingActive" && state["status"] == "True");
        ensure!(active, "the HPA is not at work: {status}");
        let usage = &status["currentMetrics"][0]["resource"]["current"];
        self.env.log(format!("it holds at {replicas}, where the HPA sees {usage}"));
        Ok(())
    }

    fn ensure_heading_for(&self, replicas: usize) -> Result<()> {
        let counts = &self.counts;
        ensure!(heads_for(counts, replicas), "the count should be {replicas}, but went {counts:?}");
        Ok(())
    }

    /// Notes the count, and does a load balancer's work.
    fn balance(&mut self) -> Result<()> {
        let objects = self.env.kubectl.list(&[&format!("{:?},pods", self.kind)])?;
        let (owner, pods) = objects.split_first().context("the workload is gone")?;
        self.counts.push(serde_json::from_value(owner["spec"]["replicas"].clone())?);
        self.counts.dedup();

        let serving: Vec<_> = pods.iter().filter_map(name_if_serving).collect();
        self.shares.retain(|name, _| serving.contains(&name.as_str()));
        let share =
            Millicores(self.load.0.checked_div(serving.len() as u64).context("no pod runs")?);
        for name in serving {
            if self.shares.get(name) != Some(&share) {
                self.env.pod(name).post(&format!("burn/{share}"))?;
                self.shares.insert(name.into(), share);
            }
        }
        Ok(())
    }
}

fn name_if_serving(pod: &Value) -> Option<&str> {
    (pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null())
        .then(|| text(&pod["metadata"]["name"]))
}

fn heads_for(counts: &[usize], goal: usize) -> bool {
    let way = || counts.iter().chain([&goal]);
    way().is_sorted() || way().rev().is_sorted()
}

fn autoscaler(kind: Kind, target_percent: u32) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": target_percent});
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": APP},
        "spec": {
            "scaleTargetRef": {"apiVersion": kind.api_version(), "kind": kind, "name": APP},
            "maxReplicas": MOST_REPLICAS,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_pause_on_its_way_but_not_overshoot_or_turn_back() {
        assert!(heads_for(&[5, 4], 3) && heads_for(&[1, 2, 3], 3));
        assert!(!heads_for(&[1, 3], 2) && !heads_for(&[1, 3, 2], 2) && !heads_for(&[2, 1, 2], 1));
    }
}
