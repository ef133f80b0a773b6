//! Containers that are held short of their memory limit, and every way in which a hold ends.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_model::{Amount, Bytes, brake};
use serde_json::Value;

use crate::{
    install::{self, with_brake},
    kubectl::text,
    node,
    pod::Pod,
    policy::Policy,
    stage::Stage,
    wait,
    workload::Workload,
};

const LIMIT: Bytes = Bytes::mib(256);
const APP: Workload = Workload { memory_limit: LIMIT, holds: Bytes(0), ..Workload::ROOMY };
const AGENT: &str = "$(pgrep --full '^/headroom-agent run')";
const WATCHDOG: &str = "$(pgrep --full '^/headroom-agent watchdog')";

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
        let freed = pod.brake_is_off();
        node::shell(&format!("kill -CONT {AGENT}"))?;
        freed?;
        stage.say("the watchdog let go for a frozen agent");

        pod.brake_is_set_under(LIMIT)?;
        node::shell(&format!("kill -STOP {WATCHDOG} {AGENT}"))?;
        stage.kubectl.apply(&Policy::new("Auto").manifest())?;
        let high = format!("{}/memory.high", pod.cgroup()?);
        let left = node::shell(&format!("kill -KILL {WATCHDOG} {AGENT}; cat {high}"))?;
        ensure!(left != "max", "a killed agent cannot have let go");
        pod.brake_is_off()?;
        stage.say("their successors swept away what SIGKILL had left");

        stage.govern(&Policy::new("Auto").braking())?;
        pod.brake_is_set_under(LIMIT)?;
        install::uninstalled(&stage.kubectl, &stage.registry, || pod.brake_is_off())
    })
}

pub fn yields_to_a_foreign_value(stage: &Stage) -> Result<()> {
    with_brake(&stage.kubectl, &stage.registry, || {
        let pod = braked(stage, &Policy::new("Auto").braking())?;
        let cgroup = pod.cgroup()?;
        let no_brake = |status: &Value| {
            let mut held = status["held"].as_array().into_iter().flatten();
            held.find(|it| it["reason"] == "NoBrake").map(|it| text(&it["message"]).to_owned())
        };
        // The second is one page over a whole MiB, as the agent's own values are.
        for foreign in [Bytes::mib(240), Bytes::mib(240) + Bytes(4096)].map(Amount::get) {
            node::shell(&format!("echo {foreign} >{cgroup}/memory.high"))?;
            stage.status_shows("NoBrake, and its cause", |status| {
                no_brake(status).is_some_and(|message| message.contains("memory.high"))
            })?;
            let found = node::shell(&format!("cat {cgroup}/memory.high"))?;
            ensure!(found == foreign.to_string(), "{foreign} was replaced by {found}");
            stage.say(format_args!("it left {foreign} alone, and status names it"));

            node::shell(&format!("echo max >{cgroup}/memory.high"))?;
            stage.status_shows("that the brake is back", |status| no_brake(status).is_none())?;
            pod.brake_is_set_under(LIMIT)?;
        }
        Ok(())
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
