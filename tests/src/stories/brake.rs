//! Containers that are held short of their memory limit, and every way in which a hold ends.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_model::{Amount, Bytes, brake};

use crate::{
    install::{self, with_brake},
    node,
    pod::Pod,
    policy::Policy,
    stage::Stage,
    wait,
    workload::Workload,
};

const LIMIT: Bytes = Bytes::mib(256);
const APP: Workload = Workload { memory_limit: LIMIT, holds: Bytes(0), ..Workload::ROOMY };
const AGENT: &str = "$(pidof headroom-agent)";

pub fn rescued(stage: &Stage) -> Result<()> {
    let pod = with_brake(&stage.kubectl, &stage.registry, || {
        let pod = braked(stage, &Policy::new("Auto").braking())?;
        stage.say(format_args!("the brake is set at {}", brake::level(LIMIT)));
        let wanted = LIMIT.scale(1.5);
        stage.say(format_args!("it asks for {wanted} at once"));
        let took = pod.grow(wanted, 1, Duration::ZERO)?.context("it was killed")?;
        stage.say(pod.event("Raised", "held by the brake")?);
        let (_, limit) = pod.journal()?.memory_limits().last().context("it has no limit")?;
        stage.say(format_args!("memory.max is {limit}, and it had its {wanted} after {took:.1?}"));
        pod.brake_is_set_under(limit)?;
        pod.ensure_never_restarted()?;
        stage.say("it was never restarted, and the brake is set again under the new limit");
        Ok(pod)
    })?;
    // An agent that is replaced gets SIGTERM, and this one's successor cannot write.
    pod.brake_is_off()
}

pub fn let_go(stage: &Stage) -> Result<()> {
    with_brake(&stage.kubectl, &stage.registry, || {
        let pod = braked(stage, &Policy::new("Auto").braking())?;
        install::without_controller(&stage.kubectl, || pod.brake_is_off())?;
        stage.say("it let go with the feed");

        pod.brake_is_set_under(LIMIT)?;
        node::shell(&format!("kill -STOP {AGENT}"))?;
        stage.kubectl.apply(&Policy::new("Auto").manifest())?;
        let high = format!("{}/memory.high", pod.cgroup()?);
        let left = node::shell(&format!("kill -KILL {AGENT}; cat {high}"))?;
        ensure!(left != "max", "a killed agent cannot have let go");
        pod.brake_is_off()?;
        stage.say("the next agent swept away what SIGKILL had left");

        let foreign = Bytes::mib(240).get().to_string();
        node::shell(&format!("echo {foreign} >{high}"))?;
        stage.govern(&Policy::new("Auto").braking())?;
        std::thread::sleep(Duration::from_secs(5));
        ensure!(node::shell(&format!("cat {high}"))? == foreign, "it was written over");
        node::shell(&format!("echo max >{high}"))?;
        pod.brake_is_set_under(LIMIT)?;
        stage.say("it waited for someone else's value to go");

        install::uninstalled(&stage.kubectl, &stage.registry, || pod.brake_is_off())
    })
}

pub fn held_until_the_deadline(stage: &Stage) -> Result<()> {
    with_brake(&stage.kubectl, &stage.registry, || {
        let pod = braked(stage, &Policy::new("Auto").braking())?;
        // The raise is accepted, and nobody carries it out.
        node::shell("systemctl kill --kill-whom=main --signal=STOP kubelet")?;
        let freed =
            pod.order(&format!("grow/{}/1/0", Bytes::mib(240))).and_then(|()| pod.brake_is_off());
        let journal = pod.journal();
        node::shell("systemctl kill --kill-whom=main --signal=CONT kubelet")?;
        freed?;
        ensure!(journal?.memory_limits().count() == 1, "the limit rose after all");
        pod.event("Raised", "held by the brake")?;
        pod.ensure_never_restarted()
    })
}

pub fn killed_at_the_ceiling(stage: &Stage) -> Result<()> {
    with_brake(&stage.kubectl, &stage.registry, || {
        let pod = braked(stage, &Policy::new("Auto").braking().with_most_memory(Bytes::mib(320)))?;
        ensure!(pod.grow(Bytes::mib(270), 1, Duration::ZERO)?.is_some(), "it was killed early");
        pod.brake_is_off()?;
        ensure!(pod.grow(Bytes::mib(100), 1, Duration::ZERO)?.is_none(), "it passed its ceiling");
        let last = pod.container_status()?["lastState"].take();
        ensure!(last["terminated"]["reason"] == "OOMKilled", "it ended as {last}");
        Ok(())
    })
}

pub fn page_cache_at_the_brake(stage: &Stage) -> Result<()> {
    with_brake(&stage.kubectl, &stage.registry, || {
        let pod = braked(stage, &Policy::new("Auto").braking().growing_on("memoryPressure"))?;
        let cgroup = pod.cgroup()?;
        // A hole fills the cache like any file, and needs no disk.
        let read = "truncate -s 1G /root/hole && cat /root/hole >/dev/null; rm /root/hole";
        node::shell(&format!("sh -c 'echo 0 >{cgroup}/cgroup.procs && {read}'"))?;
        wait::until("the kernel to have reclaimed at the brake", || {
            let events = node::shell(&format!("grep ^high {cgroup}/memory.events"))?;
            ensure!(events != "high 0", "it has not");
            Ok(())
        })?;
        std::thread::sleep(Duration::from_secs(10));
        pod.ensure_untouched()
    })
}

fn braked(stage: &Stage, policy: &Policy) -> Result<Pod> {
    let [pod] = stage.deploy(APP)?;
    stage.govern(policy)?;
    pod.brake_is_set_under(LIMIT)?;
    Ok(pod)
}
