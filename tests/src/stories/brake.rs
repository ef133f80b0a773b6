//! Containers that are held short of their memory limit, and every way in which a hold ends.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_model::{Amount, Bytes, brake};
use headroom_testkit::wait;
use serde_json::Value;

use crate::{
    env::TestEnv, install, kubectl::text, node, pod::Pod, policy::Policy, workload::Workload,
};

const LIMIT: Bytes = Bytes::mib(256);
const APP: Workload = Workload { memory_limit: LIMIT, holds: Bytes(0), ..Workload::ROOMY };
const AGENT: &str = "$(pgrep --full '^/headroom-agent run')";
const WATCHDOG: &str = "$(pgrep --full '^/headroom-agent watchdog')";

pub fn rescued(env: &TestEnv) -> Result<()> {
    let pod = braked(env, Policy::new("Auto"), |pod| {
        env.log(format!("the brake is set at {}", brake::level(LIMIT)));
        let wanted = LIMIT.scale(1.5);
        env.log(format!("it asks for {wanted} at once"));
        let took = pod.grow(wanted, 1, Duration::ZERO)?.context("it was killed")?;
        env.log(pod.event("Raised", "held by the brake")?);
        let (_, limit) = pod.journal()?.memory_limits().last().context("it has no limit")?;
        env.log(format!("memory.max is {limit}, and it had its {wanted} after {took:.1?}"));
        pod.brake_is_set_under(limit)?;
        pod.ensure_never_restarted()?;
        env.log("it was never restarted, and the brake is set again under the new limit");
        Ok(pod)
    })?;
    // An agent that is replaced gets SIGTERM, and this one's successor cannot write.
    pod.brake_is_off()
}

pub fn let_go(env: &TestEnv) -> Result<()> {
    braked(env, Policy::new("Auto"), |pod| {
        install::without_controller(&env.kubectl, || pod.brake_is_off())?;
        env.log("it let go with the feed");

        pod.brake_is_set_under(LIMIT)?;
        node::shell(&format!("kill -STOP {AGENT}"))?;
        let freed = pod.brake_is_off();
        node::shell(&format!("kill -CONT {AGENT}"))?;
        freed?;
        env.log("the watchdog let go for a frozen agent");

        pod.brake_is_set_under(LIMIT)?;
        node::shell(&format!("kill -STOP {WATCHDOG} {AGENT}"))?;
        env.kubectl.apply(&Policy::new("Auto").manifest())?;
        let high = format!("{}/memory.high", pod.cgroup()?);
        let left = node::shell(&format!("kill -KILL {WATCHDOG} {AGENT}; cat {high}"))?;
        ensure!(left != "max", "a killed agent cannot have let go");
        pod.brake_is_off()?;
        env.log("their successors swept away what SIGKILL had left");

        env.apply_policy(&Policy::new("Auto").with("guard.brake", true))?;
        pod.brake_is_set_under(LIMIT)?;
        install::uninstalled(&env.kubectl, &env.registry, || pod.brake_is_off())
    })
}

pub fn yields_to_a_foreign_value(env: &TestEnv) -> Result<()> {
    braked(env, Policy::new("Auto"), |pod| {
        let cgroup = pod.cgroup()?;
        let no_brake = |status: &Value| {
            let mut held = status["held"].as_array().into_iter().flatten();
            Some(text(&held.find(|hold| hold["reason"] == "NoBrake")?["message"]).to_owned())
        };
        // The second is one page over a whole MiB, as the agent's own values are.
        for foreign in [Bytes::mib(240), Bytes::mib(240) + Bytes(4096)].map(Amount::get) {
            node::shell(&format!("echo {foreign} >{cgroup}/memory.high"))?;
            env.status_shows("NoBrake, and its cause", |status| {
                no_brake(status).is_some_and(|message| message.contains("memory.high"))
            })?;
            let found = node::shell(&format!("cat {cgroup}/memory.high"))?;
            ensure!(found == foreign.to_string(), "{foreign} was replaced by {found}");
            env.log(format!("it left {foreign} alone, and status names it"));

            node::shell(&format!("echo max >{cgroup}/memory.high"))?;
            env.status_shows("that the brake is back", |status| no_brake(status).is_none())?;
            pod.brake_is_set_under(LIMIT)?;
        }
        Ok(())
    })
}

pub fn held_until_the_deadline(env: &TestEnv) -> Result<()> {
    braked(env, Policy::new("Auto"), |pod| {
        // The raise is accepted, and nobody carries it out.
        node::shell("systemctl kill --kill-whom=main --signal=STOP kubelet")?;
        let freed =
            pod.post(&format!("grow/{}/1/0", Bytes::mib(240))).and_then(|()| pod.brake_is_off());
        let journal = pod.journal();
        node::shell("systemctl kill --kill-whom=main --signal=CONT kubelet")?;
        freed?;
        ensure!(journal?.memory_limits().count() == 1, "the limit rose after all");
        pod.event("Raised", "held by the brake")?;
        pod.ensure_never_restarted()
    })
}

pub fn killed_at_the_ceiling(env: &TestEnv) -> Result<()> {
    braked(env, Policy::new("Auto").with("memory.maxAllowed", Bytes::mib(320)), |pod| {
        ensure!(pod.grow(Bytes::mib(270), 1, Duration::ZERO)?.is_some(), "it was killed early");
        pod.brake_is_off()?;
        ensure!(pod.grow(Bytes::mib(100), 1, Duration::ZERO)?.is_none(), "it passed its ceiling");
        let last = pod.container_status()?["lastState"].take();
        ensure!(last["terminated"]["reason"] == "OOMKilled", "it ended as {last}");
        Ok(())
    })
}

pub fn page_cache_at_the_brake(env: &TestEnv) -> Result<()> {
    braked(env, Policy::new("Auto").growing_on("memoryPressure"), |pod| {
        let cgroup = pod.cgroup()?;
        // A hole fills the cache like any file, and needs no disk.
        let read = "truncate -s 1G /root/hole && cat /root/hole >/dev/null; rm /root/hole";
        node::shell(&format!("sh -c 'echo 0 >{cgroup}/cgroup.procs && {read}'"))?;
        let high_events = || node::shell(&format!("grep ^high {cgroup}/memory.events"));
        wait::until_true("the kernel to reclaim at the brake", || Ok(high_events()? != "high 0"))?;
        std::thread::sleep(Duration::from_secs(10));
        pod.ensure_untouched()
    })
}

/// Runs `story` on a pod whose brake is set, under this policy with braking turned on.
fn braked<T>(env: &TestEnv, policy: Policy, story: impl FnOnce(Pod) -> Result<T>) -> Result<T> {
    install::with_brake(&env.kubectl, &env.registry, || {
        let [pod] = env.deploy(APP)?;
        env.apply_policy(&policy.with("guard.brake", true))?;
        pod.brake_is_set_under(LIMIT)?;
        story(pod)
    })
}
