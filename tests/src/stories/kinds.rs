//! Pods that are not plain Burstable replicas of one another.

use anyhow::{Context, Result, ensure};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::wait;
use serde_json::{Value, json};

use crate::{
    env::TestEnv,
    install,
    kubectl::{cpu, text},
    pod::Pod,
    policy::Policy,
    workload::{Kind, Workload, container},
};

fn auto(env: &TestEnv) -> Result<Policy> {
    install::be_patient_with_the_webhook(&env.kubectl)?;
    Ok(Policy::new("Auto").in_minutes())
}

fn ensure_class(pod: &Pod, class: &str) -> Result<()> {
    let has = pod.object()?["status"]["qosClass"].take();
    ensure!(has == class, "{pod} is {has}");
    pod.ensure_never_restarted()
}

/// Replaces the pod until a successor's spec passes `check`.
fn replace_until(
    env: &TestEnv,
    pod: Pod,
    what: &str,
    check: impl Fn(&Value) -> Result<bool>,
) -> Result<Pod> {
    let mut latest = pod;
    wait::until_true(what, || {
        latest = env.replace(&latest)?;
        check(&latest.object()?["spec"])
    })?;
    Ok(latest)
}

pub fn guaranteed_shrinks(env: &TestEnv) -> Result<()> {
    let (cpu, memory_request) = (Millicores(600), Workload::SMALL.memory_limit);
    let [pod] = env.deploy(Workload {
        cpu_request: cpu,
        cpu_limit: cpu,
        memory_request,
        ..Workload::SMALL
    })?;
    env.apply_policy(&auto(env)?)?;
    env.log(format!("cpu.max allows {}", pod.cpu_limit_falls_below(cpu)?));
    ensure_class(&pod, "Guaranteed")
}

pub fn requests_are_added(env: &TestEnv) -> Result<()> {
    let [first] =
        env.deploy_with(Workload::SMALL, |pod| pod["containers"][0]["resources"] = json!({}))?;
    env.apply_policy(&auto(env)?.with("addMissingRequests", true))?;
    env.status_shows("requests for new pods", |status| !status["record"]["accepted"].is_null())?;
    ensure_class(&first, "BestEffort")?;
    let next = env.replace(&first)?;
    env.log(format!("{next} has {}", next.object()?["spec"]["containers"][0]["resources"]));
    ensure_class(&next, "Burstable")
}

/// An init container that takes 40Mi, and ends.
fn deploy_with_init(env: &TestEnv, resources: &Value) -> Result<()> {
    let arguments = ["overshoot", "8Mi", "32Mi", "1"].map(String::from);
    let mut manifest = Workload::SMALL.manifest(&env.image, 1);
    manifest["spec"]["template"]["spec"]["initContainers"] =
        json!([container("migrate", &env.image, &arguments, resources)]);
    env.kubectl.apply(&manifest)
}

fn running(env: &TestEnv) -> Result<Pod> {
    wait::until("a pod to get past its init container", || {
        env.running_pods()?.pop().context("none has")
    })
}

pub fn init_container_is_sized(env: &TestEnv) -> Result<()> {
    const WRITTEN: Bytes = Bytes::mib(512);
    env.kubectl.apply(&auto(env)?.with("memory.allowDecrease", true).manifest())?;
    deploy_with_init(env, &json!({"requests": {"cpu": "50m", "memory": WRITTEN}}))?;
    replace_until(env, running(env)?, "a smaller init container", |spec| {
        let request: Bytes =
            text(&spec["initContainers"][0]["resources"]["requests"]["memory"]).parse()?;
        env.log(format!("the next pod's init container requests {request}"));
        Ok((Bytes::mib(32)..Bytes::mib(256)).contains(&request))
    })
    .map(drop)
}

pub fn oom_loop_in_init(env: &TestEnv) -> Result<()> {
    env.kubectl.apply(&auto(env)?.growing_on("oomKill").manifest())?;
    deploy_with_init(env, &json!({"limits": {"memory": "24Mi"}}))?;
    let first =
        wait::until("a pod", || env.kubectl.list(&["pods"])?.pop().context("there is none"))?;
    let first = env.pod(text(&first["metadata"]["name"]));
    env.log(first.event("ResizeHeld", "InitContainer")?);
    let resources = env.replace(&first)?.object()?["spec"]["initContainers"][0]["resources"].take();
    env.log(format!("an init container with {resources} has finished"));
    Ok(())
}

pub fn pod_level_resources_are_sized(env: &TestEnv) -> Result<()> {
    const WRITTEN: Millicores = Millicores(600);
    let [pod] = env.deploy_with(Workload::SMALL, |pod| {
        pod["containers"][0]["resources"] = json!({});
        pod["resources"] =
            json!({"requests": {"cpu": WRITTEN, "memory": "64Mi"}, "limits": {"memory": "128Mi"}});
    })?;
    env.apply_policy(&auto(env)?)?;
    env.status_shows("that a cut needs leave", |status| {
        status.to_string().contains("Irreversible")
    })?;
    env.apply_policy(&auto(env)?.with("updateStrategy.allowIrreversibleDecrease", true))?;
    env.status_shows("a size for new pods", |status| !status["record"]["accepted"].is_null())?;
    let next = env.replace(&pod)?;
    let request = cpu(&next.object()?["spec"]["resources"]["requests"])?;
    env.log(format!("{next} requests {request} for all its containers"));
    ensure!(request < WRITTEN, "that is no less");
    ensure_class(&next, "Burstable")
}

pub fn ordinals_follow_the_leader(env: &TestEnv) -> Result<()> {
    const LOAD: Millicores = Millicores(300);
    let pods: [_; 3] = env.deploy(Workload { kind: Kind::StatefulSet, ..Workload::ROOMY })?;
    let leads = |leader: usize| {
        for (ordinal, pod) in pods.iter().enumerate() {
            let load = if ordinal == leader { LOAD } else { Workload::ROOMY.burns };
            wait::until("a pod to take its load", || pod.post(&format!("burn/{load}")))?;
        }
        wait::until(&format!("only {} to be large", pods[leader]), || {
            let mut requests = pods.iter().map(Pod::cpu_request).collect::<Result<Vec<_>>>()?;
            let own = requests.remove(leader);
            let is_sized = own >= LOAD && requests.iter().all(|&other| other + other < own);
            ensure!(is_sized, "it has {own}, and the others have {requests:?}");
            env.log(format!("{} requests {own}, and the others {requests:?}", pods[leader]));
            Ok(())
        })
    };
    env.apply_policy(&auto(env)?.with("targetRef.kind", Kind::StatefulSet))?;
    leads(0)?;
    env.status_shows("that the change has passed", |status| status["change"].is_null())?;
    let born_with = env.replace(&pods[0])?.cpu_request()?;
    ensure!(born_with >= LOAD, "its successor has {born_with}");
    leads(1)?;
    pods.iter().try_for_each(Pod::ensure_never_restarted)
}
