//! Real programs.

use anyhow::{Context, Result, ensure};
use headroom_model::{Bytes, Size};
use headroom_testkit::{Report, wait};

use crate::{
    env::TestEnv,
    kubectl::text,
    node,
    policy::Policy,
    programs::{
        Load, Program, Running, probed, size,
        trials::{self, Lru},
    },
};

/// Each lookup of a missing file leaves slab behind, which the kernel can reclaim.
pub fn nginx_with_misses(env: &TestEnv) -> Result<()> {
    let program = Program::NGINX.with("20 1", Load::FilesAndMisses { files: 20 }, 600);
    // Its one worker can use a core at most, so this request is too generous on any host.
    let mut original = size([1400, 0], [8, 0]);
    (original.cpu.limit, original.memory.limit) = (None, None);
    let policy = Policy::new("Auto").in_minutes();
    let mut nginx = Running::start(env, "nginx", program, original, Some(&policy))?;
    let advice = nginx.load_until("its cache to outgrow its memory request", |nginx| {
        let advice = nginx.status()?["recommendations"][0].take();
        let cache: Bytes = text(&advice["memoryUse"]["otherCache"]).parse()?;
        ensure!(Some(cache) > original.memory.request, "it is {cache}");
        ensure!(nginx.size.cpu.request < original.cpu.request, "its CPU request has not fallen");
        Ok(advice)
    })?;
    let [unreclaimable, cache] =
        ["unreclaimable", "otherCache"].map(|kind| text(&advice["memoryUse"][kind]));
    env.log(format!(
        "it has served {} requests, and holds {unreclaimable} that is unreclaimable and {cache} of cache",
        nginx.served
    ));
    let recommended: Bytes = text(&advice["recommended"]["requests"]["memory"]).parse()?;
    ensure!(Some(recommended) <= original.memory.request, "{recommended} is recommended");
    ensure!(nginx.size.memory == original.memory, "it has {}", nginx.size);
    env.log(format!("its CPU follows its load, and the cache has raised nothing: {}", nginx.size));
    nginx.pod.ensure_never_restarted()
}

pub fn sized_from_both_sides(env: &TestEnv, program: Program) -> Result<()> {
    let [findings, timings] = trials::from_both_sides(env, program)?;
    print!("{timings}");
    all_met(&findings)
}

pub fn probed(env: &TestEnv, case: probed::Case) -> Result<()> {
    let [findings, timings] = case.run(env)?;
    print!("{timings}");
    all_met(&findings)
}

pub fn streaming_under_the_classic_lru(env: &TestEnv) -> Result<()> {
    trials::streaming(env, Lru::Classic)?.iter().try_for_each(all_met)
}

pub fn streaming_under_mglru(env: &TestEnv) -> Result<()> {
    let [against_the_user, _] = trials::streaming(env, Lru::MultiGenerational)?;
    all_met(&against_the_user)
}

pub fn hot_data(env: &TestEnv) -> Result<()> {
    all_met(&trials::hot_data(env)?)
}

pub fn spike(env: &TestEnv) -> Result<()> {
    all_met(&trials::spike(env)?)
}

fn all_met(report: &Report) -> Result<()> {
    print!("{report}");
    ensure!(!report.has_misses(), "a target was missed");
    Ok(())
}

/// It stands for a runtime that Headroom does not know, and that sizes its heap from its limit.
pub fn failed_start(env: &TestEnv) -> Result<()> {
    let program = Program::NGINX.running(
        "[ $(cat /sys/fs/cgroup/memory.max) -ge $((160 << 20)) ] && [ ! -e /data/broken ] || exit 1
        exec httpd -f -p 8080",
    );
    let original = size([100, 1000], [64, 256]);
    let policy = Policy::new("Auto").in_minutes().cutting_limits();
    let mut app = Running::start(env, "app", program, original, Some(&policy))?;
    app.load_until("a cut of its limit to pass", |app| {
        let accepted = app.status()?["record"]["accepted"].take();
        ensure!(app.size.memory.limit < Some(Bytes::mib(100)), "it has {}", app.size);
        ensure!(!accepted.is_null(), "no change has passed");
        Ok(())
    })?;
    let kill = |app: &Running, first: &str| {
        let pid = format!("$(head -n 1 {}/cgroup.procs)", app.pod.cgroup()?);
        node::shell(&format!("pid={pid}; {first} kill -KILL $pid"))
    };
    kill(&app, "")?;
    env.log(app.pod.event("Reverted", "could not come up")?);
    let is_back = |size: Size| !size.is_below(original);
    app.load_until("it to be up with the user's size", |app| {
        ensure!(is_back(app.size) && app.pod.container_status()?["ready"] == true, "it is not");
        Ok(())
    })?;

    kill(&app, "touch /proc/$pid/root/data/broken;")?;
    wait::until("its status to show the crash loop", || {
        let status = app.status()?;
        let grade = status["recommendations"][0]["grade"].as_str().context("it has no grade")?;
        ensure!(
            status["state"] == "CrashLoop" && grade == "F",
            "it is {}, {grade}",
            status["state"]
        );
        Ok(())
    })
}
