//! A learnt size through a deploy, and the way back to the original.

use anyhow::{Context, Result, ensure};
use headroom_model::Millicores;
use headroom_testkit::wait;
use serde_json::{Value, json};

use super::cpu::apply_policy_once_calm;
use crate::{
    env::TestEnv,
    install,
    journal::{Journal, PORT},
    kubectl::text,
    pod::Pod,
    policy::Policy,
    workload::{APP, Workload},
};

const ORIGINAL: Workload = Workload::OVERSIZED;
/// Boosted, this is above the original request.
const LEAST: Millicores = Millicores(120);
const BOOST: u64 = 2;
const REPLICAS: usize = 2;

/// A container's CPU, as its cgroup has it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Share {
    limit: Millicores,
    weight: u64,
}

pub fn redeployed_and_restored(env: &TestEnv) -> Result<()> {
    install::be_patient_with_the_webhook(&env.kubectl)?;
    let old: [Pod; REPLICAS] = env.deploy(ORIGINAL)?;
    let original = Share::of(&old[0])?;
    apply_policy_once_calm(env, &policy("Auto"))?;
    for pod in &old {
        pod.cpu_limit_falls_below(original.limit)?;
    }
    env.status_shows("that the change has passed", |status| {
        status["pods"]["resized"] == REPLICAS && status["change"].is_null()
    })?;
    let (learnt, request) = (Share::of(&old[0])?, old[0].cpu_request()?);
    env.log(format!("the pods went from {original:?} to {learnt:?}"));

    let new = redeploy(env, &old)?;
    for pod in &new {
        is_created_boosted(env, pod, learnt, request)?;
    }
    for pod in &new {
        pod.post("ready")?;
        learnt.comes_to(pod)?;
        env.log(pod.event("BoostEnded", "cpu")?);
    }

    env.apply_policy(&policy("Restore"))?;
    for pod in &new {
        original.comes_to(pod)?;
        env.log(pod.event("Restored", "cpu")?);
        pod.ensure_never_restarted()?;
    }
    Ok(())
}

fn policy(mode: &str) -> Policy {
    Policy::new(mode)
        .sizing_in_seconds()
        .with("cpu.minAllowed", LEAST)
        .tolerating_throttling(100)
        .observing("5s")
        .boosting(BOOST)
}

/// The new version is not Ready until it is told to be.
fn redeploy(env: &TestEnv, old: &[Pod]) -> Result<Vec<Pod>> {
    let probe = json!({
        "httpGet": {"path": "/ready", "port": PORT},
        "periodSeconds": 2,
        "timeoutSeconds": 60,
    });
    let patch = json!({"spec": {
        "strategy": {"rollingUpdate": {"maxSurge": REPLICAS}},
        "template": {"spec": {"containers": [{"name": APP, "readinessProbe": probe}]}},
    }});
    env.kubectl.run(&["patch", "deployment", APP, &format!("--patch={patch}")])?;
    wait::until("the new version's pods", || {
        let mut pods = env.running_pods()?;
        pods.retain(|pod| old.iter().all(|old| old.name != pod.name));
        ensure!(pods.len() == REPLICAS, "not all are running");
        Ok(pods)
    })
}

fn is_created_boosted(env: &TestEnv, pod: &Pod, learnt: Share, request: Millicores) -> Result<()> {
    let share = Share::of(pod)?;
    env.log(format!("{pod} starts with {share:?}"));
    pod.ensure_untouched()?;
    let boosted = share.limit.0 == learnt.limit.0 * BOOST && share.weight > learnt.weight;
    ensure!(boosted, "that is not {BOOST} times {learnt:?}");
    let asked = pod.cpu_request()?;
    ensure!(asked.0 >= request.0 * BOOST, "it requests {asked}, not {BOOST} times {request}");

    let object = pod.object()?;
    let record = text(&object["metadata"]["annotations"]["headroom.dev/record"]);
    let record: Value = serde_json::from_str(record).context("it has no record")?;
    let original = format!("cpu {}/{},", ORIGINAL.cpu_request, ORIGINAL.cpu_limit);
    let recorded = text(&record["containers"][APP]["original"]).starts_with(&original);
    ensure!(recorded, "its original is not in {record}");
    Ok(())
}

impl Share {
    fn of(pod: &Pod) -> Result<Self> {
        pod.sees("its cgroup", Self::latest)
    }

    fn comes_to(self, pod: &Pod) -> Result<()> {
        pod.sees(&format!("{self:?}"), |journal| (Self::latest(journal)? == self).then_some(()))
    }

    fn latest(journal: &Journal) -> Option<Self> {
        Some(Self { limit: journal.cpu_limits().last()?.1, weight: journal.cpu_weights().last()? })
    }
}
